"""Alerts on their way to a real Alertmanager."""

import json
import signal
import time
from contextlib import closing, contextmanager

import pytest

from streamfesn.daemon.alertmanager import client
from streamfesn.daemon.alertmanager.forwarder import Forwarder
from streamfesn.daemon.alertmanager.settings import AlertmanagerSettings
from streamfesn.daemon.config import load_settings
from streamfesn.daemon.store.alerts import AlertHistory
from streamfesn.daemon.store.folder import prepare
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.engine.events import AlertChanged
from streamfesn.errors import InputError
from streamfesn.simulate.fleet import simulated_traffic
from streamfesn.traffic.alerts.alert import Alert
from tests.support.alertmanager import Alertmanager, Webhook
from tests.support.engine import readings
from tests.support.live import Daemon, Mosquitto, Subscriber, wait_for


@pytest.fixture
def ledger(tmp_path):
    prepare(tmp_path)
    with closing(Ledger(tmp_path)) as ledger:
        yield ledger


@pytest.fixture
def alertmanager(tmp_path):
    with Alertmanager(tmp_path / "alertmanager") as alertmanager:
        yield alertmanager.start()


def publish(ledger, state, *cells, cause="sleeping", groups=(), now=None):
    now, cause = now or time.time(), cause if state == "firing" else None
    alerts = [Alert(cell, "anomaly", state, int(now) - 7200, cause, 0.0, 120.0) for cell in cells]
    with ledger.transaction(durable=False):
        AlertHistory(ledger).write([AlertChanged("traffic", alert, list(groups)) for alert in alerts], now)


@contextmanager
def forwarding(ledger, url, **settings):
    chosen = AlertmanagerSettings(alertmanager_url=url, **settings)
    with closing(Forwarder(chosen, ledger, "edge-7")) as forwarder:
        yield forwarder


def test_alerts_are_labelled_and_names_stay_text(ledger, alertmanager):
    names = ["东/湖", 'a"b\\c', "{{ .Status }}", "<b>x</b>", "a,b=c\n\x1b[2J", " 007 "]
    publish(ledger, "firing", *names, groups=["north, {{east}}", "site 1"])
    with forwarding(ledger, alertmanager.url + "/"):
        wait_for(lambda: alertmanager.cells() == sorted(names))
    (alert,) = [alert for alert in alertmanager.alerts() if alert["labels"]["cell"] == "东/湖"]
    assert alert["labels"] == {
        **{"alertname": "StreamfesnAnomaly", "severity": "critical", "daemon": "edge-7", "stream": "traffic"},
        **{"scope": "cell", "cell": "东/湖", "kind": "anomaly", "cause": "sleeping"},
        **{"group": "north, {{east}}", "groups": ",north, {{east}},site 1,"},
    }
    assert alert["annotations"]["summary"] == "东/湖: Asleep: it read 0 against a forecast of 120"
    assert alert["annotations"]["start"] < alert["startsAt"]
    assert alert["endsAt"] > time.strftime("%FT%T", time.gmtime(time.time() + 2 * 86400))


@pytest.mark.parametrize("skew", [-10 * 86400, 3600])
def test_alerts_fire_and_resolve_there_though_our_clock_is_wrong(ledger, alertmanager, skew, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + skew)
    publish(ledger, "firing", "a", "b")
    with forwarding(ledger, alertmanager.url):
        wait_for(lambda: alertmanager.cells() == ["a", "b"])
        publish(ledger, "resolved", "a", "b")
        publish(ledger, "firing", "b")
        publish(ledger, "firing", "c")
        wait_for(lambda: "c" in alertmanager.cells())
        assert alertmanager.cells() == ["b", "c"]


def test_a_restart_of_alertmanager_loses_no_alert(ledger, alertmanager):
    publish(ledger, "firing", "a", "b")
    with forwarding(ledger, alertmanager.url):
        wait_for(lambda: alertmanager.cells() == ["a", "b"])
        alertmanager.kill()
        alertmanager.start()
        wait_for(lambda: alertmanager.cells() == ["a", "b"], seconds=30)  # sooner than the renewal


def test_what_changes_while_alertmanager_hangs_reaches_it_afterwards(ledger, alertmanager, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT", 0.5)
    publish(ledger, "firing", "a", "b")
    with forwarding(ledger, alertmanager.url) as forwarder:
        wait_for(lambda: alertmanager.cells() == ["a", "b"])
        alertmanager.process.send_signal(signal.SIGSTOP)
        publish(ledger, "resolved", "a")
        publish(ledger, "firing", "c")
        wait_for(lambda: forwarder.trouble and forwarder.health.waiting == 2)
        assert "no answer within" in forwarder.trouble and not forwarder.health.up
        alertmanager.process.send_signal(signal.SIGCONT)
        wait_for(lambda: alertmanager.cells() == ["b", "c"] and forwarder.health.up)
        assert forwarder.health.waiting == 0 < forwarder.health.failures


def test_what_is_firing_is_renewed_and_a_resolution_is_sent_once_across_restarts(ledger, monkeypatch):
    def sent():
        return [alert["labels"]["cell"] for request in listener.notices for alert in request]

    monkeypatch.setattr("streamfesn.daemon.alertmanager.forwarder._RENEW_EVERY", 0.1)
    publish(ledger, "firing", "a", "b")
    publish(ledger, "resolved", "a")
    with Webhook() as listener:
        for renewals in (3, 6):
            with forwarding(ledger, listener.url) as forwarder:
                wait_for(lambda n=renewals: sent().count("b") >= n)
                forwarder.record(ledger)
        assert sent().count("a") == 1


def test_a_refusal_is_named_and_the_password_goes_as_basic_authentication(ledger, tmp_path):
    (tmp_path / "password").write_text("open sesame\n")
    login = {"alertmanager_username": "Aladdin", "alertmanager_password_file": str(tmp_path / "password")}
    publish(ledger, "firing", "a")
    with Webhook(401) as proxy, forwarding(ledger, proxy.url, **login) as forwarder:
        assert "401 Unauthorized" in wait_for(lambda: forwarder.trouble)
        path, headers = proxy.last
        assert (path, headers["Authorization"]) == (
            "/alerts/api/v2/alerts",
            "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==",
        )
        assert forwarder.health.waiting == 1


@pytest.mark.parametrize(
    "url", ["127.0.0.1:9093", "ftp://a", "http://", "http://a:x", "http://a b", "http://u:secret@a"]
)
def test_a_bad_url_is_refused_by_name(url):
    with pytest.raises(InputError, match="alertmanager_url") as refusal:
        load_settings(alertmanager_url=url)
    assert "secret" not in str(refusal.value)


def test_a_regional_outage_is_one_notice_and_outlasts_a_kill_of_either_side(tmp_path):
    """300 cells of the north, in sites of four, fall asleep. The south goes on."""
    north, cells, hours = 300, 400, 10 * 24
    lines = [
        f"c{i},{group}" for i in range(cells) for group in ("north" if i < north else "south", f"s{i // 4}")
    ]
    (tmp_path / "groups.csv").write_text("\n".join(["cell,group", *lines]))
    start = (int(time.time()) // 3600 - hours) * 3600
    traffic = simulated_traffic(cells, hours, start=start, events=0, noise=0.2)
    traffic[-23:-8, :north] = 0

    def send(first, stop):
        sent = readings(traffic[first:stop], start + 3600 * (first % hours))
        broker.send(("streamfesn/traffic", sent[i : i + 10_000]) for i in range(0, len(sent), 10_000))

    def firing():
        return json.loads(daemon.get("/api/alerts?firing=true")[1])["alerts"]

    with (
        Webhook() as webhook,
        Alertmanager(tmp_path / "alertmanager", webhook) as alertmanager,
        Mosquitto(tmp_path / "broker") as broker,
        Daemon(
            tmp_path / "daemon",
            broker.url,
            f'alertmanager_url = "{alertmanager.url}"\ngroups_file = "../groups.csv"',
        ) as daemon,
    ):
        broker.start()
        daemon.start()
        with Subscriber(broker.port, "streamfesn/alert/#") as subscriber:
            send(0, -8)
            down = north + north // 4 + 1
            wait_for(lambda: len(subscriber.latest) >= down, "alerts over MQTT, without Alertmanager")
        assert wait_for(
            lambda: daemon.get("/healthz")[0] == 503 and "Alertmanager" in daemon.get("/healthz")[1]
        )
        assert daemon.get("/livez")[0] == 200, "or the container would be restarted"
        assert (daemon.get("/readyz")[0], daemon.metric("alertmanager_up")) == (200, 0)
        wait_for(lambda: daemon.metric("alertmanager_waiting_messages") >= down)
        assert len(firing()) == down

        alertmanager.start()
        (notice,) = wait_for(lambda: webhook.notices)
        assert notice["groupLabels"] == {"stream": "traffic", "group": "north"}
        assert (notice["status"], len(notice["alerts"]) + notice["truncatedAlerts"]) == ("firing", down)
        wait_for(lambda: daemon.get("/healthz")[0] == 200 and daemon.metric("alertmanager_up"))

        daemon.kill()
        send(-8, None)
        assert (len(alertmanager.alerts()), len(webhook.notices)) == (down, 1)
        listed = daemon.cli("alerts", "--cell", "north").stdout.splitlines()
        assert len(listed) == 2 and listed[1].startswith("firing") and "sleeping" in listed[1]
        daemon.start()
        wait_for(lambda: webhook.notices[-1]["status"] == "resolved", "the notice of the recovery")
        assert alertmanager.alerts() == firing() == []
