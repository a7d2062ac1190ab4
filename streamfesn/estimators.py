"""The daemon's models behind river's interface: a forecaster of one series, and a classifier."""

import math
import re
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import date, datetime
from operator import itemgetter
from typing import Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray
from river import base, time_series

from streamfesn.circuits.classifier import Classifier
from streamfesn.circuits.migrations import classifier_from_format_1
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.errors import InputError
from streamfesn.state.archive import State
from streamfesn.state.saving import Saveable
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.fleet import Fleet, Outcome
from streamfesn.traffic.rollup.grid import hour_start
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.times import seconds

Features = Mapping[Any, Any]

_HOUR = 3600
_ROW = np.zeros(1, np.int64)
_REFUSALS: dict[int, str] = {
    Outcome.INVALID: "is outside `minimum` and `maximum`, or its time is absurd",
    Outcome.TOO_OLD: "is older than the history that is kept",
}


class Interval(NamedTuple):
    yhat: list[float]
    lower: list[float]
    upper: list[float]


class FESNForecaster(time_series.base.Forecaster[Features], Saveable):
    """Forecasts an hourly series, as the daemon would a fleet of one cell.

    A reading's time is `x[time]`: a datetime, ISO 8601 text or an epoch. Without it, readings are
    consecutive hours, and None or NaN stands for a missing one. Other features are not used. The other
    parameters are the daemon's settings of the same names.

    >>> model = FESNForecaster()
    >>> for hour in range(14 * 24):
    ...     model.learn_one(10 + hour % 24)
    >>> [round(y) for y in model.forecast(3)]
    [10, 11, 12]
    """

    def __init__(
        self,
        horizon: int = 24,
        level: float = 0.9,
        timezone: str = "UTC",
        country: str | None = None,
        holidays: Sequence[date] | None = None,
        minimum: float = 0.0,
        maximum: float | None = None,
        preset: Literal["default", "paper"] = "default",
        time: str = "ts",
    ) -> None:
        self.horizon, self.level, self.preset, self.time = horizon, level, preset, time
        self.timezone, self.country, self.holidays = timezone, country, list(holidays or ())
        self.minimum, self.maximum = minimum, maximum
        chosen = {name: value for name, value in self._get_params().items() if name != "time"}
        chosen["holidays"] = tuple(self.holidays)
        # At least a day, since that is what is repeated to bridge missing hours.
        self._fleet = Fleet(msgspec.structs.replace(ForecastSettings(**chosen), horizon=max(horizon, DAY)))
        self._fleet.rows(["series"])
        self._zone = ZoneInfo(timezone)
        self._now: int | None = None  # the newest hour given, missing or not

    def learn_one(self, y: float | None, x: Features | None = None) -> None:
        ts = self._time_of(x)
        if ts is None:  # consecutive hours, from a Monday's midnight
            ts = seconds("2024-01-01", self._zone) if self._now is None else self._now + _HOUR
        try:
            value = math.nan if y is None else float(y)
        except (TypeError, ValueError):
            raise InputError(f"the reading {y!r:.60} is not a number") from None
        if refusal := _REFUSALS.get(self._fleet.learn(_ROW, (ts,), (value,)).outcome.item()):
            raise InputError(f"the reading {y} {refusal}")
        self._now = ts if self._now is None else max(ts, self._now)

    def forecast(self, horizon: int, xs: Sequence[Features | None] | None = None) -> list[float]:
        """The next `horizon` hours, or the hours that `xs` name."""
        return self._bands(horizon, xs, 1)[0]

    def forecast_interval(self, horizon: int, xs: Sequence[Features | None] | None = None) -> Interval:
        """As `forecast`, with the bounds of the interval."""
        return Interval(*self._bands(horizon, xs, 3))

    def _bands(self, horizon: int, xs: Sequence[Features | None] | None, count: int) -> list[list[float]]:
        if horizon < 0 or (xs is not None and len(xs) != horizon):
            raise InputError("horizon must not be negative, and xs needs one element for each step")
        settings = self._fleet.settings
        if horizon > settings.horizon:
            wider = msgspec.structs.replace(settings, horizon=horizon)
            self._fleet, settings = self._fleet.reconfigured(wider), wider
        origins, *bands = self._fleet.forecast(_ROW)
        origin = origins.item()
        if origin < 0 or self._now is None:
            return [[float(np.clip(0, self.minimum, self.maximum))] * horizon for _ in range(count)]
        steps: Any = slice(horizon)
        if origin != self._now or xs is not None:
            given = map(self._time_of, [None] * horizon if xs is None else xs)
            times = [self._now + _HOUR * h if ts is None else ts for h, ts in enumerate(given, 1)]
            steps = (np.array(times, np.int64) - origin) // _HOUR - 1
            if (steps < 0).any():
                raise InputError("xs names an hour that is not after the newest reading")
            steps -= DAY * np.maximum((steps - settings.horizon) // DAY + 1, 0)
        return [band[0, steps].tolist() for band in bands[:count]]

    def _time_of(self, x: Features | None) -> int | None:
        """The time in `x`, on the series' hourly grid."""
        if not x or (time := x.get(self.time)) is None:
            return None
        time = time.isoformat() if isinstance(time, datetime) else time
        ts = seconds(time if isinstance(time, str | int | float) else str(time), self._zone)
        hour = hour_start(ts)
        if self._now is not None and (hour - self._now) % _HOUR:
            raise InputError(f"{time} is not a whole number of hours from the other readings")
        return hour

    def state(self) -> State:
        params = self._get_params() | {"holidays": [day.isoformat() for day in self.holidays]}
        return {"params": params, "fleet": self._fleet.state(), "now": self._now}

    @classmethod
    def from_state(cls, state: State) -> Self:
        params = state["params"]
        model = cls(**params | {"holidays": [date.fromisoformat(day) for day in params["holidays"]]})
        model._fleet, model._now = Fleet.from_state(state["fleet"]), state["now"]
        return model

    @classmethod
    def from_format_1(cls, state: State) -> State:
        return state | {"fleet": Fleet.from_format_1(state["fleet"])}


class ClusteredESNClassifier(base.Classifier, Saveable):
    """Classifies waveforms or other numeric features with the daemon's clustered reservoir.

    Features are taken in the natural order of their names (s0, s1, … s10), and may come and go. One
    that is absent, None or NaN is taken at its mean. `examples` is how many labelled rows are kept.

    >>> model = ClusteredESNClassifier()
    >>> for volts in (0.9, 1.0, 1.1, 4.9, 5.0, 5.1):
    ...     model.learn_one({"volts": volts}, "low" if volts < 3 else "high")
    >>> model.predict_one({"volts": 4.8})
    'high'
    """

    def __init__(self, preset: Literal["default", "paper"] = "default", examples: int = 2000) -> None:
        self.preset, self.examples = preset, examples
        self._model = Classifier(CircuitSettings(preset=preset, examples=examples))
        self._classes: dict[Any, str] = {}  # the model's name for each label, which need not be text
        self._labels: dict[str, Any] = {}
        self._learned = 0
        self._use([], np.zeros(0))

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Features, y: base.typing.ClfTarget) -> None:
        name = self._classes.get(y) or (y if isinstance(y, str) else f"\0{len(self._classes)}")
        vector = self._complete(x) if len(x) == len(self._names) else None
        if vector is not None:
            self._model.learn(vector, name)
        else:
            vector = self._learn_ragged(x, name)
        self._classes[y], self._labels[name] = name, y
        self._totals += vector
        self._learned += 1

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[base.typing.ClfTarget, float]:
        chances = self._model.probabilities(self._vector(x))
        return {self._labels[name]: chance for name, chance in chances.items()}

    def predict_one(self, x: Features, **kwargs: Any) -> base.typing.ClfTarget | None:
        name = self._model.judge(self._vector(x)).label
        return None if name is None else self._labels[name]

    def novelty_one(self, x: Features) -> float:
        """The distance from the likeliest class, over its limit: above 1, `x` is of no known class."""
        return self._model.judge(self._vector(x)).novelty

    def _use(self, names: list[Hashable], totals: NDArray[np.float64]) -> None:
        # A feature adds nothing to its total where it is absent, so a sparse one has a mean near zero.
        self._names, self._totals = names, totals
        self._pick: Callable[[Features], Any] | None = itemgetter(*names) if len(names) > 1 else None

    def _complete(self, x: Features) -> NDArray[np.float64] | None:
        """The usual case, quickly: every known feature is there, and is a number."""
        if self._pick is None:
            return None
        try:
            vector = np.frombuffer(struct.pack(f"{len(self._names)}d", *self._pick(x)))
        except (KeyError, struct.error):
            return None
        return None if math.isnan(vector.dot(vector)) else vector

    def _vector(self, x: Features) -> NDArray[np.float64]:
        vector = self._complete(x)
        return self._filled(_numbers(x, self._names), self._totals) if vector is None else vector

    def _filled(self, vector: NDArray[np.float64], totals: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.where(np.isnan(vector), totals / max(self._learned, 1), vector)

    def _learn_ragged(self, x: Features, name: str) -> NDArray[np.float64]:
        """Learn a row with absent or new features. Earlier examples get a zero for each new one."""
        model, names, totals = self._model, self._names, self._totals
        if new := x.keys() - set(names):
            names = sorted([*names, *new], key=_natural_order)
            kept = np.array([feature not in new for feature in names])
            model, totals = Classifier(model.settings), np.zeros(len(names))
            totals[kept] = self._totals
            for label in self._model.classes:
                rows = np.zeros((self._model.examples.count(label), len(names)))
                rows[:, kept] = self._model.examples.of(label)
                model.learn_many(rows, [label] * len(rows))
        vector = _numbers(x, names)
        model.learn(self._filled(vector, totals), name)
        self._model = model
        self._use(names, totals)
        return np.nan_to_num(vector)

    def state(self) -> State:
        return {
            "model": self._model.state(),
            "features": self._names,
            "totals": self._totals,
            "learned": self._learned,
            "labels": list(self._labels.items()),
        }

    @classmethod
    def from_format_1(cls, state: State) -> State:
        return state | {"model": classifier_from_format_1(state["model"])}

    @classmethod
    def from_state(cls, state: State) -> Self:
        inner = Classifier.from_state(state["model"])
        model = cls(inner.settings.preset, inner.settings.examples)
        model._model, model._learned = inner, state["learned"]
        model._labels = {name: _hashable(label) for name, label in state["labels"]}
        model._classes = {label: name for name, label in model._labels.items()}
        model._use([_hashable(name) for name in state["features"]], state["totals"])
        return model


def _numbers(x: Features, names: list[Hashable]) -> NDArray[np.float64]:
    """These features, NaN where absent."""
    vector = np.full(len(names), np.nan)
    for i, name in enumerate(names):
        try:
            vector[i] = x.get(name)
        except (TypeError, ValueError):
            raise InputError(
                f"the feature {name!r} is {x[name]!r:.60}, not a number; encode it first"
            ) from None
    return vector


def _natural_order(name: Hashable) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], repr(name)


def _hashable(saved: Any) -> Any:
    """A saved tuple comes back as a list."""
    return tuple(map(_hashable, saved)) if isinstance(saved, list) else saved
