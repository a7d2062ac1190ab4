import numpy as np
import pytest

from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.backtest.run import backtest
from streamfesn.traffic.plan import Plan
from streamfesn.traffic.replay import Replay
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.encode import iso
from streamfesn.wire.records import Readings
from tests.support.engine import Rig, readings


@pytest.mark.parametrize(
    ("cells", "chosen"),
    [(20, {}), (3, {"horizon": 48, "level": 0.8, "timezone": "Europe/Rome"}), (2, {"preset": "paper"})],
)
def test_the_backtest_makes_the_forecasts_that_the_engine_publishes(cells, chosen, tmp_path):
    traffic = simulated_traffic(cells, 260, missing=0.03)
    traffic[:70, 0] = np.nan
    rig, published = Rig(**chosen), {}
    for hour in range(len(traffic)):
        ts = START + 3600 * hour
        rig.traffic(readings(traffic[hour : hour + 1], ts)[::-1], arrival=ts + 3660)
        rig.tick(ts + 3700)
        published |= {(forecast["cell"], forecast["origin"]): forecast for forecast in rig.retained.values()}
        if hour == 200:
            rig.restart(tmp_path)

    def compare(scored):
        for row, origin, *bands in zip(scored.rows, *scored.forecasts, strict=True):
            forecast = published.pop((scored.series.names[row], iso(int(origin))))
            np.testing.assert_allclose(
                [forecast[key] for key in ("yhat", "lower", "upper")], bands, rtol=1e-3
            )

    hour, cell = np.nonzero(~np.isnan(traffic))
    names = [f"c{code}" for code in range(cells)]
    history = Readings(names, cell.astype(np.int32), START + 3600 * hour, traffic[hour, cell])
    backtest(Replay(history, ForecastSettings(**chosen), Plan()), on_scored=compare)
    assert len(published) == cells  # each cell's last forecast, which has nothing to be scored against
