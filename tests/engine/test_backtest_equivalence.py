"""The file commands against an engine that meets the same hours live."""

import csv
import io

import numpy as np
import pytest

from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.sheets.rows import replayed_csv
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.traffic.backtest.run import backtest
from streamfesn.traffic.outlook.calls import call_score
from streamfesn.traffic.plan import Plan, Window
from streamfesn.traffic.replay import Replay
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.encode import iso
from streamfesn.wire.records import Readings
from tests.support.engine import Rig, readings

HOUR, BANDS = 3600, ("yhat", "lower", "upper")
PLAN = Plan(
    groups={"site": ["c0", "c1", "c2"], "pair": ["c3", "c4"]},
    windows=[
        Window("c3", START + 2 * HOUR, START + 5 * HOUR, "off", None, "daily"),
        Window("site", START + 305 * HOUR, START + 308 * HOUR, "event", 3.0),
    ],
)


@pytest.mark.parametrize(
    ("cells", "chosen", "plan"),
    [
        (20, {}, Plan()),
        (3, {"horizon": 48, "level": 0.8, "timezone": "Europe/Rome"}, Plan()),
        (2, {"preset": "paper"}, Plan()),
        (6, {}, PLAN),
    ],
)
def test_the_backtest_and_the_sheet_give_what_the_engine_publishes(cells, chosen, plan, tmp_path):
    traffic = simulated_traffic(cells, 300, missing=0.03)
    traffic[:70, 0] = np.nan
    peaks = np.nanquantile(traffic, 0.97, axis=0).tolist()
    capacities = {f"c{c}": peaks[c] for c in range(1, cells)} | {"site": sum(peaks[:3])}
    stream = StreamSettings(forecast=ForecastSettings(**chosen), capacities=capacities, plan=plan)
    rig, published = Rig(EngineSettings(streams={"traffic": stream})), {}
    for hour in range(len(traffic)):
        ts = START + HOUR * hour
        rig.traffic(readings(traffic[hour : hour + 1], ts)[::-1], arrival=ts + 3660)
        rig.tick(ts + 3700)
        published = {(each["cell"], each["origin"]): each for each in rig.retained.values()} | published
        if hour == 200:
            rig.restart(tmp_path)

    def compare(scored):
        for row, outlook, origin, *bands in zip(scored.rows, scored.outlooks, *scored.forecasts, strict=True):
            name = scored.series.names[row]
            message = published.pop((name, iso(int(origin))))
            np.testing.assert_allclose([message[key] for key in BANDS], bands, rtol=1e-3)
            if name in capacities:
                assert message["congestion"] == pytest.approx(outlook["congestion"], abs=0.0011)
                for key in ("quiet_start", "quiet_end"):
                    assert message[key] == (iso(outlook[key]) if outlook[key] > 0 else None)
            else:
                assert message.keys() == {"cell", "origin", *BANDS}

    hour, cell = np.nonzero(~np.isnan(traffic))
    names = [f"c{code}" for code in range(cells)]
    history = Readings(names, cell.astype(np.int32), START + HOUR * hour, traffic[hour, cell])
    replay = Replay(history, stream.forecast, plan)
    backtest(replay, None, stream.alerts, capacities, on_scored=compare)
    assert len(published) == len(replay.names)  # each one's last forecast has nothing to be scored against

    hours, outlooks = (
        list(csv.DictReader(io.StringIO(b"".join(replayed_csv(replay, stream, outlook)).decode())))
        for outlook in (False, True)
    )
    for name, outlook in zip(sorted(replay.names), outlooks, strict=True):
        bands = [[float(row[key]) for row in hours if row["cell"] == name] for key in BANDS]
        np.testing.assert_allclose(bands, [rig.forecast(name)[key] for key in BANDS], rtol=3e-4)
        assert float(outlook["congestion"] or -1) == pytest.approx(
            rig.forecast(name).get("congestion", -1), abs=0.0011
        )


def test_the_daemons_record_counts_what_it_published_against_what_came(tmp_path):
    traffic = simulated_traffic(10, 330, noise=2)
    traffic *= 100 / np.quantile(traffic, 0.95, axis=0)
    stream = StreamSettings(alerts=AlertSettings(capacity=100, quiet_probability=0.7))
    rig, calls, windows = Rig(EngineSettings(streams={"traffic": stream})), [], []
    for hour in range(len(traffic)):
        rig.traffic(
            readings(traffic[hour : hour + 1], START + HOUR * hour), arrival=START + HOUR * (hour + 1)
        )
        if hour == 160:
            rig.restart(tmp_path)
        for cell in range(10) if hour % 25 == 0 and hour + 25 < len(traffic) else ():
            said, came = rig.forecast(f"c{cell}"), traffic[hour + 1 : hour + 25, cell]
            calls.append((said["congestion"] >= 0.5, came.max() > 100))
            if said["quiet_start"]:
                inside = [
                    said["quiet_start"] <= iso(START + HOUR * (hour + h)) < said["quiet_end"]
                    for h in range(1, 25)
                ]
                windows.append(came[inside].max() <= 30)
    called, came = np.array(calls).T
    score = call_score(rig.engine.stream(None).alerts.calls.counts)
    assert (score.calls, score.quiet_windows) == (len(calls), len(windows))
    assert [score.recall, score.precision] == pytest.approx([called[came].mean(), came[called].mean()])
    assert 0.5 < score.quiet_held == pytest.approx(np.mean(windows)) and score.quiet_held < 1


def test_a_new_cell_raises_no_congestion_until_it_has_two_days():
    rig = Rig(EngineSettings(streams={"traffic": StreamSettings(alerts=AlertSettings(capacity=1))}))
    traffic = simulated_traffic(2, 50) + 10
    rig.traffic(readings(traffic[::-1, :1], START - 49 * HOUR, ["known"])[::-1], arrival=START + HOUR)
    for hour in range(50):
        rig.traffic(
            readings(traffic[hour : hour + 1, 1:], START + HOUR * hour, ["new"]),
            arrival=START + HOUR * (hour + 1),
        )
    fired = [(a["cell"], a["ts"]) for a in rig.published("alert") if a["kind"] == "congestion"]
    assert fired == [("known", iso(START)), ("new", iso(START + 47 * HOUR))]
