import json
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfesn.wire import limits, times
from streamfesn.wire.decode import KINDS, Decoder, Label
from streamfesn.wire.encode import readings_payloads, response_payload
from streamfesn.wire.feed import FeedSettings
from streamfesn.wire.message import Message
from streamfesn.wire.records import Readings, Waveform
from streamfesn.wire.topics import Topics

T, ISO = 1_772_445_600, "2026-03-02T10:00:00Z"
NOW = T + 4000.5
BATCH = "streamfesn/traffic"


def decode(topic, payload, zone="UTC", retained=False, **feed):
    if not isinstance(payload, bytes):
        payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
    decoder = Decoder(Topics(), {"traffic": FeedSettings(**feed)}, {"traffic": zone})
    return decoder.decode([Message(topic, payload, NOW, retained)])


def rows(decoded, stream="traffic"):
    if stream not in decoded.traffic:
        return []
    found = decoded.traffic[stream].readings
    values = [None if np.isnan(value) else value for value in found.value.tolist()]
    return list(zip([found.names[i] for i in found.cell], found.ts.tolist(), values, strict=True))


def read(*message, **feed):
    decoded = decode(*message, **feed)
    assert decoded.rejections == []
    return rows(decoded)


def refusal(*message, **feed):
    decoded = decode(*message, **feed)
    assert not decoded.traffic and not decoded.circuits
    (rejection,) = decoded.rejections
    return rejection


def metric(cell, **fields):
    return {"fields": fields, "name": "traffic", "tags": {"cell": cell, "host": "edge-7"}, "timestamp": T}


@pytest.mark.parametrize(
    "ts",
    [
        ISO,
        "2026-03-02T15:30:00+05:30",
        "2026-03-02 11:00",
        "2026-03-02t09:59:59.9z",
        "2026-03-02 10:00:00 UTC",
        T,
        T + 0.25,
        T * 10**3,
        T * 10**6,
        T * 10**9,
        str(T),
    ],
)
def test_a_time_may_be_iso_or_an_epoch_in_any_unit(ts):
    assert read(f"{BATCH}/a", {"ts": ts, "value": 1}, zone="Europe/Rome") == [("a", T, 1)]


def test_an_array_of_epochs_follows_the_same_rule():
    assert times.epoch_seconds([T, T * 10**3, T * 10**6, T * 10**9]).tolist() == [T] * 4


def test_a_zones_hours_may_start_off_the_utc_hour():
    zones = ("Europe/Rome", "Asia/Kolkata", "Asia/Kathmandu")
    assert [times.hour_offset(ZoneInfo(zone)) for zone in zones] == [0, 1800, 900]


def test_a_local_time_that_a_clock_change_repeats_is_refused():
    assert (
        "offset" in refusal(f"{BATCH}/a", {"ts": "2025-10-26T02:00", "value": 1}, zone="Europe/Rome").reason
    )


@pytest.mark.parametrize(
    ("level", "cell"), [("SITE7%2F1", "SITE7/1"), ("SITE7/1", "SITE7/1"), ("a%2Bb", "a+b")]
)
def test_a_cell_in_a_topic_may_be_escaped_or_not(level, cell):
    assert read(f"{BATCH}/{level}", {"ts": T, "value": 1}) == [(cell, T, 1)]


@pytest.mark.parametrize(
    ("bad", "kind"),
    [
        (f'{{"cell":"x","ts":{T},"value":{x}}}', "value")
        for x in ("Infinity", "-Infinity", '"7"', "-1", "true")
    ]
    + [(f'{{"cell":"x","ts":{T},"value":{x}}}', "value") for x in ("1e308", "1e999", "[1]", "9" * 5000)]
    + [(f'{{"cell":"x","ts":{x},"value":1}}', "time") for x in ('"2099-01-01T00:00Z"', "0", "-5", "1e999")]
    + [(f'{{"cell":"x","ts":{x},"value":1}}', "time") for x in ('"noon"', "null", "NaN", "{}", "9" * 30)]
    + [(f'{{"cell":{x},"ts":{T},"value":1}}', "name") for x in ('""', "null", '"\\ud800"', f'"{"n" * 300}"')]
    + [
        (f'{{"cell":"\udcff","ts":{T},"value":1}}', "name"),
        ('{"cell":"x","value":1}', "field"),
        ("7", "malformed"),
    ],
    ids=lambda x: ascii(x)[:60],
)
def test_one_bad_reading_is_counted_once_and_spares_the_others(bad, kind):
    payload = f'[{{"cell":"a","ts":"{ISO}","value":1}},{bad},{{"cell":17,"ts":{T},"value":2}}]'
    decoded = decode(BATCH, payload.encode(errors="surrogateescape"))
    assert rows(decoded) == [("a", T, 1), ("17", T, 2)]
    assert decoded.traffic["traffic"].readings.names == ["a", "17"]
    assert [(x.kind, x.readings, x.stream) for x in decoded.rejections] == [(kind, 1, "traffic")]


@pytest.mark.parametrize("value", ["null", "NaN"])
def test_null_and_nan_are_missing(value):
    assert read(f"{BATCH}/a", f'{{"ts":{T},"value":{value}}}') == [("a", T, None)]


def test_a_reading_may_carry_its_cells_capacity():
    payload = [{"cell": "a", "ts": T, "value": 1, "capacity": x} for x in (900, -1, "big", None)]
    np.testing.assert_equal(decode(BATCH, payload).traffic["traffic"].capacity, [900, np.nan, np.nan, np.nan])


def test_telegraf_needs_no_settings_where_it_is_unambiguous():
    assert read(BATCH, metric("A1", dl_mb=812.5, note="x")) == [("A1", T, 812.5)]
    assert read(BATCH, f"traffic,host=h,sector=A1 dl_mb=97i {T}000000000") == [("A1", T, 97)]
    assert read(f"{BATCH}/A1", "traffic,host=h,region=north dl_mb=5") == [("A1", int(NOW), 5)]


def test_telegraf_json_comes_in_a_batch_or_by_lines_and_an_absent_field_is_missing():
    metrics = [metric("A1", dl_mb=812.5, users=4), metric("A2", dl_mb=0), metric("A3", users=7)]
    for payload in ({"metrics": metrics}, metrics, "\n".join(map(json.dumps, metrics))):
        assert read(BATCH, payload, value="dl_mb") == [("A1", T, 812.5), ("A2", T, 0), ("A3", T, None)]
        assert "set `value`" in refusal(BATCH, payload).reason


def test_the_line_protocol_is_read_with_its_escapes_and_suffixes():
    lines = [
        "# a comment",
        rf"traffic,cell=A1,host=edge-7 users=41i,dl_mb=812.5 {T}000000000",
        rf'my\ traffic,cell=Old\ Mill\,2 note="a, \"b\" dl_mb=1",dl_mb=97u,up=true {T}',
        "broken",
        rf"traffic,cell=A\=3 dl_mb=1e3 {T}000",
    ]
    decoded = decode(BATCH, "\r\n".join(lines), value="dl_mb")
    assert rows(decoded) == [("A1", T, 812.5), ("Old Mill,2", T, 97), ("A=3", T, 1000)]
    assert [x.readings for x in decoded.rejections] == [1]


def test_a_bare_number_is_timed_on_its_first_arrival_unless_it_was_retained():
    feed = {"topics": ("telegraf/cell_traffic/+/dl_mb",)}
    topic = "telegraf/cell_traffic/A1/dl_mb"
    assert read(topic, "812.5\n", **feed) == [("A1", int(NOW), 812.5)]
    assert "retained" in refusal(topic, "812.5", retained=True, **feed).reason
    retried = Message(topic, b"1", NOW + 9999, first_arrival=T)
    assert rows(Decoder(Topics(), {"traffic": FeedSettings(**feed)}, {}).decode([retried])) == [("A1", T, 1)]


@pytest.mark.parametrize("level", [2, -2])
def test_the_cell_may_be_a_topic_level(level):
    assert read("ran/north/A1/dl", {"Time": ISO, "Value": 3}, topics=("ran/#",), cell=level) == [("A1", T, 3)]


def test_json_may_have_other_field_names_and_a_shared_header():
    feed = {"topics": ("kpi",), "cell": "id", "value": "kpis.dl", "time": "at"}
    payload = {"at": ISO, "cells": [{"id": 7, "kpis": {"dl": 3}}, {"id": 8, "kpis": {"dl": None}}]}
    assert read("kpi", payload, **feed) == [("7", T, 3), ("8", T, None)]
    assert read(BATCH, [{"cell": "a", "ts": T, "value": 1, "extra": 0}], **feed) == [("a", T, 1)]
    assert read("kpi", {"id": 7, "kpis": {"dl": 3}}, **feed | {"time": "arrival"}) == [("7", int(NOW), 3)]


@pytest.mark.parametrize(
    ("payload", "feed", "setting"),
    [
        ("5", {}, "`cell`"),
        ("5", {"cell": 9}, "`cell`"),
        (f"m,site=s,sector=1 dl=5 {T}", {}, "`cell`"),
        ({"cell": "a", "ts": T, "dl": 5}, {}, "`value`"),
        ({"cell": "a", "ts": T, "dl": 5}, {"value": "ul"}, "`value`"),
        ({"cell": "a", "when": T, "value": 5}, {}, "`time`"),
    ],
)
def test_an_ambiguity_gets_a_reason_that_names_the_setting(payload, feed, setting):
    assert setting in refusal("ran/north/A1", payload, topics=("ran/#",), **feed).reason


def test_one_message_feeds_every_stream_that_listens_each_within_its_bounds():
    feeds = {name: FeedSettings(topics=("t/#",), value=name) for name in ("dl", "prb")}
    decoder = Decoder(Topics(), feeds, {}, {"prb": (0, 100)})
    payload = json.dumps([metric("a", dl=500, prb=50), metric("b", dl=500, prb=101)]).encode()
    own = Message("streamfesn/streams/prb/traffic/c", b'{"ts":%d,"value":9}' % T, NOW)
    decoded = decoder.decode([Message("t/x", payload, NOW), own])
    assert rows(decoded, "dl") == [("a", T, 500), ("b", T, 500)]
    assert rows(decoded, "prb") == [("a", T, 50), ("c", T, 9)]
    assert decoded.traffic["prb"].source.tolist() == [0, 1]
    assert [(x.stream, x.kind) for x in decoded.rejections] == [("prb", "value")]
    assert decoder.subscriptions().count("t/#") == 1


def test_our_own_output_is_ignored_and_a_topic_nobody_listens_on_is_reported():
    for topic in ("forecast/a", "alert/%all", "status", "rejected", "streams/x/forecasts", "fault/c"):
        assert read(f"streamfesn/{topic}", {"cell": "a", "ts": T, "value": 1}, topics=("#",)) == []
    assert refusal("old/subscription", "1").kind == "topic"


@pytest.mark.parametrize(
    ("topic", "payload"),
    [
        (BATCH, lambda: b" " * (limits.MAX_PAYLOAD_BYTES + 1)),
        (BATCH, lambda: b"[" * 100_000),
        (BATCH, lambda: b"m " + b"a=1," * limits.MAX_ITEMS + b"a=1,a=1"),
        (BATCH, lambda: b"[%b0]" % (b"0," * limits.MAX_BATCH)),
        (BATCH, lambda: b"m v=1\n" * (limits.MAX_BATCH + 1)),
        ("streamfesn/label/c", lambda: b'{"a":' * 100_000),
        ("streamfesn/response/c", lambda: b'{"id":1,"samples":[%b0]}' % (b"0," * limits.MAX_SAMPLES)),
    ],
)
def test_a_message_past_a_limit_is_refused(topic, payload):
    assert refusal(topic, payload()).kind == "limit"


def test_brackets_in_a_name_are_not_nesting():
    assert read(BATCH, {"cell": '\\"' + "[" * 40, "ts": T, "value": 1}) == [('\\"' + "[" * 40, T, 1)]


def test_a_waveform_with_a_bad_sample_reaches_the_classifier():
    (response,) = decode("streamfesn/response/a%2Fb", '{"id":7,"samples":[1,NaN,null,1e999]}').circuits
    assert (response.circuit, response.waveform.id, response.waveform.label) == ("a/b", "7", None)
    np.testing.assert_equal(response.waveform.samples, [1, np.nan, np.nan, np.inf])
    assert decode("streamfesn/label/c", {"id": 7, "label": "NF"}).circuits == [
        Label("c", "7", "NF", 0, None, NOW)
    ]


@pytest.mark.parametrize(
    "payload",
    [
        {"samples": [1]},
        {"id": 1, "samples": []},
        {"id": 1, "samples": ["1"]},
        {"id": 1, "samples": [[1]]},
        {"id": 1, "samples": [1], "rate_hz": 0},
        {"id": None, "samples": [1]},
        {"id": 1, "samples": {}},
        {"id": 1, "samples": {"a": 1}},
        {"id": 1, "samples": {"": [1]}},
        {"id": 1, "samples": [1], "meta": "lot 7"},
        {"id": 1, "samples": [1], "meta": {"note": "x" * 5000}},
        [1, 2],
        "{",
    ],
)
def test_an_unusable_response_is_refused_and_counts_as_no_reading(payload):
    rejection = refusal("streamfesn/response/c", payload)
    assert (rejection.stream, rejection.readings) == (None, 0)


def test_a_response_may_have_probes_and_meta_and_a_short_probe_lacks_samples():
    sent = {
        "id": "b",
        "samples": {"out": [1, 2], "in": [3]},
        "meta": {"lot": 10**25},
        "part": "R1",
        "size": 2,
    }
    for _ in range(2):
        waveform = decode("streamfesn/response/c", sent).circuits[0].waveform
        assert (waveform.probes, waveform.part, waveform.size) == (("out", "in"), "R1", 2)
        assert json.loads(waveform.meta) == {"lot": 10**25}
        np.testing.assert_equal(waveform.by_probe, [[1, 2], [3, np.nan]])
        sent = response_payload(waveform)


def test_a_refused_response_is_known_by_its_id():
    assert refusal("streamfesn/response/c", {"id": 7, "samples": []}).id == "7"


def test_a_label_may_name_a_test_or_be_withdrawn():
    found = decode("streamfesn/label/c", {"id": 7, "label": None, "test": 2}).circuits
    assert found == [Label("c", "7", None, 0, 2, NOW)]
    assert refusal("streamfesn/label/c", {"id": 7, "label": "NF", "test": "last"}).kind == "value"


@pytest.mark.parametrize(
    "payload",
    [
        {"cell": "A", "ts": T, "value": 0, "off": True},
        [{"cell": "A", "ts": T, "value": 0, "off": True}],
        {"cell": "A", "ts": T, "off": True},
        f"traffic,cell=A off=true {T}",
    ],
)
def test_a_reading_may_say_that_its_cell_is_off(payload):
    assert decode(BATCH, payload).traffic["traffic"].off.tolist() == [True]


def test_a_string_in_line_protocol_may_span_lines():
    lines = f'm,cell=A note="two\nlines",value=1 {T}\nm,cell=B note="open,value=2 {T}\nm,cell=C value=3 {T}'
    decoded = decode(BATCH, lines)
    assert (decoded.traffic["traffic"].readings.names, len(decoded.rejections)) == (["A", "C"], 1)


names = st.text(min_size=1, max_size=20).filter(str.strip)


@given(st.lists(st.tuples(names, st.integers(10**9, T), st.none() | st.floats(0, 1e18)), min_size=1))
def test_readings_survive_the_wire(sent):
    cells, ts, values = zip(*sent, strict=True)
    readings = Readings(list(cells), np.arange(len(sent)), np.array(ts), np.array(values, float))
    assert [one for payload, _ in readings_payloads(readings) for one in read(BATCH, payload)] == sent


@pytest.mark.parametrize("cells", [1, 40, 600, 1400, 7000])
@pytest.mark.parametrize("name", ["c", "東" * 200])
def test_a_history_goes_in_messages_that_any_broker_takes(cells, name):
    hour, cell = np.divmod(np.arange(14_000), cells)
    readings = Readings([f"{name}{n}" for n in range(cells)], cell, T - 3600 * hour, 1 / (1 + cell))
    payloads, counts = zip(*readings_payloads(readings), strict=True)
    assert max(map(len, payloads)) < 128 * 1024 and sum(counts) == len(readings)
    assert len(name) > 1 or min(counts[:-1]) >= 1500, "or an offline daemon's queue holds too little"
    decoder = Decoder(Topics(), {"traffic": FeedSettings()}, {})
    decoded = decoder.decode([Message(BATCH, payload, NOW) for payload in payloads])
    assert rows(decoded) == [
        (f"{name}{c}", T - 3600 * h, 1 / (1 + c)) for h, c in zip(hour, cell, strict=True)
    ]
    assert decoded.traffic["traffic"].whole.all()


@pytest.mark.parametrize(
    ("columns", "wanted"),
    [
        ({"cell": ["A", 7], "ts": ISO, "value": [1, None]}, [("A", T, 1), ("7", T, None)]),
        ({"cell": ["A", "A"], "ts": [T - 3600, ISO], "value": [1, 2]}, [("A", T - 3600, 1), ("A", T, 2)]),
        ({"cell": "A", "ts": [T - 3600, T], "value": [1, 2]}, [("A", T - 3600, 1), ("A", T, 2)]),
        ({"cell": [], "ts": T, "value": []}, []),
    ],
)
def test_a_batch_may_be_in_columns(columns, wanted):
    assert read(BATCH, columns) == read(BATCH, columns | {"note": "any other field"}) == wanted


@pytest.mark.parametrize(
    ("key", "bad"), [("cell", " "), ("ts", "noon"), ("ts", 5), ("value", "x"), ("value", -1)]
)
def test_a_bad_reading_in_columns_harms_no_other_and_makes_no_cell(key, bad):
    columns = {"cell": ["A", "B", "C"], "ts": [T] * 3, "value": [1, 2, 3]}
    columns[key][1] = bad
    decoded = decode(BATCH, columns)
    assert rows(decoded) == [("A", T, 1), ("C", T, 3)] and [r.readings for r in decoded.rejections] == [1]
    assert decoded.traffic["traffic"].readings.names == ["A", "C"]


@pytest.mark.parametrize("values", [[], [10, 20, 30, 40]])
def test_an_array_of_values_for_one_cell_and_time_is_refused(values):
    assert refusal(f"{BATCH}/A", {"ts": T, "value": values}).kind == "value"


def test_other_arrays_beside_a_named_value_are_no_columns():
    payload = {"cell": "A", "ts": T, "dl": 5, "value": [1, 2], "bands": [3]}
    assert read(BATCH, payload, value="dl") == [("A", T, 5)]


def test_columns_have_the_limit_on_nesting_too():
    assert refusal(BATCH, '{"cell":' + "[" * 5000 + "]" * 5000 + ',"ts":1,"value":[1]}').kind == "limit"


@pytest.mark.parametrize("key", ["cell", "ts", "capacity"])
def test_columns_of_unequal_lengths_are_refused(key):
    columns = {"cell": ["A", "B"], "ts": [T, T], "value": [1, 2], "capacity": [5, 5]}
    rejection = refusal(BATCH, columns | {key: columns[key][:1]})
    assert rejection.reason == f"`value` is an array of 2, but {key!r} of 1" and rejection.readings == 2


@given(names, st.lists(st.floats(allow_infinity=False), min_size=1), st.none() | names)
def test_a_waveform_survives_the_wire(id, samples, label):
    payload = response_payload(Waveform(id, np.array(samples), 1e6, label))
    waveform = decode("streamfesn/response/c", payload).circuits[0].waveform
    assert (waveform.id, waveform.rate_hz, waveform.label) == (id, 1e6, label)
    np.testing.assert_equal(waveform.samples, samples)


keys = [
    "cell",
    "ts",
    "value",
    "capacity",
    "fields",
    "tags",
    "timestamp",
    "metrics",
    "id",
    "samples",
    "label",
    "x",
]
scalars = st.sampled_from([None, True, T, ISO, "a", "\ud800", 1, 10**400]) | st.floats() | st.text(max_size=9)
trees = st.recursive(
    scalars,
    lambda x: st.lists(x, max_size=3) | st.dictionaries(st.sampled_from(keys), x, max_size=5),
    max_leaves=9,
)
near_readings = st.fixed_dictionaries(
    {"cell": st.just("a") | scalars, "ts": st.just(T) | scalars, "value": st.just(1) | scalars},
    optional=dict.fromkeys(("capacity", "fields", "tags"), trees),
)
lines = st.lists(st.sampled_from([*'m,= \\"\n#1i', "cell=a", " v=1", f" {T}"])).map("".join)


@settings(max_examples=300)
@given(
    st.sampled_from([BATCH, f"{BATCH}/a", "streamfesn/response/c", "streamfesn/label/c", "ran/a"]),
    st.binary() | lines | (trees | near_readings).map(json.dumps),
    st.sampled_from([{}, {"cell": "x", "value": "x.x", "time": "id"}, {"cell": 5, "time": "arrival"}]),
)
def test_no_payload_raises_or_gives_an_unusable_record(topic, payload, feed):
    decoded = decode(topic, payload, topics=("ran/+",), **feed)
    for cell, ts, value in rows(decoded):
        assert cell.encode() and limits.EARLIEST_TS <= ts <= NOW + 7200 and 0 <= (value or 0) <= 1e18
    for rejection in decoded.rejections:
        assert rejection.kind in KINDS and 0 < len(rejection.reason.encode()) < 1500


@given(st.lists(near_readings | trees, max_size=6))
def test_every_element_of_a_batch_is_counted_once_and_read_as_it_would_be_alone(batch):
    decoded = decode(BATCH, batch, value="value")
    assert len(rows(decoded)) + sum(x.readings for x in decoded.rejections) == len(batch)
    assert rows(decoded) == [row for one in batch for row in rows(decode(BATCH, [one], value="value"))]


def test_a_broken_json_line_spares_the_others():
    line = json.dumps({"cell": "a", "ts": T, "value": 1})
    decoded = decode(BATCH, f"{line}\n{line[:20]}\n{line}\n")
    assert (rows(decoded), [x.readings for x in decoded.rejections]) == ([("a", T, 1)] * 2, [1])
