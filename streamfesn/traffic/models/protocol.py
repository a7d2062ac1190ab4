"""What the fleet asks of a forecaster. All that one holds is learned, and can be learned again."""

from typing import Protocol

from streamfesn.compiled import Array
from streamfesn.state.archive import State


class Model(Protocol):
    """Forecasts are float32 (cells, 3, horizon): yhat, lower and upper, inside the settings' bounds."""

    hours_a_slice: int  # of cells' history that it can replay in about a tenth of a second

    def grow(self, size: int) -> None:
        """Make sure of `size` rows."""

    def reset(self, rows: Array) -> None:
        """Return `rows` to the state of a new cell."""

    def advance(self, fresh: Array, forecasts: Array) -> None:
        """Learn each of the `fresh` readings (history.FRESH) in turn, and fill in the forecast from it.

        They are in order of time for each row, which may come more than once. The history holds them all.
        A forecast marked `skip` may be left unfilled, which must change no later one.
        """

    def preview(self, fresh: Array, forecasts: Array) -> None:
        """As `advance`, for readings that the history does not hold. Nothing is learned."""

    def revise(self, rows: Array, since: Array) -> Array:
        """Replay these cells, whose history has changed from the hours `since` on, and forecast them.

        That is quick if the change lies within a cell's last day. A negative hour stands for all of them.
        """

    def forecast(self, rows: Array) -> Array:
        """The forecasts of these cells as they stand."""

    def study(self, hour: int) -> int:
        """Learn what the cells share from the hours before `hour`, which the watermark has reached.

        Returns the hour at which to be called again: not after `hour`, if this was one slice of several.
        """

    def relearn(self, hour: int) -> None:
        """Drop what the cells share, for `study` to learn it again from the history before `hour`."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None:
        """Take a state of the same code and settings, though its horizon, level or maximum may differ."""
