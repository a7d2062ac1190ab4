"""The plain FESN of Peng, Wang and Peng (2011) and its special cases, for any inputs and outputs."""

from dataclasses import KW_ONLY, asdict, dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamfesn.compiled import routine
from streamfesn.errors import InputError
from streamfesn.reservoir.fesn import reservoir_step, rule_features, rule_weights
from streamfesn.reservoir.fuzzy import FuzzyRules, memberships
from streamfesn.reservoir.rls import RLS
from streamfesn.state.archive import State
from streamfesn.state.saving import Saveable

Array = NDArray[np.float64]

# A few rows say little about scales and clusters, so an online model starts afresh from all its rows
# each time their number doubles, up to this many.
_SETTLING_ROWS = 1024
_ARRAYS = ("w_in", "w", "shift", "scale", "x", "last")


@dataclass(eq=False)
class FESN(Saveable):
    """Fuzzy rules whose consequents are echo state networks, with one least-squares readout.

    Inputs U are (steps, inputs) and targets Y (steps, outputs), in time order; either may be (steps,)
    for one column. Sizes come from the first data. A row whose target has a NaN drives the reservoirs
    but is not learned.
    """

    _: KW_ONLY
    rules: int = 4
    units: int = 30  # in each rule's reservoir
    radius: float = 0.75
    density: float = 0.2
    input_scale: float = 0.2
    bias_scale: float = 0.2
    feedback_scale: float = 0.0  # above zero, the last output drives the reservoirs too
    leak: float = 1.0  # one gives tanh neurons, less gives leaky ones
    ridge: float = 1e-4
    forgetting: float = 1.0  # the weight that the past keeps at each step
    washout: int = 50  # first steps not learned; never more than a tenth of the data
    standardize: bool = True  # centre and scale each column, so that the units of the data do not matter
    seed: int = 0

    _linear: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("rules", "units"):
            if getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 1")
        for name in ("density", "leak", "forgetting"):
            if not 0 < getattr(self, name) <= 1:
                raise InputError(f"{name} must be above 0 and at most 1")
        for name in ("radius", "input_scale", "bias_scale", "feedback_scale", "ridge", "washout", "seed"):
            if not 0 <= getattr(self, name) < np.inf:
                raise InputError(f"{name} must be finite and not negative")
        self.inputs = 0  # until the first data
        self._weights: Array | None = None  # solved when needed
        self._early: Array | None = None  # the rows [u, y] of an online model that is still settling

    def fit(self, U: ArrayLike, Y: ArrayLike) -> Self:
        """Forget everything and learn this sequence in one batch: equation (8)."""
        u, y = _paired(U, Y)
        if np.isnan(y).any(axis=1).all():
            raise InputError("there is no row with a target to fit")
        self._fit(u, y)
        self._flat, self._early = np.ndim(Y) == 1, None
        return self

    def learn(self, U: ArrayLike, Y: ArrayLike) -> Self:
        """Learn the next steps online. How the stream is cut into calls does not matter."""
        u, y = _paired(U, Y)
        if not self.inputs:
            self._start(np.zeros((1, u.shape[1])), np.zeros((1, y.shape[1])))
            self._flat, self._early = np.ndim(Y) == 1, np.empty((0, u.shape[1] + y.shape[1]))
        self._check_width("inputs", u, self.inputs)
        self._check_width("targets", y, len(self.last))
        for t in range(len(u)):
            self._learn_step(u[t : t + 1], y[t : t + 1])
        return self

    def predict(self, U: ArrayLike) -> Array:
        """The outputs for the next steps. The model stays put, so `learn` can follow with the same U."""
        return self._outputs(U, advance=False)

    def run(self, U: ArrayLike) -> Array:
        """As `predict`, but the reservoirs move on past these steps."""
        return self._outputs(U, advance=True)

    def rewind(self) -> Self:
        """Put the reservoirs at rest, for a sequence that does not continue the last one."""
        self._check_fitted()
        self.x[:], self.last[:] = 0, 0
        return self

    @property
    def weights(self) -> Array:
        """The readout (features, outputs), in standardised units."""
        self._check_fitted()
        if self._weights is None:
            self._weights = self.readout.solve()
        return self._weights

    def _start(self, u: Array, y: Array) -> None:
        self.inputs, outputs = u.shape[1], y.shape[1]
        units = 0 if self._linear else self.units
        scales = np.repeat(
            [self.input_scale, self.bias_scale, self.feedback_scale], [self.inputs, 1, outputs]
        )
        rng = np.random.default_rng(self.seed)
        self.w_in, self.w = rule_weights(self.rules, units, scales, self.radius, self.density, rng)
        self.x, self.last = np.zeros(self.rules * units), np.zeros(outputs)
        self.shift, self.scale = np.zeros(self.inputs + outputs), np.ones(self.inputs + outputs)
        if self.standardize:
            columns = np.ma.masked_invalid(np.hstack([u, y]))
            varies = np.ma.filled(np.ma.ptp(columns, axis=0) > 0, False)
            self.shift = columns.mean(axis=0).filled(0.0)
            self.scale = np.where(varies, columns.std(axis=0).filled(1.0), 1.0)
        self.premises = FuzzyRules(self.rules, self.inputs)
        self.readout = RLS(self.rules * (1 + (units or self.inputs)), outputs, self.ridge, self.forgetting)
        self._weights = None

    def _fit(self, u: Array, y: Array) -> None:
        self._start(u, y)
        u, y = self._standard(u, y)
        self.premises.fit(u)
        known = ~np.isnan(y).any(axis=1)
        features = self._drive(u, y, self.x, self.last, np.zeros_like(self.readout.moment))[0]
        washout = 0 if self._linear else min(self.washout, int(known.sum()) // 10)
        self.readout.add(features[known][washout:], y[known][washout:])

    def _learn_step(self, u: Array, y: Array) -> None:
        if self._early is not None:
            rows = np.vstack([self._early, np.hstack([u, y])])
            self._early = rows if len(rows) < _SETTLING_ROWS else None
            if len(rows).bit_count() == 1:
                self._fit(rows[:, : self.inputs], rows[:, self.inputs :])
                return
        u, y = self._standard(u, y)
        known = not np.isnan(y).any()
        features = self._drive(u, y, self.x, self.last, self.readout.moment if known else self.weights)[0]
        self.premises.forget(self.forgetting)
        self.premises.add(u)
        if known:
            self.readout.add(features, y)
            self._weights = None

    def _outputs(self, U: ArrayLike, advance: bool) -> Array:
        weights = self.weights
        u = _columns("inputs", U)
        self._check_width("inputs", u, self.inputs)
        x, last = (self.x, self.last) if advance else (self.x.copy(), self.last.copy())
        unknown = np.full((len(u), len(last)), np.nan)
        if advance and self._early is not None:
            self._early = np.vstack([self._early, np.hstack([u, unknown])])[-_SETTLING_ROWS + 1 :]
        outputs = self._drive(*self._standard(u, unknown), x, last, weights)[1]
        outputs = outputs * self.scale[self.inputs :] + self.shift[self.inputs :]
        return outputs[:, 0] if self._flat else outputs

    def _standard(self, u: Array, y: Array) -> tuple[Array, Array]:
        n = self.inputs
        return (u - self.shift[:n]) / self.scale[:n], (y - self.shift[n:]) / self.scale[n:]

    def _drive(self, u: Array, y: Array, x: Array, last: Array, weights: Array) -> tuple[Array, Array]:
        u, y = np.ascontiguousarray(u), np.ascontiguousarray(y)
        features, outputs = drive(
            u, y, x, last, self.premises.centres, self.w_in, self.w, float(self.leak), weights
        )
        return features, outputs

    def _check_fitted(self) -> None:
        if not self.inputs:
            raise InputError("the model has seen no data: call fit or learn first")

    @staticmethod
    def _check_width(name: str, rows: Array, width: int) -> None:
        if rows.shape[1] != width:
            raise InputError(f"{name} must have the shape (steps, {width}), not {rows.shape}")

    def state(self) -> State:
        state: State = {"settings": asdict(self), "inputs": self.inputs}
        if self.inputs:
            state |= {name: getattr(self, name) for name in _ARRAYS}
            state |= {"premises": self.premises.state(), "readout": self.readout.state()}
            state |= {"flat": self._flat, "early": self._early}
        return state

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(**state["settings"])
        model.inputs = state["inputs"]
        if model.inputs:
            for name in _ARRAYS:
                setattr(model, name, state[name])
            model.premises = FuzzyRules.from_state(state["premises"])
            model.readout = RLS.from_state(state["readout"])
            model._flat, model._early = state["flat"], state["early"]
        return model


@dataclass(eq=False, kw_only=True)
class ESN(FESN):
    """The echo state network (Jaeger, 2001): a FESN with one rule."""

    rules: int = 1
    units: int = 100


class TS(FESN):
    """The Takagi-Sugeno model: a FESN with Wⁱⁿ = I, W = 0 and no activation, so that each rule is linear
    in the inputs. The reservoirs' settings have no effect."""

    _linear = True


def _columns(name: str, values: ArrayLike, missing: bool = False) -> Array:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise InputError(f"{name} must have the shape (steps,) or (steps, columns), not {array.shape}")
    if (np.isinf(array) if missing else ~np.isfinite(array)).any():
        raise InputError(f"{name} must be finite")
    return array[:, None] if array.ndim == 1 else array


def _paired(U: ArrayLike, Y: ArrayLike) -> tuple[Array, Array]:
    u, y = _columns("inputs", U), _columns("targets", Y, missing=True)
    if len(u) != len(y):
        raise InputError(f"there are {len(u)} steps of inputs and {len(y)} of targets; one step is [u], [y]")
    return u, y


@routine
def drive(
    U: Array,
    Y: Array,
    x: Array,
    last: Array,
    centres: Array,
    w_in: Array,
    w: Array,
    leak: float,
    weights: Array,
) -> tuple[Array, Array]:
    """The features and outputs of each step, moving the state `x` and the output `last` on in place.

    The output is Y where that is known (teacher forcing), and the readout's where it is NaN.
    """
    steps, inputs = U.shape
    features, outputs = np.empty((steps, len(weights))), Y.copy()
    beta, leaks, scratch = np.empty(len(centres)), np.full(len(x), leak), np.empty(len(x))
    signal = np.ones(len(w_in))  # the inputs, a bias, and the last output
    copies = np.empty((len(centres), inputs))  # without reservoirs, each rule's state is the input: TS
    for t in range(steps):
        signal[:inputs], signal[inputs + 1 :] = U[t], last
        memberships(signal, centres, beta)
        reservoir_step(x, signal, w_in, w, leaks, scratch)
        copies[:] = U[t]
        rule_features(beta, x if len(x) else copies.ravel(), features[t])
        for m in range(len(last)):
            if np.isnan(outputs[t, m]):
                outputs[t, m] = (features[t] * weights[:, m]).sum()
        last[:] = outputs[t]
    return features, outputs
