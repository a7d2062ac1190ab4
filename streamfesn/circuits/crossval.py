"""Repeated, stratified cross-validation of the whole diagnosis, capture checks included."""

from collections.abc import Callable, Mapping, Sequence
from typing import get_args

import numpy as np
from msgspec import Struct

from streamfesn.circuits.diagnoser import Diagnoser, Diagnosis, Labelled, VerdictName
from streamfesn.circuits.model.features import Indices
from streamfesn.circuits.scores import mean_or_none
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.errors import InputError

_OFTEN = 0.2  # of a fault's responses: passed or misnamed this often, a repair desk cannot rely on it


class CrossValidation(Struct):
    """Shares are of all responses over all repeats. A response that got no label counts as an error."""

    responses: int
    folds: int
    repeats: int
    error: float
    errors: list[float]  # one a repeat
    look_alikes: list[tuple[str, str]]  # found from all the responses
    merged_error: float  # with a look-alike fault's label taken as right; a good board's never is
    classes: list[str]
    confusion: list[list[int]]  # [truth][label], in the order of `classes`
    tests: list[int]  # of each class...
    escapes: list[int]  # ...and those of a fault that passed
    verdicts: dict[str, int]
    good: str
    escape_rate: float | None  # faulty boards passed as good; None unless there are good and faulty ones
    false_reject_rate: float | None
    mean_confidence: float | None  # of the known verdicts, which should match...
    known_accuracy: float | None  # ...how often they are right
    # Parts, or faults that name none.
    unseen: list[str]  # that the probes do not show, since they often pass or take the good boards' place
    inseparable: list[tuple[str, str]]  # that are often taken for each other
    right_part: float | None  # of the faults with a size, the share with their part among the candidates
    size_error: float | None  # the median, relative, where the right part was named


def stratified_folds(y: Indices, folds: int, rng: np.random.Generator) -> Indices:
    """Each row's fold, with every class spread evenly over the folds."""
    fold = np.empty(len(y), np.intp)
    fold[np.lexsort((rng.random(len(y)), y))] = np.arange(len(y)) % folds
    return fold


def cross_validate(
    examples: Sequence[Labelled],
    settings: CircuitSettings,
    folds: int = 2,
    repeats: int = 10,
    seed: int = 0,
    on_progress: Callable[[float], None] = lambda share: None,
) -> CrossValidation:
    labels = [example.label for example in examples]
    classes = sorted(set(labels))
    if not 2 <= folds <= len(labels) or repeats < 1:
        raise InputError(f"{len(labels)} responses cannot make {repeats} repeats of {folds} folds")
    index: dict[str | None, int] = {label: c for c, label in enumerate(classes)}
    y, rng = np.array([index[label] for label in labels]), np.random.default_rng(seed)

    look_alikes = Diagnoser.trained_on(examples, settings).classifier.look_alikes()
    parts = {label: label for label in classes} | {e.label: e.part for e in examples if e.part}
    given = np.empty((repeats, len(y)), np.intp)  # the nearest class; -1 for none
    confidence, verdicts = np.empty(given.shape), np.empty(given.shape, object)
    sized: list[tuple[bool, float | None]] = []
    for repeat in range(repeats):
        fold = stratified_folds(y, folds, rng)
        for held_out in range(folds):
            diagnoser = Diagnoser.trained_on(
                [examples[i] for i in np.flatnonzero(fold != held_out).tolist()], settings
            )
            tested = np.flatnonzero(fold == held_out).tolist()
            for i, diagnosis in zip(
                tested, diagnoser.examine_many([examples[i].capture for i in tested]), strict=True
            ):
                given[repeat, i] = index.get(diagnosis.nearest, -1)
                confidence[repeat, i], verdicts[repeat, i] = diagnosis.confidence, diagnosis.verdict
                if examples[i].part and examples[i].size:
                    sized.append(part_found(examples[i], diagnosis, parts))
            on_progress((repeat * folds + held_out + 1) / (repeats * folds))

    truth = np.broadcast_to(y, given.shape)
    confusion = np.zeros((len(classes), len(classes) + 1), int)
    np.add.at(confusion, (truth, given), 1)
    wrong, known = given != truth, verdicts == "known"
    faults = [(index[a], index[b]) for a, b in look_alikes if settings.good not in (a, b)]
    excused = sum(confusion[a, b] + confusion[b, a] for a, b in faults)
    good = index.get(settings.good, -2)
    passed = known & (given == good)
    shares = confusion[:, :-1] / confusion.sum(axis=1, keepdims=True)
    confused = {(classes[a], classes[b]) for a, b in np.argwhere(shares >= _OFTEN)} | set(look_alikes)
    pairs = {(min(parts[a], parts[b]), max(parts[a], parts[b])) for a, b in confused if parts[a] != parts[b]}
    size_errors = [error for _, error in sized if error is not None]
    return CrossValidation(
        responses=len(y),
        folds=folds,
        repeats=repeats,
        error=float(wrong.mean()),
        errors=wrong.mean(axis=1).tolist(),
        look_alikes=look_alikes,
        merged_error=float((wrong.sum() - excused) / wrong.size),
        classes=classes,
        confusion=confusion[:, :-1].tolist(),
        tests=confusion.sum(axis=1).tolist(),
        escapes=np.bincount(truth[passed & (truth != good)], minlength=len(classes)).tolist(),
        verdicts={name: int((verdicts == name).sum()) for name in get_args(VerdictName)},
        good=settings.good,
        escape_rate=mean_or_none(passed[truth != good].tolist()) if settings.good in index else None,
        false_reject_rate=mean_or_none((~passed[truth == good]).tolist()),
        mean_confidence=mean_or_none(confidence[known].tolist()),
        known_accuracy=mean_or_none((~wrong[known]).tolist()),
        unseen=sorted(b if a == settings.good else a for a, b in pairs if settings.good in (a, b)),
        inseparable=sorted(pair for pair in pairs if settings.good not in pair),
        right_part=mean_or_none([found for found, _ in sized]),
        size_error=float(np.median(size_errors)) if size_errors else None,
    )


def part_found(truth: Labelled, diagnosis: Diagnosis, parts: Mapping[str, str]) -> tuple[bool, float | None]:
    """Whether the part is among a failed board's candidates, and the size's error if it was named first."""
    found = not diagnosis.passed and truth.part in map(parts.get, diagnosis.candidates)
    named = diagnosis.part == truth.part
    return found, abs(diagnosis.size / truth.size - 1) if named and diagnosis.size and truth.size else None
