"""The files of a backtest's forecasts and outlooks."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from streamfesn.compiled import Array
from streamfesn.files import forecast_csv
from streamfesn.traffic.backtest.run import Scored
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.lines import Picked, every_digit


class ScoredFiles:
    """Makes and writes the rows in a thread, while the next forecasts are made."""

    def __init__(
        self, forecasts: Path | None, outlooks: Path | None, names: list[str], settings: ForecastSettings
    ) -> None:
        self._settings, self._names = settings, forecast_csv.name_fields(names)
        self._stack = ExitStack()
        self._forecasts = forecasts and self._open(forecasts, forecast_csv.SCORED_COLUMNS)
        self._outlooks = outlooks and self._open(outlooks, forecast_csv.OUTLOOK_COLUMNS)
        self._writer = self._stack.enter_context(ThreadPoolExecutor(1))
        self._writing: Future[None] | None = None
        self._actuals: Array | None = None

    def _open(self, path: Path, columns: tuple[str, ...]) -> BinaryIO:
        file = self._stack.enter_context(path.open("wb"))
        file.write(forecast_csv.header(columns))
        return file

    def add(self, scored: Scored) -> None:
        if self._forecasts or self._outlooks:
            self._finish_writing()
            self._writing = self._writer.submit(self._write, scored)

    def close(self) -> None:
        with self._stack:
            self._finish_writing()

    def _finish_writing(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, scored: Scored) -> None:
        settings, cells = self._settings, Picked(self._names, scored.rows)
        if self._outlooks and scored.outlooks is not None:
            self._outlooks.write(forecast_csv.outlook_rows(cells, scored.outlooks, settings.timezone))
        if self._forecasts:
            values, index = scored.series.targets
            if self._actuals is None:
                self._actuals = every_digit(values)
            index = scored.series.around(index, scored.places, scored.rows, 1, settings.horizon, len(values))
            actuals, bounds = Picked(self._actuals, index), (settings.minimum, settings.maximum)
            self._forecasts.write(forecast_csv.scored_rows(cells, scored.forecasts, actuals, bounds))
