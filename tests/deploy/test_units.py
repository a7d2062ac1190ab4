import json
import os
import pwd
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.support.live import ROOT, Daemon, Process, Subscriber, cli, free_port, get, program, wait_for
from tests.support.systemd import Notifications
from tests.support.traffic import history, singly

PLAIN, TEMPLATE = UNITS = [ROOT / "systemd/streamfesn.service", ROOT / "systemd/streamfesn@.service"]


def directives(unit):
    found = defaultdict(list)
    for line in unit.read_text().splitlines():
        if "=" in line and not line.startswith("#"):
            key, _, value = line.partition("=")
            found[key].append(value)
    return found


def analyze(*arguments):
    return subprocess.run([program("systemd-analyze"), *arguments], capture_output=True, text=True)


@pytest.fixture
def root():
    """Stands for `/`. Unlike pytest's own folders, any user may enter it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def notifications(root):
    with closing(Notifications(root / "notify")) as listening:
        yield listening


class Service(Process):
    """A unit's own ExecStart, variables and folders, moved under `root`, with the shipped settings.

    Under root it runs as `nobody`, who cannot write to the package, and who is let read an interpreter
    in a closed home folder.
    """

    def __init__(self, unit, root, broker, notifications):
        def moved(text):
            text = text.replace("%i", "north").replace(
                "/opt/streamfesn/bin", str(Path(sys.executable).parent)
            )
            return text.replace("/etc/", f"{root}/etc/").replace("/var/", f"{root}/var/")

        keys = directives(unit)
        command = shlex.split(moved(keys["ExecStart"][0]))
        self.state = Path(moved(f"/var/lib/{keys['StateDirectory'][0]}"))
        self.cache = Path(moved(f"/var/cache/{keys['CacheDirectory'][0]}"))
        self.config, self.http = Path(command[-1]), f"127.0.0.1:{free_port()}"
        for folder in (self.state, self.cache, self.config.parent):
            folder.mkdir(parents=True, exist_ok=True)
        shipped = (
            (ROOT / "deploy/streamfesn.toml").read_text().replace("/var/lib/streamfesn", str(self.state))
        )
        self.config.write_text(f'broker = "{broker.url}"\nhttp = "{self.http}"\n{shipped}')
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            for folder in (self.state, self.cache):
                os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            user = [
                f"--reuid={nobody.pw_uid}",
                f"--regid={nobody.pw_gid}",
                "--clear-groups",
                "--no-new-privs",
            ]
            reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
            command = [program("setpriv"), *user, *reading, *command]
        env = dict(moved(assignment).split("=", 1) for assignment in keys["Environment"])
        env |= {"NOTIFY_SOCKET": str(notifications.path), "HOME": "/nonexistent", "NUMBA_DEBUG_CACHE": "1"}
        umask = int(keys["UMask"][0], 8)
        super().__init__(command, root / f"{unit.name}.log", env=env, cwd="/", umask=umask)


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
def test_a_unit_is_valid_and_hardened(unit):
    verified = analyze("verify", "--recursive-errors=no", unit)
    assert verified.returncode == 0, verified.stderr
    exposure = analyze("security", "--offline=true", "--threshold=20", unit)
    assert exposure.returncode == 0, exposure.stdout


def test_the_template_differs_only_in_what_names_a_shard():
    plain, template = map(directives, UNITS)
    differing = {key for key in plain.keys() | template.keys() if plain[key] != template[key]}
    assert differing == {"Description", "ExecStart", "SyslogIdentifier", "StateDirectory"}
    assert all("%i" in template[key][0] for key in differing)


def test_the_units_run_unprivileged_and_compile_only_once(root, broker, notifications):
    readings = history(2, 30)
    with Service(PLAIN, root, broker, notifications) as first, Subscriber(broker.port, "#") as seen:
        first.spawn()
        assert notifications.hears("READY=1", within=240)
        assert list(first.cache.rglob("*.nbc")), "READY should follow compilation"
        assert psutil.Process(first.process.pid).uids().effective != 0
        assert notifications.hears("STATUS=running", within=30)
        wait_for(lambda: get(f"http://{first.http}/readyz")[0] == 200, "the subscriptions")
        broker.send(singly(readings))
        last = readings[-1]
        wait_for(
            lambda: (seen.json("streamfesn/forecast/c1") or {}).get("origin") == last["ts"], "a forecast"
        )
        assert cli("forget", "c0", "--config", first.config).stdout == "done\n"  # as through sudo
        first.process.terminate()
        assert notifications.hears("STOPPING=1", within=30)
        assert first.process.wait(60) == 0
        assert notifications.senders == {first.process.pid}, "systemd heeds only the main process"
        assert "data saved" in first.log

    # The stopped daemon's state, with a command queued by the operator, serves as a shard's.
    assert cli("forget", "c1", "--config", first.config).stdout.startswith("queued")
    shutil.move(first.state, first.state.with_name("streamfesn-north"))
    with Service(TEMPLATE, root, broker, notifications) as second:
        second.spawn()
        assert notifications.hears("READY=1", within=240)

        def traffic():
            return json.loads(cli("status", "--json", "--config", second.config).stdout)["streams"]["traffic"]

        wait_for(lambda: traffic()["cells"] == 0, "the queued command")
        assert traffic()["readings"]["accepted"] == len(readings)
        assert second.stop() == 0
        assert "data loaded" in second.log
        assert "data saved" not in second.log


def test_a_bad_setting_ends_the_service_without_a_tight_loop(root, broker, notifications):
    with Service(PLAIN, root, broker, notifications) as service:
        service.config.write_text("horizon = 0")
        assert service.spawn().process.wait(60) == 2
        assert "horizon must be" in service.log
    assert not notifications.hears("READY=1", within=0)
    assert int(directives(PLAIN)["RestartSec"][0].removesuffix("s")) >= 10


def test_the_watchdog_goes_unfed_while_either_process_stalls(tmp_path, broker, notifications):
    impatient = (
        "from streamfesn import cli; from streamfesn.daemon.mqtt import intake_process;"
        "intake_process._SILENCE = 2; cli.main()"
    )
    env = os.environ | {"NOTIFY_SOCKET": str(notifications.path)}
    with Daemon(
        tmp_path / "daemon", broker.url, program=[sys.executable, "-c", impatient], env=env
    ) as daemon:
        main = psutil.Process(daemon.start().process.pid)
        (intake,) = main.children()
        for process in (intake, main):
            process.send_signal(signal.SIGSTOP)
            assert notifications.fall_silent()
            if process is intake:
                assert daemon.get("/healthz") == daemon.get("/livez") == (503, "intake has stalled\n")
            process.send_signal(signal.SIGCONT)
            assert notifications.hears("WATCHDOG=1", within=30)
        intake.kill()
        assert daemon.process.wait(60) != 0, "or systemd would not restart it"
