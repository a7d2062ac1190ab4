"""Learning a `CircuitFit` afresh from the examples, in about a second at most."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.circuits.examples import Example, Examples, details_of, vectors_of
from streamfesn.circuits.model import features, readout
from streamfesn.circuits.model.envelopes import fit_envelopes
from streamfesn.circuits.model.features import SHORTEST_WAVEFORM, Floats, Indices, Layout, Projection
from streamfesn.circuits.model.fit import CircuitFit, Clustered, Temporal
from streamfesn.circuits.model.residuals import ResidualCheck
from streamfesn.circuits.model.sizes import Sizer
from streamfesn.circuits.model.temporal import TemporalFeatures, TemporalReadout
from streamfesn.circuits.model.transfer import SHORTEST_RUN, Transfer
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.reservoir.rls import RLS

FEWEST = 3  # examples before a class has a spread, and so before a response can be known to be of it
FEWEST_GOOD = 8  # the good class needs more: an envelope from fewer lets faults in

# What one refit takes on. Past a bound it uses each class's newest examples.
_MOST_NUMBERS = 6_000_000  # examples × the length of a vector
_MOST_SCORES = 400_000  # examples × classes
_MOST_SAMPLES = 4_000_000  # through the temporal reservoir, at about 20 ns each...
_MOST_TEMPORAL = 3000  # ...and examples in its readout
_MOST_RESIDUALS = 100  # good boards behind the residual check

_UNSEEN = (
    0.03  # of the good boards' differences: what tolerances add outside the components, with many examples...
)
_UNSEEN_OF_FEW = 2.0  # ...and this over their number
_LEAST_KEPT = 0.25  # of its residual is taken to remain, where the components all but follow one example
_DEVIATIONS = 16  # good boards that suffice to show how they differ
_GOOD_ODDS = 10.0  # against each fault, where faults have ranges: those begin among the good boards
_WHITE = 1.6  # a residual within this factor of the noise's energy holds nothing else
_GAIN_NATS, _GAIN_SHARE = 3.0, 0.05  # of the log loss: a score is used if it saves both
_NOISIER = 0.9  # the quantile of the examples' noise that a capture may always have


class _Set(NamedTuple):
    """The examples of a refit, sorted by class."""

    examples: list[Example]
    rows: Floats
    y: Indices
    layout: Layout

    def newest(self, most: int, detailed: bool) -> Indices:
        """At most so many rows, or as many as a class needs; if `detailed`, of those that have a detail."""
        usable = np.flatnonzero([not detailed or example.detail is not None for example in self.examples])
        counts = np.bincount(self.y[usable])
        from_end = np.cumsum(counts)[self.y[usable]] - np.arange(len(usable))
        chosen: Indices = usable[from_end <= _fair_share(counts, most)]
        return chosen


def refit(store: Examples, settings: CircuitSettings, layout: Layout, temporal: bool = True) -> CircuitFit:
    """`temporal=False` leaves the temporal reservoir out, to measure what it brings."""
    classes = sorted(store.by_class)
    good = classes.index(settings.good) if settings.good in classes else None
    is_good = np.arange(len(classes)) == good
    members, rows = _chosen(store, classes, layout)
    counts = np.array([len(chosen) for chosen in members])
    y = np.repeat(np.arange(len(classes)), counts)
    examples = [example for chosen in members for example in chosen.values()]
    spans = [slice(end - count, end) for count, end in zip(counts, np.cumsum(counts), strict=True)]
    means = features.class_means(rows, y)
    waveforms = features.are_waveforms(layout.split(rows))
    long_enough = rows.shape[1] // layout.probes >= SHORTEST_WAVEFORM
    triggered = not long_enough or features.are_triggered(rows, means, y, layout)

    projection = features.principal_components(rows, y, waveforms, layout)
    coordinates, left_out = projection(rows)
    transfer = Transfer([], [], [])
    if good is not None and waveforms and triggered:
        span = spans[good]
        transfer = Transfer.of(
            members[good], layout.split(rows[span]), coordinates[span], layout.split(means[~is_good])
        )
    if transfer.maps:
        projection = features.principal_components(transfer(examples, rows, layout), y, waveforms, layout)
        coordinates, left_out = projection(rows)
    data = _Set(examples, rows, y, layout)
    envelopes, likelihoods = fit_envelopes(coordinates, left_out, y, is_good, rows.shape[1])
    clustered, outputs = _clustered(data, coordinates, settings.preset, waveforms)

    testable = counts[y] >= FEWEST
    default = settings.preset != "paper"  # the paper decides by its readout alone
    scores = np.stack([outputs, default * readout.evidence_from(likelihoods)])
    blend = readout.calibrated_blend(scores[:, testable], y[testable]) * (1, default)
    chances, truth = readout.blended(scores[:, testable], blend), y[testable]
    in_time = None
    if temporal and default and long_enough:
        may_help = _may_hold_more(data, projection, left_out, chances, truth)
        if may_help or not triggered:
            in_time, used, outputs = _temporal(data, is_good, triggered)
            more = np.concatenate([scores[:, used], outputs[None]])[:, testable[used]]
            if may_help and (better := _better_blend(more, y[used[testable[used]]], blend)) is not None:
                blend, chances, truth = better, readout.blended(more, better), y[used[testable[used]]]
            else:
                in_time = None if triggered else in_time._replace(readout=None)
    alike = readout.look_alikes(chances, truth)

    sizers = [Sizer.of(examples[span], coordinates[span]) for span in spans]
    checked = good is not None and long_enough and counts[good] >= FEWEST_GOOD and temporal
    span = slice(None) if good is None else spans[good]
    return CircuitFit(
        classes=classes,
        good=good,
        layout=layout,
        triggered=triggered,
        noisiest=_noisiest(rows[span], projection) if waveforms else 0.0,
        transfer=transfer,
        projection=projection,
        envelopes=envelopes,
        clustered=clustered,
        temporal=in_time,
        residuals=_residual_check(data, span, projection, coordinates) if checked else None,
        details=_detail_check(examples[span], layout) if checked else None,
        blend=blend,
        priors=is_good * np.log(_GOOD_ODDS) if any(sizers) else None,
        look_alike=alike,
        sharing=readout.calibrated_sharing(chances, truth, alike),
        sizers=sizers,
    )


def _fair_share(counts: Indices, most: int) -> int:
    """The most examples that each class may give, for a total of `most`."""
    ascending = np.sort(counts)
    shares = (most - np.cumsum(ascending) + ascending) // np.arange(len(counts), 0, -1)
    return max(int(shares.max()), FEWEST_GOOD)


def most_of_a_class(store: Examples) -> int:
    length = len(store.get(next(iter(store.labels))).vector)
    counts = np.array([len(members) for members in store.by_class.values()])
    return _fair_share(counts, min(_MOST_NUMBERS // length, _MOST_SCORES // len(counts)))


def _chosen(store: Examples, classes: list[str], layout: Layout) -> tuple[list[dict[str, Example]], Floats]:
    """The examples to fit, by class and key, and all their vectors."""
    most, members, blocks = most_of_a_class(store), [], []
    for label in classes:
        stored = store.by_class[label]
        if len(stored) > most:
            pairs = list(stored.items())
            stored = dict([pair for pair in pairs[:-most] if pair[0] in store.pinned] + pairs[-most:])
        rows = vectors_of(list(stored.values()))
        if len(boards := features.one_a_board(rows, layout)) < len(rows):
            keys = list(stored)
            stored, rows = {keys[i]: stored[keys[i]] for i in boards}, rows[boards]
        members.append(stored)
        blocks.append(rows)
    return members, np.concatenate(blocks)


def _clustered(data: _Set, coordinates: Floats, preset: str, waveforms: bool) -> tuple[Clustered, Floats]:
    """Also returns the examples' left-out outputs."""
    classes = int(data.y[-1]) + 1
    if preset == "paper":
        inputs, origin = features.paper_inputs(data.rows, waveforms, data.layout)
    else:
        inputs = features.whitened_directions(coordinates, data.y)
        origin = np.zeros(inputs.shape[1])
    reservoir = readout.clustered_map(preset, classes, inputs.shape[1])
    drive, bias = inputs @ reservoir[:-1], reservoir[-1] - origin @ reservoir[:-1]
    rls = RLS(len(bias), classes, readout.RECIPES[preset].ridge)
    clustered = Clustered(preset == "paper", drive, bias, rls, np.zeros((len(bias), classes)))
    states, wanted = clustered.states(data.rows, coordinates), readout.targets(data.y, classes)
    rls.add(states, wanted)
    clustered.weights[:] = rls.solve()
    return clustered, readout.left_out_outputs(states, wanted, rls, clustered.weights)


def _may_hold_more(
    data: _Set, projection: Projection, left_out: Floats, chances: Floats, truth: Indices
) -> bool:
    """Whether there is a loss to save, and anything but the same white noise beside the components."""
    if readout.log_loss(chances, truth) < _GAIN_NATS:
        return False
    if data.layout.bin > 1:
        return True
    some = data.newest(0, detailed=False)
    residuals = projection.residuals(data.rows[some], projection(data.rows[some])[0])
    noise = features.noise_variance(residuals.astype(float)) * data.rows.shape[1]
    energies = np.bincount(data.y, left_out) / np.bincount(data.y) + 1e-100
    ratios = energies / (np.bincount(data.y[some], noise) / np.bincount(data.y[some]) + 1e-100)
    confused = energies[truth] / energies[chances.argmax(axis=1)]
    return bool(np.abs(np.log(np.append(ratios, confused))).max() > np.log(_WHITE))


def _temporal(data: _Set, is_good: NDArray[np.bool_], triggered: bool) -> tuple[Temporal, Indices, Floats]:
    """Also returns the rows that it learned, and their left-out outputs."""
    details = [example.detail for example in data.examples]
    with_detail = np.bincount(data.y, [detail is not None for detail in details])
    detailed = bool((with_detail >= np.minimum(np.bincount(data.y), FEWEST_GOOD)).all())
    length = data.rows.shape[1] * (data.layout.bin if detailed else 1)
    used = data.newest(min(_MOST_SAMPLES // length, _MOST_TEMPORAL), detailed)
    stored = details_of([data.examples[i] for i in used]) if detailed else None
    extractor, found = TemporalFeatures.of(data.layout.full_rate(data.rows[used], stored))
    y = data.y[used]
    scorer, outputs = TemporalReadout.of(found, y, len(is_good))
    projection = envelopes = None
    if not triggered:
        projection = features.principal_components(found.astype(float), y, False, Layout())
        envelopes, _ = fit_envelopes(*projection(found), y, is_good, found.shape[1])
    return Temporal(detailed, extractor, scorer, projection, envelopes), used, outputs


def _better_blend(scores: Floats, y: Indices, blend: Floats) -> Floats | None:
    """A blend with the temporal readout, if it is clearly better than `blend` of the other two scores.

    Those two stay in it only if they are clearly of use, since what merely fits the examples may mislead.
    """

    def loss(weights: Floats) -> float:
        return readout.log_loss(readout.blended(scores[: len(weights)], weights), y)

    def clearly_better(these: Floats, those: Floats) -> bool:
        return loss(those) - loss(these) > max(_GAIN_NATS, _GAIN_SHARE * loss(those))

    together = readout.calibrated_blend(scores, y)
    if not clearly_better(together, blend):
        return None
    only = np.array([0.0, 0.0, 1.0])
    alone = readout.calibrated_blend(scores * only[:, None, None], y) * only
    return together if clearly_better(together, alone) else alone


def _noisiest(rows: Floats, projection: Projection) -> float:
    """Of the noisier examples, or of the newest, which may come from another bench."""
    rows = rows[-_MOST_RESIDUALS:]
    variances = features.noise_variance((rows - rows.mean(axis=0)) * projection.gain)
    newest = np.sort(variances[-SHORTEST_RUN:])
    return float(max(np.sort(variances)[int(_NOISIER * len(rows))], newest[len(newest) // 2]))


def _residual_check(data: _Set, good: slice, projection: Projection, coordinates: Floats) -> ResidualCheck:
    """An example's residual is divided by 1 − its leverage, to be what it would be were it left out."""
    weights = 1 / (np.bincount(data.y)[data.y] * (data.y[-1] + 1))
    leverage = weights * (1 + coordinates**2 @ (1 / (weights @ coordinates**2 + 1e-100)))
    rows, coordinates, leverage = (
        each[good][-_MOST_RESIDUALS:] for each in (data.rows, coordinates, leverage)
    )
    residuals = projection.residuals(rows, coordinates)
    residuals /= np.maximum(1 - leverage, _LEAST_KEPT)[:, None]
    split = data.layout.split
    deviations = split((rows - rows.mean(axis=0))[-_DEVIATIONS:] * projection.gain)
    deviations -= deviations.mean(axis=2, keepdims=True)  # a level, as of a bias, has no more to it
    unseen = (_UNSEEN + _UNSEEN_OF_FEW / len(rows)) * deviations.astype(np.float32)
    return ResidualCheck.of(split(residuals), unseen, split(rows * projection.gain), bin=1)


def _detail_check(good: list[Example], layout: Layout) -> ResidualCheck | None:
    detailed = [example for example in good if example.detail is not None]
    if len(detailed) < FEWEST_GOOD:
        return None
    most = min(max(_MOST_SAMPLES // (len(good[0].vector) * layout.bin), FEWEST_GOOD), _MOST_RESIDUALS)
    details = details_of(detailed[-most:])
    return ResidualCheck.of(details, 0 * details[:1], layout.split(vectors_of(detailed[-1:])), layout.bin)
