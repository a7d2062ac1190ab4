"""What the fleet asks of the numerics behind it. Each preset provides one `Model`."""

from typing import Protocol

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.traffic.history import History
from streamfesn.traffic.settings import ForecastSettings


class Model(Protocol):
    """Forecasts are float32 (cells, 3, horizon): yhat, lower and upper, inside the settings' bounds."""

    def __init__(self, settings: ForecastSettings, history: History) -> None: ...

    def grow(self, size: int) -> None:
        """Make sure of `size` rows."""

    def reset(self, rows: Array) -> None:
        """Return `rows` to the state of a new cell."""

    def advance(self, fresh: Array, forecasts: Array) -> None:
        """Learn each of the `fresh` readings (history.FRESH) in turn, and fill in the forecast from it.

        They are in order of time, and a row may come more than once. The history already holds them all.
        """

    def amend(self, late: Array) -> None:
        """Take in these `late` hours (history.LATE), perhaps approximately. The history holds them."""

    def rebuild(self, rows: Array) -> Array:
        """Learn these cells again from their history, which has changed, and return their forecasts."""

    def forecast(self, rows: Array) -> Array:
        """The forecasts of these cells as they stand."""

    def study(self, hour: int) -> int:
        """Learn what the cells share from the hours before `hour`, which the watermark has just reached.

        Returns the hour at which to be called again.
        """

    def relearn(self, hour: int) -> bool:
        """Much history has come behind the watermark, at `hour`. Returns whether all forecasts change."""

    def hasten(self) -> None:
        """The fleet's error has drifted up: forget faster."""

    def inherit(self, old: "Model") -> bool:
        """Take over from the same preset under other settings.

        Returns whether that could be done. If not, the fleet has it rebuild and relearn.
        """

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


def model_for(settings: ForecastSettings, history: History) -> Model:
    if settings.preset == "paper":
        from streamfesn.traffic.models.paper import PaperModel

        return PaperModel(settings, history)
    from streamfesn.traffic.models.fesn.model import SharedModel

    return SharedModel(settings, history)
