"""Everything that is learned from a circuit's examples, and how it scores a response."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.circuits.examples import Example, details_of, vectors_of
from streamfesn.circuits.model import readout
from streamfesn.circuits.model.envelopes import Envelopes
from streamfesn.circuits.model.features import Floats, Layout, Projection
from streamfesn.circuits.model.residuals import ResidualCheck
from streamfesn.circuits.model.sizes import Sizer
from streamfesn.circuits.model.temporal import TemporalFeatures, TemporalReadout
from streamfesn.circuits.model.transfer import Transfer
from streamfesn.reservoir.rls import RLS
from streamfesn.reservoir.temporal import Singles

_RIVAL = 0.1  # any class this probable is a candidate too
_RIVAL_PART, _MOST_PARTS = 0.02, 3  # the same among faults with a size: a repair desk will try three parts


class Clustered(NamedTuple):
    """The clustered reservoir, whose settled state is tanh(input · drive + bias), and its readout."""

    on_samples: bool  # its input is the vector, as in the paper, and not the principal coordinates
    drive: Floats  # (inputs, units)
    bias: Floats
    rls: RLS
    weights: Floats  # (units, classes)

    def states(self, rows: Floats, coordinates: Floats) -> Floats:
        states: Floats = (rows if self.on_samples else coordinates).dot(self.drive)
        states += self.bias
        return np.tanh(states, out=states)


class Temporal(NamedTuple):
    detailed: (
        bool  # it runs at the full rate; otherwise too few examples have their detail, and it runs on bins
    )
    features: TemporalFeatures
    readout: TemporalReadout | None  # None unless it made the leave-one-out results better
    # Responses without a trigger have no one shape, so their envelopes are drawn around these features too.
    projection: Projection | None
    envelopes: Envelopes | None


class ClassScores(NamedTuple):
    probabilities: Floats  # (rows, classes)
    novelty: Floats  # (rows, classes): the squared distance over its limit
    coordinates: Floats


class CircuitFit(NamedTuple):
    classes: list[str]
    good: int | None  # into `classes`
    layout: Layout
    triggered: bool
    noisiest: float  # the variance of the noise on the noisier examples, after the projection's gain
    transfer: Transfer
    projection: Projection
    envelopes: Envelopes
    clustered: Clustered
    temporal: Temporal | None
    residuals: ResidualCheck | None  # of what the components leave of a good board's vector...
    details: ResidualCheck | None  # ...and of what the bins leave of its samples
    blend: Floats
    priors: Floats | None  # by class, added to the logarithm of its probability
    look_alike: NDArray[np.bool_]  # (classes, classes)
    sharing: Floats
    sizers: list[Sizer | None]

    def templates(self) -> Floats:
        """Each class's mean vector, (classes, length)."""
        centre, gain, basis = self.projection
        return centre + self.envelopes.means @ basis.T / gain

    def score(self, rows: Floats, details: Singles | None) -> ClassScores:
        coordinates, left_out = self.projection(rows)
        likelihoods, novelty = self.envelopes.measure(coordinates, left_out)
        novelty /= self.envelopes.limits
        blend = self.blend.tolist()
        if blend[0]:
            outputs = self.clustered.states(rows, coordinates).dot(self.clustered.weights)
            outputs *= blend[0]
        else:
            outputs = np.zeros(novelty.shape)
        if temporal := self.temporal:
            features = temporal.features(self.layout.full_rate(rows, details if temporal.detailed else None))
            if temporal.readout:
                outputs += blend[2] * temporal.readout(features)
            if temporal.projection and temporal.envelopes:
                squared = temporal.envelopes.measure(*temporal.projection(features))[1]
                np.maximum(novelty, squared / temporal.envelopes.limits, out=novelty)
        if self.priors is not None:
            outputs += self.priors
        chances = readout.probabilities(outputs, readout.evidence_from(likelihoods), blend[1])
        return ClassScores(chances.dot(self.sharing), novelty, coordinates)

    def candidates(self, best: int, chances: list[float]) -> list[str]:
        """The likeliest class, and those that it cannot be told from."""
        sized = self.sizers[best] is not None
        alike, least = self.look_alike[best].tolist(), _RIVAL_PART if sized else _RIVAL
        rivals = [c for c, chance in enumerate(chances) if alike[c] or chance >= least]
        rivals.sort(key=chances.__getitem__, reverse=True)
        return [self.classes[c] for c in (rivals[:_MOST_PARTS] if sized else rivals)]

    def residual_distances(self, rows: Floats, coordinates: Floats, details: Singles | None) -> Floats:
        """(rows, 2): see `ResidualCheck`."""
        if self.residuals is None:
            return np.zeros((len(rows), 2))
        distances = self.residuals(self.layout.split(self.projection.residuals(rows, coordinates)))
        return (
            distances
            if self.details is None or details is None
            else np.maximum(distances, self.details(details))
        )

    def update(self, c: int, examples: Sequence[Example], new: int) -> None:
        """Redraw the envelope of a class around its examples, and teach the readouts the newest of them."""
        rows = self.transfer(examples, vectors_of(examples), self.layout)
        coordinates, left_out = self.projection(rows)
        self.envelopes.fit_class(c, coordinates, left_out, c == self.good)
        examples, rows = examples[-new:], rows[-new:]
        wanted = readout.targets(np.full(len(rows), c), len(self.classes))
        self.clustered.rls.add(self.clustered.states(rows, coordinates[-new:]), wanted)
        self.clustered.weights[:] = self.clustered.rls.solve()
        if (temporal := self.temporal) and temporal.readout:
            usable = [i for i, e in enumerate(examples) if e.detail is not None or not temporal.detailed]
            if usable:
                details = details_of([examples[i] for i in usable]) if temporal.detailed else None
                features = temporal.features(self.layout.full_rate(rows[usable], details))
                temporal.readout.learn(features, wanted[usable])
