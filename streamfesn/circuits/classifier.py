"""The classifier of fixed-length vectors: a clustered reservoir with an RLS readout, beside class envelopes.

Learning only stores an example. The next judgement first brings the model up to date: by a recursive
update of the classes that have grown, or by a refit once much has changed.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamfesn.circuits.examples import Examples
from streamfesn.circuits.model import features, readout
from streamfesn.circuits.model.envelopes import Envelopes, fit_envelopes
from streamfesn.circuits.model.features import LARGEST, Floats, Indices, Projection
from streamfesn.circuits.settings import MAX_CLASSES, CircuitSettings
from streamfesn.errors import InputError
from streamfesn.reservoir.rls import RLS
from streamfesn.state.archive import State

FEWEST = 3  # examples before a class has a spread, and so before a response can be known to be of it
FEWEST_GOOD = 8  # the good class needs more: an envelope from fewer lets faults in
_REFIT_SHARE = 0.4  # of the examples are new, or...
_REFIT_GROWTH = 4  # ...one class has grown this many times: refit
_UPDATE_SHARE = 0.2  # of a class's examples are new: update that class
_RIVAL = 0.1  # any class this probable is a candidate too
_BLOCK = 256  # rows judged at once, which stay in the processor's cache


class Judgement(NamedTuple):
    label: str | None  # the likeliest class; None before any is learned
    probability: float
    novelty: float  # distance from that class over its limit: above 1, the response is not of it
    candidates: list[str]


NO_JUDGEMENT = Judgement(None, 0.0, np.inf, [])


class Judgements(NamedTuple):
    best: Indices  # into `Classifier.classes`
    probabilities: Floats  # (rows, classes)
    novelty: Floats


class Fit(NamedTuple):
    """Everything that a refit derives from the examples."""

    projection: Projection
    envelopes: Envelopes
    drive: Floats  # (components, units), or (length, units) in the paper's preset
    bias: Floats
    rls: RLS
    weights: Floats  # (units, classes)
    blend: Floats
    look_alike: NDArray[np.bool_]  # (classes, classes)
    sharing: Floats

    def templates(self) -> Floats:
        """Each class's mean vector, (classes, length)."""
        centre, gain, basis = self.projection
        return centre + self.envelopes.means @ basis.T / gain


class Classifier:
    def __init__(self, settings: CircuitSettings = CircuitSettings()) -> None:  # noqa: B008 (frozen)
        self.settings = settings
        self.examples = Examples(settings.examples)
        self.length: int | None = None
        self.version = 0  # rises with each example learned or unlearned
        self._classes: list[str] = []
        self._fit: Fit | None = None
        self._fitted_counts: dict[str, int] = {}
        self._pending: dict[str, int] = {}  # by class, how many of its newest examples the fit has not seen
        self._changes = 0  # since the refit
        self._stale = False  # the next judgement must refit
        self._due: list[str] = []  # the classes that it must update

    def learn(self, vector: ArrayLike, label: str, key: str | None = None) -> None:
        """Learn one example. It replaces an earlier one with the same `key`."""
        count = self._store(self._checked(vector), label, key)
        if self._stale:
            return
        self._changes += 1
        self._pending[label] = pending = self._pending.get(label, 0) + 1
        fitted = self._fitted_counts.get(label, 0)
        self._stale = (
            count >= _REFIT_GROWTH * fitted
            or (fitted < FEWEST_GOOD and fitted < self._fewest(label) <= count)
            or self._changes >= _REFIT_SHARE * len(self.examples.labels)
        )
        if pending >= _UPDATE_SHARE * count and label not in self._due:
            self._due.append(label)

    def learn_many(self, vectors: ArrayLike, labels: Sequence[str]) -> None:
        """Learn all the rows, or raise and learn none."""
        rows = self._checked(vectors, dimensions=2)
        if len(rows) != len(labels):
            raise InputError(f"there are {len(rows)} vectors but {len(labels)} labels")
        if len({*labels, *self.examples.by_class}) > MAX_CLASSES:
            raise InputError(f"the labels make more classes than the limit of {MAX_CLASSES}")
        self._stale = True
        for vector, label in zip(rows, labels, strict=True):
            self._store(vector, label, None)

    def _store(self, vector: Floats, label: str, key: str | None) -> int:
        """Returns the size of the class."""
        if label not in self.examples.by_class:
            self.require_room_for(label, key)
            self.length = len(vector)
        self.version += 1
        if key is None:
            key = f"\0{self.version}"
        else:
            self.unlearn(key)
        return self.examples.add(key, vector.copy(), label)

    def unlearn(self, key: str) -> None:
        """Remove every trace of the example, if it is still stored."""
        if key in self.examples.labels:
            self.examples.remove(key)
            self.version += 1
            self._stale = True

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
        return sorted(self.examples.by_class)

    def established(self, label: str) -> bool:
        """Whether the class has enough examples for a response to be known as one of it."""
        return self.examples.count(label) >= self._fewest(label)

    def judge(self, vector: ArrayLike) -> Judgement:
        fit = self.fit()
        if fit is None:
            return NO_JUDGEMENT
        probabilities, strangeness = self._judge(fit, self._checked(vector)[None])
        best, chances, names = probabilities.argmax(), probabilities[0].tolist(), self._classes
        alike = fit.look_alike[best].tolist()
        rivals = [c for c, chance in enumerate(chances) if alike[c] or chance >= _RIVAL]
        rivals.sort(key=chances.__getitem__, reverse=True)
        novelty = strangeness.item(best) / fit.envelopes.limits.item(best)
        return Judgement(names[best], chances[best], novelty, [names[c] for c in rivals])

    def judge_many(self, vectors: ArrayLike) -> Judgements:
        fit = self.fit()
        if fit is None:
            raise InputError("no labelled example has been learned yet")
        rows = self._checked(vectors, dimensions=2)
        blocks = [self._judge(fit, rows[i : i + _BLOCK]) for i in range(0, max(len(rows), 1), _BLOCK)]
        probabilities, strangeness = map(np.concatenate, zip(*blocks, strict=True))
        best = probabilities.argmax(axis=1)
        return Judgements(
            best, probabilities, strangeness[np.arange(len(rows)), best] / fit.envelopes.limits[best]
        )

    def probabilities(self, vector: ArrayLike) -> dict[str, float]:
        fit = self.fit()
        if fit is None:
            return {}
        chances = self._judge(fit, self._checked(vector)[None])[0]
        return dict(zip(self._classes, chances[0].tolist(), strict=True))

    def look_alikes(self) -> list[tuple[str, str]]:
        """The pairs of classes that the examples cannot tell apart."""
        fit = self.fit()
        pairs = [] if fit is None else np.argwhere(np.triu(fit.look_alike, 1)).tolist()
        return [(self._classes[a], self._classes[b]) for a, b in pairs]

    def fit(self) -> Fit | None:
        """The model, brought up to date. None while there is no example."""
        if self._stale:
            self._classes = self.classes
            self._fit = self._refit() if self._classes else None
            self._fitted_counts = {label: self.examples.count(label) for label in self._classes}
            self._pending, self._changes, self._stale, self._due = {}, 0, False, []
        elif self._due and self._fit is not None:
            self._update(self._fit)
        return self._fit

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

    def _states(self, drive: Floats, bias: Floats, rows: Floats, coordinates: Floats) -> Floats:
        states: Floats = (rows if self.settings.preset == "paper" else coordinates).dot(drive)
        states += bias
        np.tanh(states, out=states)
        return states

    def _judge(self, fit: Fit, rows: Floats) -> tuple[Floats, Floats]:
        """Each row's probability of each class, and its strangeness there."""
        coordinates, left_out = fit.projection(rows)
        likelihoods, strangeness = fit.envelopes.measure(coordinates, left_out)
        outputs = self._states(fit.drive, fit.bias, rows, coordinates).dot(fit.weights)
        chances = readout.probabilities(outputs, readout.evidence_from(likelihoods), fit.blend)
        return chances.dot(fit.sharing), strangeness

    def _refit(self) -> Fit:
        preset, classes = self.settings.preset, len(self._classes)
        members = [features.one_a_board(self.examples.of(label)) for label in self._classes]
        rows, counts = np.concatenate(members), np.array([len(rows) for rows in members])
        y = np.repeat(np.arange(classes), counts)
        waveforms = features.are_waveforms(rows)
        projection = features.principal_components(rows, y, waveforms)
        coordinates, left_out = projection(rows)
        good = np.array([label == self.settings.good for label in self._classes])
        envelopes, likelihoods = fit_envelopes(coordinates, left_out, y, good)

        if preset == "paper":
            inputs, origin = features.paper_inputs(rows, waveforms)
        else:
            inputs = features.whitened_directions(coordinates, y)
            origin = np.zeros(inputs.shape[1])
        reservoir = readout.clustered_map(preset, classes, inputs.shape[1])
        drive = inputs @ reservoir[:-1]
        bias = reservoir[-1] - origin @ reservoir[:-1]
        states, wanted = self._states(drive, bias, rows, coordinates), readout.targets(y, classes)
        rls = RLS(len(bias), classes, readout.RECIPES[preset].ridge)
        rls.add(states, wanted)
        weights = rls.solve()

        testable = counts[y] >= FEWEST
        outputs = readout.left_out_outputs(states, wanted, rls.gram, weights, rls.ridge)[testable]
        heed = float(preset != "paper")  # the paper decides by the readout alone
        evidence = heed * readout.evidence_from(likelihoods[testable])
        blend = readout.calibrated_blend(outputs, evidence, y[testable]) * (1, heed)
        chances = readout.probabilities(outputs, evidence, blend)
        alike = readout.look_alikes(chances, y[testable])
        sharing = readout.calibrated_sharing(chances, y[testable], alike)
        return Fit(projection, envelopes, drive, bias, rls, weights, blend, alike, sharing)

    def _update(self, fit: Fit) -> None:
        for label in self._due:
            c, rows = self._classes.index(label), self.examples.of(label)
            coordinates, left_out = fit.projection(rows)
            fit.envelopes.fit_class(c, coordinates, left_out, label == self.settings.good)
            new = slice(-self._pending.pop(label), None)
            states = self._states(fit.drive, fit.bias, rows[new], coordinates[new])
            fit.rls.add(states, readout.targets(np.full(len(states), c), len(self._classes)))
        fit.weights[:] = fit.rls.solve()
        self._due = []

    def reconfigure(self, settings: CircuitSettings) -> None:
        if any(
            getattr(settings, key) != getattr(self.settings, key) for key in ("good", "preset", "examples")
        ):
            self._stale = True
            self.version += 1
        self.settings, self.examples.capacity = settings, settings.examples
        self.examples.trim()

    def state(self) -> State:
        fit = None if self._fit is None else self._fit._asdict() | {"rls": self._fit.rls.state()}
        return {
            "settings": msgspec.to_builtins(self.settings),
            "examples": self.examples.state(),
            "fit": fit,
            **{name: getattr(self, name) for name in _PLAIN_STATE},
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(msgspec.convert(state["settings"], CircuitSettings))
        model.examples = Examples.from_state(state["examples"])
        for name in _PLAIN_STATE:
            setattr(model, name, state[name])
        if fit := state["fit"]:
            parts = {
                "projection": Projection(*fit["projection"]),
                "envelopes": Envelopes(*fit["envelopes"]),
                "rls": RLS.from_state(fit["rls"]),
            }
            model._fit = Fit(**(fit | parts))
        return model


_PLAIN_STATE = (
    *("length", "version", "_classes", "_fitted_counts"),
    *("_pending", "_changes", "_stale", "_due"),
)
