"""The classifier of fixed-length vectors: it stores examples, and keeps a model of them up to date.

Learning only stores an example. The next judgement first brings the model up to date: by a recursive
update of the classes that have grown, or by a refit once much has changed.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamfesn.circuits.examples import Example, Examples
from streamfesn.circuits.model import storage
from streamfesn.circuits.model.features import LARGEST, Floats, Indices, Layout
from streamfesn.circuits.model.fit import CircuitFit
from streamfesn.circuits.model.refit import FEWEST, FEWEST_GOOD, most_of_a_class, refit
from streamfesn.circuits.model.schedule import Schedule
from streamfesn.circuits.settings import MAX_CLASSES, CircuitSettings
from streamfesn.errors import InputError
from streamfesn.reservoir.temporal import Singles
from streamfesn.state.archive import State

BLOCK = 256  # rows judged at once, which stay in the processor's cache


class Judgement(NamedTuple):
    label: str | None  # the likeliest class; None before any is learned
    probability: float
    novelty: float  # the squared distance from that class over its limit: above 1, the response is not of it
    candidates: list[str]
    distance: float | None = None  # from the good class, where 1 is the limit
    ringing: float = 0.0  # the parts of that distance, if the response may be good, that the residual gives
    glitch: float = 0.0
    part: str | None = None  # of a class that was trained over a range...
    size: float | None = None  # ...and its value over nominal


NO_JUDGEMENT = Judgement(None, 0.0, np.inf, [])


class Judgements(NamedTuple):
    best: Indices  # into `Classifier.classes`
    probabilities: Floats  # (rows, classes)
    novelty: Floats


class Classifier:
    def __init__(self, settings: CircuitSettings = CircuitSettings(), layout: Layout = Layout()) -> None:  # noqa: B008 (frozen)
        self.settings, self.layout = settings, layout
        self.examples = Examples(settings.examples, settings.good)
        self.length: int | None = None
        self.version = 0  # rises with each example learned or unlearned
        self._fit: CircuitFit | None = None
        self._schedule = Schedule()

    def learn(self, vector: ArrayLike, label: str, key: str | None = None) -> None:
        """Learn one example. It replaces an earlier one with the same `key`."""
        self.learn_example(Example(self._checked(vector).copy(), None, self.version), label, key)

    def learn_example(self, example: Example, label: str, key: str | None = None) -> None:
        examples, schedule = self.examples, self._schedule
        if label not in examples.by_class:
            self.require_room_for(label, key)
            self.length = len(example.vector)
        fitted = schedule.fitted.get(label, 0)
        self.version += 1
        if key is None:
            key = f"\0{self.version}"
        elif key in examples.labels:  # a retest under the same label is no more urgent than a new board
            schedule.stale |= examples.labels[key] != label or fitted < FEWEST_GOOD
            examples.remove(key)
        count = examples.add(key, example, label)
        schedule.learned(label, count, len(examples.labels))
        if fitted < FEWEST_GOOD and not schedule.stale:
            schedule.stale = fitted < self._fewest(label) <= count

    def learn_many(self, vectors: ArrayLike, labels: Sequence[str]) -> None:
        """Learn all the rows, or raise and learn none."""
        rows = self._checked(vectors, dimensions=2)
        if len(rows) != len(labels):
            raise InputError(f"there are {len(rows)} vectors but {len(labels)} labels")
        if len({*labels, *self.examples.by_class}) > MAX_CLASSES:
            raise InputError(f"the labels make more classes than the limit of {MAX_CLASSES}")
        self._fit, self._schedule.stale, order = None, True, self.version
        for vector, label in zip(rows, labels, strict=True):
            self.length, self.version = len(vector), self.version + 1
            self.examples.add(f"\0{self.version}", Example(vector.copy(), None, order), label)

    def unlearn(self, key: str) -> None:
        """Remove every trace of the example, if it is still stored."""
        if key in self.examples.labels:
            self.examples.remove(key)
            self.version += 1
            self.refit_soon()

    def refit_soon(self) -> None:
        """At the next judgement, unless refits have been too many of late: see `Schedule`."""
        self._schedule.stale = True

    def has_room_for(self, label: str, key: str | None = None) -> bool:
        """Whether learning `label` under `key` stays within the limit of classes."""
        known = self.examples.by_class
        if len(known) < MAX_CLASSES or label in known:
            return True
        return key in self.examples.labels and len(known[self.examples.labels[key]]) == 1

    def require_room_for(self, label: str, key: str | None = None) -> None:
        if not self.has_room_for(label, key):
            raise InputError(f"{label!r} would be one class more than the limit of {MAX_CLASSES}")

    @property
    def classes(self) -> list[str]:
        """In the order of the columns of probabilities."""
        return sorted(self.examples.by_class) if self._fit is None or self._refits() else self._fit.classes

    def established(self, label: str) -> bool:
        """Whether the class has enough examples for a response to be known as one of it."""
        count = self.examples.count(label)
        if self._schedule.stale and not self._refits():
            count = min(count, self._schedule.fitted.get(label, 0))
        return count >= FEWEST_GOOD or count >= self._fewest(label)

    def judge(self, vector: ArrayLike) -> Judgement:
        if not self.examples.labels:
            return NO_JUDGEMENT
        return self.judge_each(self._checked(vector)[None], None)[0]

    def judge_each(self, rows: Floats, details: Singles | None) -> list[Judgement]:
        """Judge rows that are known to be sound. `details` must be given where the layout has bins."""
        fit = self._fit_for(len(rows))
        probabilities, novelties, coordinates = fit.score(rows, details)
        chances, squares, limit = probabilities.tolist(), novelties.tolist(), self._limit()
        bests, good, residuals = probabilities.argmax(axis=1).tolist(), fit.good, {}
        if good is not None and (
            near := [i for i, c in enumerate(bests) if c == good or squares[i][good] <= 1]
        ):
            some = slice(None) if len(near) == len(rows) else near
            found = fit.residual_distances(
                rows[some], coordinates[some], None if details is None else details[some]
            )
            residuals = dict(zip(near, (found / limit).tolist(), strict=True))
        judgements = []
        for i, best in enumerate(bests):
            novelty, distance, (ringing, glitch) = squares[i][best], None, residuals.get(i, (0.0, 0.0))
            if good is not None:
                distance = max(math.sqrt(squares[i][good]) / limit, ringing, glitch)
                novelty = distance * distance if best == good else novelty
            sizer = fit.sizers[best]
            part, size = (sizer.part, sizer(coordinates[i])) if sizer else (None, None)
            named = fit.classes[best], chances[i][best], novelty, fit.candidates(best, chances[i])
            judgements.append(Judgement(*named, distance, ringing, glitch, part, size))
        return judgements

    def judge_many(self, vectors: ArrayLike) -> Judgements:
        rows = self._checked(vectors, dimensions=2)
        fit = self._fit_for(len(rows))
        blocks = [self._judge_block(fit, rows[i : i + BLOCK]) for i in range(0, max(len(rows), 1), BLOCK)]
        return Judgements(*map(np.concatenate, zip(*blocks, strict=True)))

    def _judge_block(self, fit: CircuitFit, rows: Floats) -> Judgements:
        probabilities, novelties, coordinates = fit.score(rows, None)
        best = probabilities.argmax(axis=1)
        novelty = novelties[np.arange(len(rows)), best]
        if fit.good is not None and (good := best == fit.good).any():
            residual = fit.residual_distances(rows[good], coordinates[good], None).max(axis=1)
            novelty[good] = np.maximum(novelty[good], residual**2) / self._limit() ** 2
        return Judgements(best, probabilities, novelty)

    def _fit_for(self, judgements: int) -> CircuitFit:
        self._schedule.earn(judgements)
        if (fit := self.fit()) is None:
            raise InputError("no labelled example has been learned yet")
        return fit

    def probabilities(self, vector: ArrayLike) -> dict[str, float]:
        if not self.examples.labels:
            return {}
        fit = self._fit_for(1)
        chances = fit.score(self._checked(vector)[None], None).probabilities
        return dict(zip(fit.classes, chances[0].tolist(), strict=True))

    def look_alikes(self) -> list[tuple[str, str]]:
        """The pairs of classes that the examples cannot tell apart."""
        if (fit := self.fit()) is None:
            return []
        return [(fit.classes[a], fit.classes[b]) for a, b in np.argwhere(np.triu(fit.look_alike, 1)).tolist()]

    def fit(self) -> CircuitFit | None:
        """The model, brought up to date. None while there is no example."""
        schedule, examples = self._schedule, self.examples
        if schedule.stale:
            if self._refits():
                self._adopt(refit(examples, self.settings, self.layout) if examples.labels else None)
                schedule.refitted({label: len(members) for label, members in examples.by_class.items()})
        elif schedule.due and self._fit is not None:
            most = most_of_a_class(examples)
            for label in schedule.due:
                members = list(examples.by_class[label].values())[-most:]
                self._fit.update(self._fit.classes.index(label), members, schedule.pending.pop(label))
            schedule.due = []
        return self._fit

    def _refits(self) -> bool:
        """Whether the next judgement refits."""
        total = len(self.examples.labels)
        return self._schedule.stale and (self._fit is None or not total or self._schedule.may_refit(total))

    def _adopt(self, fit: CircuitFit | None) -> None:
        self._fit, self.examples.pinned = fit, set(fit.transfer.pinned if fit else ())

    def _limit(self) -> float:
        return 1 - self.settings.guard_band / 100

    def _fewest(self, label: str) -> int:
        """Where no class has the good name, the commonest is likely to be the good one."""
        good, classes = self.settings.good, self.examples.by_class
        if good not in classes:
            good = max(classes, key=self.examples.count, default=good)
        return FEWEST_GOOD if label == good else FEWEST

    def _checked(self, vectors: ArrayLike, dimensions: int = 1) -> Floats:
        x = np.asarray(vectors, np.float64)
        if x.ndim != dimensions or x.shape[-1] != (self.length or x.shape[-1] or 1):
            raise InputError(
                f"expected vectors of {self.length or 'one or more'} numbers, not the shape {x.shape}"
            )
        if not np.vdot(x, x) < LARGEST**2:
            raise InputError("a vector holds a number that is missing, infinite or absurdly large")
        return x

    def reconfigure(self, settings: CircuitSettings) -> None:
        if any(
            getattr(settings, key) != getattr(self.settings, key) for key in ("good", "preset", "examples")
        ):
            self._fit, self._schedule.stale = None, True
        self.version += msgspec.structs.replace(settings, remember=self.settings.remember) != self.settings
        self.settings, self.examples.capacity, self.examples.good = settings, settings.examples, settings.good
        self.examples.trim()

    def state(self) -> State:
        """The facts, and under `learned` what can be had from them again."""
        return {
            "settings": msgspec.to_builtins(self.settings),
            "layout": list(self.layout),
            "length": self.length,
            "version": self.version,
            "examples": self.examples.state(),
            "learned": self._fit
            and storage.stored(self._fit) | {"schedule": msgspec.to_builtins(self._schedule)},
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        settings = msgspec.convert(state["settings"], CircuitSettings)
        model = cls(settings, Layout(*state["layout"]))
        model.length, model.version = state["length"], state["version"]
        model.examples = Examples.from_state(state["examples"], settings.examples, settings.good)
        model._adopt(state["learned"] and storage.restored(state["learned"]))
        model._schedule = (
            msgspec.convert(state["learned"]["schedule"], Schedule) if model._fit else Schedule(stale=True)
        )
        return model
