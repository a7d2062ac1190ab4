"""install.sh, in a mount namespace whose system folders are throwaway overlays."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.live import ROOT, program

INSTALL = ROOT / "deploy/install.sh"

# pip and apt would need the network, so the environment that runs the tests stands in for what they install.
# The empty /run hides a running systemd.
SANDBOX = """
mount -t tmpfs tmpfs "$LAYERS"
for folder in /etc /opt /usr /var; do
    layer=$LAYERS$folder && mkdir -p "$layer"/{upper,work}
    mount -t overlay overlay -o "lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work" $folder
done
mount -t tmpfs tmpfs /run
rm -rf /etc/streamfesn /etc/mosquitto/conf.d/streamfesn.conf /opt/streamfesn
mkdir -p /etc/mosquitto/conf.d /opt/streamfesn/bin
ln -s /bin/true /opt/streamfesn/bin/pip
ln -sf /bin/true /usr/bin/apt-get
ln -s "$PROGRAM" /opt/streamfesn/bin/
"""


@pytest.fixture
def sandboxed(tmp_path):
    def run(script):
        env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LAYERS": tmp_path}
        env |= {"INSTALL": INSTALL, "PROGRAM": Path(sys.executable).with_name("streamfesn")}
        command = [program("unshare"), "--mount", "--propagation=private", "bash", "-ec", SANDBOX + script]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    if os.geteuid() or run("").returncode:
        pytest.skip("needs root, with mount namespaces and overlays")
    return run


def test_a_second_install_keeps_edited_settings_and_state(sandboxed):
    done = sandboxed("""
        "$INSTALL" >&2
        sed -i 's/^#horizon = .*/horizon = 48/' /etc/streamfesn/streamfesn.toml
        echo '# edited' >> /etc/mosquitto/conf.d/streamfesn.conf
        echo learned > /var/lib/streamfesn/kept
        "$INSTALL" >&2
        tail -n 1 /etc/mosquitto/conf.d/streamfesn.conf
        cat /var/lib/streamfesn/kept
        stat -c '%U %a' /var/lib/streamfesn
        systemctl is-enabled streamfesn
        streamfesn check-config
    """)
    assert done.returncode == 0, done.stderr
    *facts, settings = done.stdout.split("\n", 4)
    assert facts == ["# edited", "learned", "streamfesn 700", "enabled"]
    assert json.loads(settings)["engine"]["streams"]["traffic"]["forecast"]["horizon"] == 48


def test_a_shard_gets_a_prefix_a_port_and_a_folder_of_its_own(sandboxed):
    done = sandboxed("""
        "$INSTALL" --no-broker --shard north 9473 >&2
        test ! -e /etc/mosquitto/conf.d/streamfesn.conf
        test -d /var/lib/streamfesn-north
        systemctl is-enabled --quiet streamfesn@north
        streamfesn check-config --config /etc/streamfesn/north.toml
    """)
    assert done.returncode == 0, done.stderr
    settings = json.loads(done.stdout)
    assert settings["broker"]["prefix"] == "streamfesn-north"
    assert settings["daemon"]["http"] == "127.0.0.1:9473"
    assert settings["daemon"]["state_dir"] == "/var/lib/streamfesn-north"


def test_under_systemd_the_broker_restarts_once_and_a_start_can_wait_for_a_restore(sandboxed):
    done = sandboxed("""
        mkdir -p /run/systemd/system
        rm /usr/bin/systemctl && printf '#!/bin/sh\\necho "asked $*"' > /usr/bin/systemctl
        chmod +x /usr/bin/systemctl
        "$INSTALL" --no-start && echo again && "$INSTALL"
    """)
    assert done.returncode == 0, done.stderr
    first, second = (output.splitlines() for output in done.stdout.split("again"))
    assert "asked restart mosquitto.service" in set(first) - set(second)
    assert "asked start streamfesn.service" in set(second) - set(first)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--shard a/b 9473", "name"),
        ("--shard north", "port"),
        ("--shard north 99999", "port"),
        ("-x", "usage"),
    ],
)
def test_bad_arguments_are_refused(sandboxed, arguments, cause):
    done = sandboxed(f'"$INSTALL" {arguments}')
    assert done.returncode == 2
    assert cause in done.stderr
