import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.simulate.fleet import START
from streamfesn.wire.encode import readings_payloads
from streamfesn.wire.feed import FeedSettings
from streamfesn.wire.records import Readings
from tests.support.engine import NOW, Rig, reading
from tests.support.traffic import history, same_forecast, undisturbed

DAY = 86400


@settings(max_examples=10)
@given(st.lists(st.integers(0, 4 * 120), max_size=6), st.randoms(use_true_random=True))
def test_batching_restarts_and_the_order_within_an_hour_change_no_forecast(tmp_path_factory, cuts, random):
    readings = history(4, 120)
    shuffled = sorted(readings, key=lambda r: (r["ts"], random.random()))
    rig, folder = Rig(), tmp_path_factory.mktemp("state")
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        rig.traffic(shuffled[start:end])
        rig.restart(folder)
    assert all(
        same_forecast(rig.retained[topic], forecast) for topic, forecast in undisturbed(readings).items()
    )


@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "cell": st.sampled_from(["a", "b", "", 7]),
                "ts": st.integers(-8, 40).map(lambda n: START + 900 * n)
                | st.sampled_from([0, "soon", START + 99 * DAY]),
                "value": st.floats() | st.integers(0, 3) | st.none() | st.text(max_size=2),
            }
        ),
        max_size=40,
    ),
    st.integers(0, 40),
)
def test_every_reading_is_counted_once(readings, cut):
    rig = Rig()
    rig.traffic(readings[:cut])
    rig.traffic(readings[cut:])
    assert rig.outcomes.total() == len(readings)


def test_quarter_hours_under_default_settings_are_summed_and_never_taken_for_an_hour():
    rig = Rig()
    for quarter in range(3):
        rig.traffic([reading("a", START + 900 * quarter, 10)])
    assert not rig.retained
    rig.traffic([reading("a", START + 2700, 10)])
    assert rig.engine.stream(None).fleet.history(0)[1].tolist() == [40]
    assert rig.outcomes == {"accepted": 4}


def test_cells_and_circuits_past_their_limits_are_refused_and_the_rest_go_on():
    rig = Rig(EngineSettings(streams={"traffic": StreamSettings(max_cells=2)}, max_circuits=1))
    rig.traffic(history(3, 2))
    for circuit in "ab":
        rig.send(f"streamfesn/response/{circuit}", {"id": "1", "samples": [1, 2, 3]})
    assert rig.outcomes == {"accepted": 4, "rejected": 2}
    assert len(rig.published("fault")) == 1
    rig.command("forget_circuit", "a")
    rig.send("streamfesn/response/b", {"id": "1", "samples": [1, 2, 3]})
    assert list(rig.engine.stations) == ["b"]
    assert ["max_cells" in rig.rejections[0].reason, "max_circuits" in rig.rejections[1].reason] == [
        True,
        True,
    ]


def test_a_cell_is_dropped_only_when_both_clocks_say_it_is_gone():
    rig = Rig(retire_days=2)
    rig.traffic([r for i, r in enumerate(history(3, 120)) if r["cell"] != "c0" or i < 9])
    rig.tick(NOW + DAY)
    assert len(rig.retained) == 3
    rig.tick(NOW + 3 * DAY)
    assert sorted(rig.retained) == ["streamfesn/forecast/c1", "streamfesn/forecast/c2"]


def test_a_stream_left_out_of_the_settings_returns_with_all_it_learned(tmp_path):
    both = EngineSettings(streams={"traffic": StreamSettings(), "prb": StreamSettings()})
    rig = Rig(both)
    rig.send("streamfesn/streams/prb/traffic", history(1, 50))
    rig.engine.reconfigure(EngineSettings())
    rig.restart(tmp_path)
    assert rig.engine.settings == EngineSettings()
    rig.engine.reconfigure(both)
    assert len(rig.engine.stream("prb").fleet.history(0)[0]) == 50


def test_an_alert_fires_once_and_resolves_once_across_restarts(tmp_path):
    rig, past = Rig(), history(3, 21 * 24 + 18)
    rig.traffic(past[: -3 * 8])
    for hour in range(8):
        now = past[3 * (hour - 8) :][:3]
        asleep = [r | {"value": 0} if r["cell"] == "c0" and hour < 3 else r for r in now]
        rig.traffic(asleep, arrival=START + (21 * 24 + 11 + hour) * 3600.0)
        rig.restart(tmp_path)
    alerts = [alert for alert in rig.published("alert") if alert["cell"] == "c0"]
    assert [(alert["kind"], alert["state"]) for alert in alerts] == [
        ("anomaly", "firing"),
        ("anomaly", "resolved"),
    ]
    assert alerts[0]["ts"] in {r["ts"] for r in past[-24:-18]}


def test_a_published_history_is_learned_whatever_the_live_feed_is_like():
    feed = FeedSettings(period_minutes=15, stamp="end")
    rig = Rig(EngineSettings(streams={"traffic": StreamSettings(feed=feed)}))
    past = Readings(["a"], np.zeros(2, np.int32), START + np.array([0, 3600]), np.array([41.0, 42.0]))
    rig.send(
        "streamfesn/traffic",
        [reading("a", START + 7200 + 900 * q, 10) for q in (1, 2, 3, 4)],
        *(payload for payload, _ in readings_payloads(past)),
    )
    ts, values = rig.engine.stream(None).fleet.history(0)
    assert ((ts - START).tolist(), values.tolist()) == ([0, 3600, 7200], [41, 42, 40])
