"""A whole stream's forecasts or outlooks. The engine is held for one slice at a time, only to copy it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamfesn.daemon.view import View
from streamfesn.errors import InputError
from streamfesn.sheets.rows import Slice, header, sliced
from streamfesn.traffic.history import KEPT_HOURS
from streamfesn.wire.forecast_influx import actual_lines, forecast_lines


class Export(NamedTuple):
    chunks: Iterator[bytes]
    content_type: str
    timezone: str


def forecasts(view: View, query: dict[str, str]) -> Export:
    form, actuals = query.get("format", "csv"), query.get("actuals", "0")
    if form not in ("csv", "influx"):
        raise InputError("format must be one of csv, influx")
    if not (actuals.isdecimal() and len(actuals) < 9 and int(actuals) <= KEPT_HOURS):
        raise InputError(f"actuals must be from 0 to {KEPT_HOURS} hours")
    if form == "influx":
        return _influx(view, query.get("stream"), int(actuals))
    if int(actuals):
        raise InputError("actuals needs format=influx")
    return _csv(view, query.get("stream"), outlook=False)


def outlooks(view: View, query: dict[str, str]) -> Export:
    if query.get("format", "csv") != "csv":
        raise InputError("outlooks come only as csv")
    return _csv(view, query.get("stream"), outlook=True)


def _csv(view: View, name: str | None, outlook: bool) -> Export:
    with view.engine() as engine:
        stream = engine.stream(name)
        names, settings = list(stream.fleet.names), stream.settings

    def chunks() -> Iterator[bytes]:
        yield header(outlook)
        for some in sliced(names, settings.forecast.horizon):
            with view.engine() as engine:
                stream = engine.stream(name)
                copied = Slice.of(stream.fleet, stream.alerts, some, outlook)
            yield copied.csv(settings)

    return Export(chunks(), "text/csv; charset=utf-8", settings.forecast.timezone)


def _influx(view: View, name: str | None, actuals: int) -> Export:
    with view.engine() as engine:
        stream = engine.stream(name)
        names, settings = list(stream.fleet.names), stream.settings

    def chunks() -> Iterator[bytes]:
        for some in sliced(names, settings.forecast.horizon + actuals):
            with view.engine() as engine:
                stream = engine.stream(name)
                copied = Slice.of(stream.fleet, stream.alerts, some, outlook=False)
                ts = copied.forecasts.origin[:, None] + 3600 * np.arange(1 - actuals, 1)
                values = stream.fleet.values_at(copied.rows[:, None], ts)
            if copied.names:
                yield bytes(actual_lines(stream.name, copied.names, ts, values))
                yield bytes(forecast_lines(stream.name, copied.names, copied.forecasts, settings.bounds))

    return Export(chunks(), "text/plain; charset=utf-8", settings.forecast.timezone)


EXPORTS = {"/api/forecasts": forecasts, "/api/outlooks": outlooks}
