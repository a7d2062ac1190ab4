"""The history of alerts, through a worker on a real store, the API and the command."""

import json
import tarfile
import time
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from typer.testing import CliRunner

from streamfesn.cli import build_app
from streamfesn.daemon import control
from streamfesn.daemon.config import load_settings
from streamfesn.daemon.http.server import route
from streamfesn.daemon.store import alerts as store
from streamfesn.daemon.store.backup import back_up, restore
from streamfesn.daemon.store.folder import prepare
from streamfesn.daemon.store.migrations import engine_from_format_1
from streamfesn.daemon.view import View
from streamfesn.daemon.worker import Worker
from streamfesn.engine.engine import Engine
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.errors import InputError
from streamfesn.state import archive
from streamfesn.traffic.membership import memberships
from streamfesn.traffic.plan import Plan
from streamfesn.wire.encode import iso
from tests.fixtures.make_state import FIXTURES
from tests.support.engine import readings
from tests.support.worker import work

DAY, WARM = 24, 10 * 24
NAMES = ["a", "b\x1b[2J", "c", "d"]
START = (int(time.time()) // 86400 - 13) * 86400
PLAN = Plan(groups={"site": ["a", "c"], "north": ["a", "c", "d", "e"]})
SETTINGS = EngineSettings(streams={"traffic": StreamSettings(plan=PLAN, capacities={"d": 120, "e": 120})})


def at(hour):
    return START + 3600 * hour


def send(worker, first, stop, gains=(1, 1, 1, 1), arrival=None):
    shape = 100 - 60 * np.cos(np.arange(first, stop) * np.pi / 12)
    traffic = shape[:, None] * np.random.default_rng(first).lognormal(0, 0.05, (stop - first, 4)) * gains
    work(worker, [("streamfesn/traffic", readings(traffic, at(first), NAMES))], arrival or at(stop) + 60)


def tick(worker, now):
    worker.tick(now)
    work(worker)


def api(worker, **query):
    view = View()
    view.worker = worker
    return json.loads(route(view, "/api/alerts", {key: str(value) for key, value in query.items()}).body)


def told(worker, **query):
    return [(alert["cell"], alert["kind"], alert["state"]) for alert in api(worker, **query)["alerts"]]


@pytest.fixture
def worker(tmp_path):
    """d is congested, b has slept and woken, and a is asleep."""
    prepare(tmp_path)
    with closing(Worker(tmp_path, SETTINGS)) as worker:
        send(worker, 0, WARM, arrival=at(WARM + 2 * DAY))
        send(worker, WARM, WARM + 6)
        send(worker, WARM + 6, WARM + 9, (1, 0, 1, 1))
        send(worker, WARM + 9, WARM + 14)
        send(worker, WARM + 14, WARM + 17, (0, 1, 1, 1))
        yield worker


def test_the_api_gives_the_published_messages_newest_first(worker):
    sent = [json.loads(message.payload) for _, message in worker.ledger.posted(0, 1000)]
    listed = api(worker)["alerts"]
    assert len(sent) >= 4
    for message, alert in zip(reversed(sent), listed, strict=True):
        assert message.items() <= alert.items()
    woken, slept = api(worker, cell=NAMES[1])["alerts"]
    assert (slept["cause"], slept["value"], slept["start"]) == ("sleeping", 0, iso(at(WARM + 6)))
    assert (woken["start"], slept["end"], woken["end"]) == (slept["ts"], woken["ts"], woken["ts"])

    first = api(worker, count=2)
    assert first["matches"] == len(listed)
    assert first["alerts"] + api(worker, before=first["alerts"][-1]["id"])["alerts"] == listed


def test_the_api_picks_alerts(worker):
    asleep, congested = ("a", "anomaly", "firing"), ("d", "congestion", "firing")
    assert {asleep, congested} <= set(firing := told(worker, firing="true"))
    assert len(firing) == sum(worker.engine.stream(None).alerts.firing().values())
    assert told(worker, firing="false") == [(NAMES[1], "anomaly", "firing")]
    assert told(worker, kind="congestion", stream="traffic") == [congested]
    assert set(told(worker, group="north")) == set(firing) > set(told(worker, group="site")) >= {asleep}
    assert congested not in (recent := told(worker, since=iso(at(WARM + 15)))) and asleep in recent
    assert told(worker, since="1h") == told(worker, cell="nobody") == []
    assert api(worker, cell="a")["alerts"][0]["groups"] == ["north", "site"]


@pytest.mark.parametrize("key", ["since", "stream", "kind", "firing", "count", "before"])
def test_a_bad_query_is_refused(worker, key):
    with pytest.raises(InputError, match="nonsense" if key in ("since", "stream") else key):
        api(worker, **{key: "nonsense"})


def test_the_command_lists_firing_and_past_alerts_as_text(worker):
    def alerts(*flags):
        return CliRunner().invoke(build_app(), ["alerts", "--state-dir", str(worker.folder), *flags]).stdout

    *_, past = (text := alerts()).splitlines()
    assert past.split()[:2] == ["resolved", iso(at(WARM + 6))] and "sleeping" in past
    assert "\x1b" not in text and "capacity of 120" in text
    assert "resolved" not in alerts("--since", "1h") != ""
    assert [alert["cause"] for alert in json.loads(alerts("--cell", "a", "--json"))["alerts"]] == ["sleeping"]


def test_a_replay_and_a_backup_keep_each_alert_once(worker, tmp_path_factory):
    copy = tmp_path_factory.mktemp("copy")
    back_up(worker.folder, copy / "backup.tar")
    restore(copy / "backup.tar", copy / "state")
    with closing(Worker(copy / "state", SETTINGS)) as restored:
        assert api(restored) == api(worker)


def test_past_alerts_go_after_90_days_but_not_by_a_passing_leap_of_the_clock(worker):
    def kept():
        return len(told(worker, cell=NAMES[1], kind="anomaly")), len(told(worker, cell="a", kind="anomaly"))

    for day in (11, 400, 11, 98, 99):
        tick(worker, at(day * DAY))
        assert kept() == (2, 1)
    for day in (101, 102):
        tick(worker, at(day * DAY))
    assert kept() == (0, 1)


def test_past_the_count_the_oldest_go_and_none_that_is_firing(worker, monkeypatch):
    monkeypatch.setattr(store, "KEPT_MESSAGES", 1)
    control.order(worker.folder, "reset", "a")
    work(worker)
    assert told(worker, firing="false") == [("a", "anomaly", "firing")]
    assert ("d", "congestion", "firing") in told(worker)


def test_a_renamed_cell_takes_its_alerts_along(worker):
    control.order(worker.folder, "rename", "d", new_name="e")
    work(worker)
    assert [(cell, state) for cell, _, state in told(worker, cell="e")] == [
        ("d", "resolved"),
        ("d", "firing"),
    ]
    assert [alert["renamed_to"] for alert in api(worker, cell="e")["alerts"]] == ["e", "e"]


def test_the_alerts_of_a_stream_end_while_it_is_out_of_the_settings(worker):
    firing = told(worker, firing="true")
    with closing(Worker(worker.folder, EngineSettings(streams={"other": StreamSettings()}))) as without:
        assert told(without, firing="true") == []
    with closing(Worker(worker.folder, SETTINGS)) as again:
        assert sorted(told(again, firing="true")) == sorted(firing)
        assert api(again, cell="a")["alerts"][0]["cause"] == "sleeping"


def test_alerts_that_a_journal_gives_only_under_new_code_are_published_once(worker, monkeypatch):
    worker.snapshot()
    worker.sinks = []  # as though the code of then had seen no change in these hours
    send(worker, WARM + 17, WARM + 21, (1, 0, 1, 1))
    last = worker.ledger.posted(0, 1000)[-1][0]
    worker.ledger.close()
    monkeypatch.setattr("streamfesn.daemon.worker.fingerprint", lambda: "of later code")
    for _ in range(2):
        with closing(Worker(worker.folder, SETTINGS)) as again:
            alerts = [json.loads(message.payload) for _, message in again.ledger.posted(last, 1000)]
        of_cells = [(a["cell"], a["kind"], a["state"]) for a in alerts if a["cell"] in NAMES]
        assert sorted(of_cells) == [("a", "anomaly", "resolved"), (NAMES[1], "anomaly", "firing")]


def test_what_was_firing_in_a_format_1_state_appears(tmp_path):
    restore(FIXTURES / "format-1.tar.xz", tmp_path)
    with closing(Worker(tmp_path, load_settings(FIXTURES / "state.toml").engine)) as worker:
        found = api(work(worker), stream="traffic", firing="true")["alerts"]
    assert sorted((alert["cell"], alert["kind"], alert["capacity"]) for alert in found) == [
        ("a", "congestion", 5),
        ("东/湖", "congestion", 5),
    ]


def test_anomalies_and_silence_of_format_1_keep_firing_with_their_cause(tmp_path):
    with tarfile.open(FIXTURES / "format-1.tar.xz") as backup:
        (name,) = [name for name in backup.getnames() if name.startswith("snapshot")]
        (tmp_path / name).write_bytes(backup.extractfile(name).read())
    state = archive.load(tmp_path / name)
    cells = state["streams"]["traffic"]["alerts"]["cells"]
    cells["watch"][["firing", "idle", "surprise"]] = [(True, 5, -9), (True, 0, 9)]
    cells["silent"][1], cells["congested"][:] = True, False
    found = Engine.from_state(engine_from_format_1(state)).firing_alerts()
    assert {(change.alert.cell, change.alert.kind, change.alert.cause) for change in found} == {
        ("a", "anomaly", "sleeping"),
        ("东/湖", "anomaly", "high"),
        ("东/湖", "silent", None),
    }


@pytest.mark.parametrize("seed", range(3))
def test_whatever_happens_each_alert_fires_once_and_the_history_fires_what_the_engine_does(worker, seed):
    rng, gains = np.random.default_rng(seed), np.ones(4)
    for hour in range(WARM + 17, WARM + 100):
        gains = np.where(rng.random(4) < 0.15, rng.choice([0, 0.1, 1, 1, 9, np.nan], 4), gains)
        send(worker, hour, hour + 1, gains)
        tick(worker, at(hour + 1) + 900)
        if rng.random() < 0.05:
            control.order(worker.folder, rng.choice(["reset", "forget"]).item(), rng.choice(NAMES).item())
            work(worker)
        firing = [
            (change.alert.cell, change.alert.kind, "firing") for change in worker.engine.firing_alerts()
        ]
        assert Counter(told(worker, firing="true")) == Counter(firing)
    messages = told(worker)[::-1]
    assert len(messages) == sum("/alert/" in sent.topic for _, sent in worker.ledger.posted(0, 10_000)) > 20
    for whose in {message[:2] for message in messages}:
        states = [state for *key, state in messages if tuple(key) == whose]
        assert set(states[::2]) == {"firing"} and set(states[1::2]) <= {"resolved"}


def test_a_group_lies_in_each_group_that_has_all_its_cells():
    groups = {"site": ["a", "b"], "road": ["b", "d"], "north": ["a", "b", "c"], "empty": []}
    found = memberships(Plan(groups=groups))
    assert (found["b"], found["site"]) == (["north", "road", "site"], ["north", "site"])
    assert (found["road"], found["north"], found["empty"]) == (["road"], ["north"], ["empty"])


def test_a_mistyped_stream_is_no_all_clear(worker):
    arguments = ["alerts", "--state-dir", str(worker.folder), "--stream"]
    assert "no stream 'trafic'" in str(CliRunner().invoke(build_app(), [*arguments, "trafic"]).exception)
    assert "sleeping" in CliRunner().invoke(build_app(), [*arguments, "traffic"]).stdout
