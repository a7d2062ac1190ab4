"""Test records, late labels and answers, through a worker on a real store."""

import json
from contextlib import closing

import msgspec
import numpy as np
import pytest

from streamfesn.circuits import classifier
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.daemon.http import api
from streamfesn.daemon.store import journal, records
from streamfesn.daemon.store.folder import prepare
from streamfesn.daemon.store.models import model_of
from streamfesn.daemon.store.records import Records, RecordSearch
from streamfesn.daemon.view import View
from streamfesn.daemon.worker import Worker
from streamfesn.engine.batch import Command
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.errors import InputError
from streamfesn.simulate.circuits import RATE_HZ
from streamfesn.wire.feed import FeedSettings
from streamfesn.wire.message import Message
from tests.support.circuits import boards, good_boards
from tests.support.engine import NOW
from tests.support.worker import work

GOOD = good_boards(1, 46)[0]
FAULTY = boards(25, 47, "R2_up")[0]
STRANGE = boards(25, 48, "C1_down")[0]


def response(id, samples, circuit="amp", **more):
    return f"streamfesn/response/{circuit}", {"id": id, "samples": np.round(samples, 5).tolist(), **more}


def label(id, label, circuit="amp", **more):
    return f"streamfesn/label/{circuit}", {"id": id, "label": label, **more}


def examples(circuit="amp"):
    rows, labels = boards(80, 1, "NF", "NF", "NF", "R2_up")
    return [response(f"e{i}", row, circuit, label=labels[i]) for i, row in enumerate(rows)]


def opened(folder, feed=(), **circuit):
    folder.mkdir(exist_ok=True)
    prepare(folder)
    streams = {"traffic": StreamSettings(feed=FeedSettings(topics=feed))}
    return Worker(folder, EngineSettings(streams=streams, circuit=CircuitSettings(**circuit)))


@pytest.fixture
def worker(tmp_path):
    with closing(work(opened(tmp_path / "state"), examples(), NOW - 1000)) as trained:
        yield trained
        assert trained.failures == 0


def recorded(worker, id=None, circuit="amp"):
    return [record.test for record in Records(worker.ledger).find(RecordSearch(circuit, id))]


def published(worker, level):
    posted = [message for _, message in worker.ledger.posted(0, 100_000)]
    return [json.loads(message.payload) for message in posted if level in message.topic.split("/")]


def stats(worker, circuit="amp"):
    return worker.engine.stations[circuit].stats()


def order(worker, action, **more):
    worker.inbox.append(journal.encode(Command(NOW + 1000, action, "amp", **more)), 0)
    return work(worker)


def view_of(worker):
    view = View()
    view.worker = worker
    return view


REPAIR = [response("s1", STRANGE[0], meta={"lot": 7}), response("s1", GOOD), label("s1", "C1_down")]


@pytest.mark.parametrize("way", ["in one batch", "one by one", "with restarts", "in portions of one step"])
def test_a_repair_is_recorded_and_its_label_goes_to_the_test_that_failed(tmp_path, way):
    worker = work(opened(tmp_path), examples())
    filler = [label(f"to come {i}", "NF") for i in range(40)]
    batches = {
        "in one batch": [REPAIR],
        "in portions of one step": [[REPAIR[0], *filler, REPAIR[1], *filler, REPAIR[2]]],
    }
    for batch in batches.get(way, [[message] for message in REPAIR]):
        work(worker, batch)
        if way == "with restarts":
            worker.close()
            worker = opened(tmp_path)
    with closing(worker):
        first, second = published(worker, "fault")[-2:]
        assert (first["pass"], first["test"], first["meta"]) == (False, 1, {"lot": 7})
        assert (second["pass"], second["test"], second["ts"]) == (True, 2, "2030-03-17T17:46:40Z")
        assert [(t.number, t.label) for t in recorded(worker, "s1")] == [(1, "C1_down"), (2, None)]
        learned = worker.engine.stations["amp"].diagnoser.classifier.examples.of("C1_down")
        assert learned[0] == pytest.approx(STRANGE[0], abs=0.02 * np.ptp(STRANGE[0]))
        assert stats(worker).escape_rate == 0


def test_a_label_finds_the_failure_behind_many_retests(worker):
    passes = [response("s1", GOOD + 1e-4 * i) for i in range(12)]
    work(
        work(worker, [response("s1", STRANGE[0]), *passes]),
        [label("s1", "C1_down"), label("s1", "NF", test=3)],
    )
    assert [test.label for test in recorded(worker, "s1")] == ["C1_down", None, "NF", *[None] * 10]
    assert stats(worker).examples == 82


def test_long_captures_all_wait_for_their_labels_on_disk(tmp_path, long):
    count = 130 if long else 16
    rows, labels = boards(count, 2, "NF", "R2_up", length=100_000, rate_hz=400 * RATE_HZ)
    with closing(opened(tmp_path)) as worker:
        work(worker, [response(str(i), row) for i, row in enumerate(rows)]).snapshot()
        assert worker.ledger.snapshot.stat().st_size < 1e6
        work(worker, [label(str(i), each) for i, each in enumerate(labels)])
        assert (stats(worker).examples, stats(worker).labels["learned"]) == (count, count)


def test_a_label_that_cannot_be_used_is_counted_and_reported(tmp_path):
    with closing(work(opened(tmp_path, remember=2), examples())) as worker:
        passes = [response(f"p{i}", GOOD) for i in range(3)]
        work(worker, [response("f", FAULTY[0]), response("bad", GOOD * 0), *passes])
        work(worker, [label("f", "R2_up"), label("p0", "NF"), label("p1", "NF"), label("bad", "NF")])
        work(worker, [label("f", "NF", test=5)])
        reports = published(worker, "rejected")
        assert [(report["id"], report["kind"]) for report in reports] == [
            (x, "label") for x in ("p0", "bad", "f")
        ]
        assert [stats(worker).labels[outcome] for outcome in ("no_samples", "bad_capture", "no_test")] == [
            1
        ] * 3
        assert (stats(worker).examples, recorded(worker, "p0")[0].label) == (82, "NF")


def test_a_label_alone_makes_no_circuit_but_waits_for_its_response(worker):
    work(worker, [label("b", "NF", f"typo{i}") for i in range(200)])
    assert list(worker.engine.stations) == ["amp"]
    assert "no circuit 'typo0'" in published(worker, "rejected")[0]["reason"]
    work(worker, [response("b", GOOD, "typo7")])
    assert stats(worker, "typo7").examples == 1


def test_unlabel_undoes_a_bad_shift(worker):
    work(worker, [response(f"s{i}", row) for i, row in enumerate(STRANGE[:20])])
    work(worker, [label(f"s{i}", "NF") for i in range(20)] + [label("to come", "NF")])
    work(worker, [response(f"during {i}", row) for i, row in enumerate(STRANGE[20:])])
    assert stats(worker).overruled >= 20
    assert any(verdict["pass"] for verdict in published(worker, "fault")[-5:])
    order(worker, "unlabel", since=NOW - 10)
    work(worker, [response(f"after {i}", row) for i, row in enumerate(STRANGE[20:])])
    work(worker, [response("to come", GOOD)])
    assert not any(verdict["pass"] for verdict in published(worker, "fault")[-6:-1])
    assert (stats(worker).examples, recorded(worker, "s3")[0].label) == (80, None)


def test_a_queue_of_labelled_retests_seldom_refits(worker, monkeypatch):
    refits, refit = [], classifier.refit
    monkeypatch.setattr(classifier, "refit", lambda *args, **more: refits.append(1) or refit(*args, **more))
    rows, labels = boards(1500, 3, "NF", "R2_up")
    work(worker, [response(f"s{i}", row, label=labels[i]) for i, row in enumerate(rows[:500])])
    refits.clear()
    work(worker, [response(f"s{i % 500}", row, label=labels[500 + i]) for i, row in enumerate(rows[500:])])
    assert 0 < len(refits) < 1000 / 10


def test_records_outlive_a_forgotten_circuit_which_can_be_trained_again(worker):
    work(order(worker, "forget_circuit"), examples())
    assert (stats(worker).examples, len(recorded(worker))) == (80, 160)


def test_past_their_bounds_the_oldest_records_and_samples_go(worker, monkeypatch):
    monkeypatch.setattr(records, "MOST_RECORDS", 20)
    monkeypatch.setitem(records.MOST_SAMPLE_BYTES, "failed_samples", 0)
    work(worker, [response(f"g{i}", GOOD) for i in range(20)])
    assert (len(recorded(worker)), worker.ledger.get("sample_bytes")["failed_samples"]) == (20, 0)
    monkeypatch.setitem(records.MOST_SAMPLE_BYTES, "failed_samples", 10_000)
    work(worker, [response(f"f{i}", row) for i, row in enumerate(FAULTY)])
    kept = api.records(view_of(worker), {"circuit": "amp", "count": "100"})["records"]
    assert [each["id"] for each in kept] == [f"f{i}" for i in range(24, 4, -1)]
    has_samples = [each["has_samples"] for each in kept]
    assert has_samples == sorted(has_samples, reverse=True) and 3 <= sum(has_samples) <= 9


def test_the_api_searches_and_filters_the_records(worker):
    work(
        worker,
        [*REPAIR, response("S2", GOOD), label("S2", "R2_up"), response("s%", FAULTY[0]), label("s%", "NF")],
    )

    def found(**query):
        page = api.records(view_of(worker), {"circuit": "amp", "since": str(int(NOW)), **query})
        return [(each["id"], each["test"]) for each in page["records"]]

    assert found() == found(q="S") == [("s%", 1), ("S2", 1), ("s1", 2), ("s1", 1)]
    assert found(id="s1") == [("s1", 2), ("s1", 1)]
    assert found(q='"lot":7') == found(truth="C1_down") == found(verdict="unknown") == [("s1", 1)]
    assert found(q="%") == found(only="overruled") == found(label="R2_up", verdict="known") == [("s%", 1)]
    assert (found(only="escapes"), len(found(only="failed"))) == ([("S2", 1)], 2)
    page = api.records(view_of(worker), {"circuit": "amp", "count": "3"})
    assert found(before=str(page["next"])) == [("s1", 1)]
    failed = api.trace(view_of(worker), {"circuit": "amp", "id": "s1", "test": "1"})
    assert failed.samples == pytest.approx(STRANGE[0], abs=0.02 * np.ptp(STRANGE[0]))
    with pytest.raises(InputError, match="only"):
        found(only="nice")


def test_an_exported_model_gives_the_same_verdicts_at_another_station(worker, tmp_path):
    model_of(worker.folder, "amp").save(tmp_path / "amp.model")
    line = [response(f"n{i}", row) for i, row in enumerate([*good_boards(10), *FAULTY[:5], *STRANGE[:5]])]
    with closing(order(opened(tmp_path / "second"), "import", model=(tmp_path / "amp.model").read_bytes())):
        pass
    with closing(opened(tmp_path / "second")) as second:
        assert published(work(second, line), "fault") == published(work(worker, line), "fault")[-20:]
    with closing(opened(tmp_path / "third", good="ok")) as third:
        for model, cause in (
            ((tmp_path / "amp.model").read_bytes(), "good class is 'NF'"),
            (b"junk", "damaged"),
        ):
            assert cause in order(third, "import", model=model).ledger.refusal(third.cursor.entry)
        assert not third.engine.stations


def answers(worker, request, response_topic):
    """What is published for one request."""
    last = max((row for row, _ in worker.ledger.posted(0, 100_000)), default=0)
    message = Message(
        request[0], json.dumps(request[1]).encode(), NOW, False, None, False, response_topic, b"\0c"
    )
    worker.inbox.append(msgspec.msgpack.encode([message]), 1)
    return {m.topic: (json.loads(m.payload), m.correlation) for _, m in work(worker).ledger.posted(last, 100)}


def test_a_request_is_answered_on_its_response_topic_even_if_it_is_refused(worker):
    heard = answers(worker, response("s1", GOOD), "bench/7")
    assert heard["bench/7"] == (heard["streamfesn/fault/amp"][0], b"\0c")
    assert answers(worker, label("s1", "NF"), "bench/7") == {
        "bench/7": ({"id": "s1", "outcome": "learned"}, b"\0c")
    }
    refusal, _ = answers(worker, label("s1", ["NF"]), "bench/7")["bench/7"]
    assert (refusal["id"], refusal["verdict"]) == ("s1", "refused")
    for i in range(120):  # past the pace of other reports
        heard = answers(worker, response(f"s{i}", GOOD, rate_hz=-1), "bench/7")
        refusal, report = heard["bench/7"][0], heard["streamfesn/rejected"][0]
        assert (refusal["id"], refusal["verdict"], refusal["pass"], report["id"]) == (
            f"s{i}",
            "refused",
            False,
            f"s{i}",
        )


def test_a_request_cannot_choose_one_of_the_daemons_own_topics(tmp_path):
    own = [
        "label/amp",
        "response/amp",
        "label",
        "traffic",
        "traffic/a",
        "fault/other",
        "forecast/a",
        "status",
    ]
    others = [
        "telegraf/host/net",
        "shard/label/amp",
        "streamfesn.status",
        "a/#",
        "+",
        "$SYS/a",
        "a\nb",
        "a/" * 300,
    ]
    with closing(opened(tmp_path, feed=("telegraf/#",))) as worker:
        for i, topic in enumerate([*(f"streamfesn/{level}" for level in own), *others]):
            heard = answers(worker, response(f"s{i}", GOOD), topic)
            assert set(heard) == {"streamfesn/fault/amp", "streamfesn/rejected"}
            assert "Response Topic" in heard["streamfesn/rejected"][0]["reason"]
