"""The annotated settings, and what can be checked of the containers without an engine."""

import re
import tomllib

import msgspec
import yaml

from streamfesn.daemon.config import _TOP_KEYS, load_settings
from tests.support.live import ROOT

DEPLOY = ROOT / "deploy"
ANNOTATED = (DEPLOY / "streamfesn.toml").read_text()
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
DEFAULT, EXAMPLE = re.compile(r"^#(?=\w+ = )", re.M), re.compile(r"^# (?=\w+ = |\[)", re.M)


def load(folder, text):
    (folder / "streamfesn.toml").write_text(text)
    return load_settings(folder / "streamfesn.toml")


def test_the_annotated_settings_name_every_key():
    keys = tomllib.loads(EXAMPLE.sub("", DEFAULT.sub("", ANNOTATED))).keys()
    assert keys == {*_TOP_KEYS, "streams", "circuits"}


def test_the_annotated_defaults_are_the_real_ones(tmp_path):
    shown = load(tmp_path, DEFAULT.sub("", ANNOTATED))
    assert msgspec.to_builtins(shown) == msgspec.to_builtins(load(tmp_path, ANNOTATED))


def test_the_annotated_examples_are_accepted(tmp_path):
    (tmp_path / "capacities.csv").write_text("cell,capacity\nA1,900\n")
    (tmp_path / "groups.csv").write_text("cell,group\nA1,north\n")
    (tmp_path / "windows.csv").write_text("A1,01:00,05:00,off,,daily\n")
    settings = load(tmp_path, 'broker = "mqtts://127.0.0.1"\n' + EXAMPLE.sub("", ANNOTATED))
    assert settings.engine.streams["traffic"].capacities == {"A1": 900}
    assert settings.engine.streams["prb"].bounds == (0, 100)
    assert settings.engine.circuits["biquad"].good == "PASS"


def test_the_stack_stays_on_loopback_and_has_no_default_password():
    for service in COMPOSE["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
    password = COMPOSE["services"]["grafana"]["environment"]["GF_SECURITY_ADMIN_PASSWORD"]
    assert password.startswith("${GRAFANA_PASSWORD:?")


def test_all_that_the_stack_mounts_or_copies_exists():
    for service in COMPOSE["services"].values():
        for source, *_ in (volume.split(":") for volume in service["volumes"]):
            assert source in COMPOSE["volumes"] or (DEPLOY / source).is_file()
    copies = re.findall(r"^COPY (?!--from)(.*) \S+$", (DEPLOY / "Dockerfile").read_text(), re.M)
    copied = set(" ".join(copies).split())
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)


def test_the_containers_variables_are_settings_that_keep_the_state_on_a_volume(monkeypatch):
    daemon = COMPOSE["services"]["streamfesn"]
    built_in = dict(re.findall(r"(STREAMFESN_\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text()))
    for name, value in (built_in | daemon["environment"]).items():
        monkeypatch.setenv(name, value)
    settings = load_settings(DEPLOY / "streamfesn.toml")
    assert f"state:{settings.daemon.folder}" in daemon["volumes"]
    assert settings.broker.nodes[0].host in COMPOSE["services"]
    prometheus = yaml.safe_load((DEPLOY / "docker/prometheus.yml").read_text())
    (alertmanager,) = prometheus["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"]
    assert settings.alertmanager.alertmanager_url == f"http://{alertmanager}"
    assert alertmanager.partition(":")[0] in COMPOSE["services"]
    (job,) = prometheus["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"streamfesn:{settings.daemon.http_address[1]}"]}]
