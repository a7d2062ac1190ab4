"""The dashboard, the alert rules and the list of metrics, against a real Prometheus and a real daemon."""

import json
import re
import subprocess
import time
from urllib.parse import urlencode

import pytest
import yaml

from streamfesn.simulate.circuits import CLASSES, simulated_responses
from streamfesn.simulate.fleet import simulated_traffic
from tests.support.alertmanager import Alertmanager
from tests.support.engine import readings
from tests.support.live import ROOT, Daemon, Mosquitto, Process, free_port, get, program, wait_for

PROMETHEUS = ROOT / "deploy/prometheus"
RULE_FILE = PROMETHEUS / "streamfesn.rules.yml"
RULES = [rule for group in yaml.safe_load(RULE_FILE.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((ROOT / "deploy/grafana/streamfesn.json").read_text())
MANUAL = (ROOT / "docs/metrics.md").read_text()


def promtool(*arguments, **options):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus(Process):
    """With the shipped settings, but for the daemon's port and a quicker scrape."""

    def __init__(self, folder, target):
        self.address = f"127.0.0.1:{free_port()}"
        shipped = (PROMETHEUS / "prometheus.yml").read_text().replace(RULE_FILE.name, str(RULE_FILE))
        (folder / "prometheus.yml").write_text(shipped.replace("127.0.0.1:9472", target).replace("15s", "1s"))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address"]
        super().__init__([program("prometheus"), *flags, self.address], folder / "prometheus.log", cwd=folder)

    def query(self, expression):
        status, body = get(f"http://{self.address}/api/v1/query?{urlencode({'query': expression})}")
        assert status in (200, 503, None), body
        return json.loads(body)["data"]["result"] if status == 200 else []


def feed(broker, daemon):
    hours = 10 * 24
    start = (int(time.time()) // 3600 - hours) * 3600
    samples, labels, _ = simulated_responses(200, seed=0, classes=CLASSES[:4])
    samples[-1] = 0
    responses = [{"id": str(i), "samples": samples[i].tolist(), "label": x} for i, x in enumerate(labels)]
    responses += [{"id": f"board {i}", "samples": samples[i].tolist()} for i in range(20)]
    messages = [("streamfesn/traffic", readings(simulated_traffic(12, hours, start=start), start))]
    messages += [("streamfesn/traffic/c0", b"no reading")]
    messages += [("streamfesn/response/biquad", response) for response in responses]
    broker.send(messages)
    daemon.await_metric("messages_total", len(messages))


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitoring")
    with (
        Mosquitto(folder / "broker", "sys_interval 1") as broker,
        Alertmanager(folder / "alertmanager") as alertmanager,
        Daemon(
            folder / "daemon",
            broker.url,
            f'capacity = 1000\nmetrics_cells = ["c0"]\nalertmanager_url = "{alertmanager.url}"',
        ) as daemon,
        Prometheus(folder, daemon.http) as prometheus,
    ):
        prometheus.spawn()
        alertmanager.spawn()
        feed(broker.start(), daemon.start())
        settled = (
            "streamfesn_broker_dropped_total and on () min_over_time(streamfesn_quarantined_messages[3s]) > 0"
        )
        wait_for(lambda: prometheus.query(f"{settled} and on () rate(streamfesn_verdicts_total[3s]) == 0"))
        yield daemon, prometheus


def test_every_dashboard_query_returns_data(stack):
    _, prometheus = stack
    variables = {"__rate_interval": "1m"}

    def ask(query):
        return prometheus.query(re.sub(r"\$(\w+)", lambda name: variables[name[1]], query))

    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            variables[variable["name"]] = ask(selector)[0]["metric"][label]
    targets = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    assert targets
    for target in targets:
        found = ask(target["expr"])
        assert found, target
        for series in found:
            assert series["value"][1] != "NaN", target
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= series["metric"].keys()


def test_every_alert_rule_reads_series_that_exist(stack):
    _, prometheus = stack
    for rule in RULES:
        selectors = re.findall(r"\b(?:up\b|process_\w+|streamfesn_\w+)(?:{.*?})?", rule["expr"])
        found = [prometheus.query(selector) for selector in selectors]
        assert found and all(found), rule["alert"]
        shown = set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"]))
        assert shown <= found[0][0]["metric"].keys(), rule["alert"]


def test_a_scrape_passes_promtool(stack):
    status, scrape = stack[0].get("/metrics")
    assert status == 200
    promtool("check", "metrics", input=scrape)


def test_the_manual_lists_every_metric_with_its_labels(stack):
    scraped = {
        series["metric"]["__name__"].removeprefix("streamfesn_"): set(series["metric"])
        - {"__name__", "job", "instance"}
        for series in stack[1].query('{__name__=~"streamfesn_.*"}')
    }
    rows = re.findall(r"^\| `([a-z_]+)` \|(.*?)\|", MANUAL, re.M)
    assert {name: set(re.findall(r"\w+", labels)) for name, labels in rows} == scraped
    assert set(re.findall(r"# TYPE streamfesn_(\w+)", stack[0].get("/metrics")[1])) == scraped.keys()


def test_the_alert_rules_pass_their_own_tests():
    promtool("test", "rules", PROMETHEUS / "streamfesn.rules.test.yml")


def test_every_alert_rule_is_tested_and_in_the_manual():
    severities = {rule["alert"]: rule["labels"]["severity"] for rule in RULES}
    cases = yaml.safe_load((PROMETHEUS / "streamfesn.rules.test.yml").read_text())["tests"]
    checks = {(c["alertname"], "exp_alerts" in c) for case in cases for c in case["alert_rule_test"]}
    assert checks == {(name, fires) for name in severities for fires in (False, True)}
    assert dict(re.findall(r"^\| `(Streamfesn\w+)` \| (\w+) \|", MANUAL, re.M)) == severities
