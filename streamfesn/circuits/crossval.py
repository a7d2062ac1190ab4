"""Repeated, stratified cross-validation of the whole diagnosis, capture checks included."""

from collections.abc import Callable, Sequence
from typing import get_args

import numpy as np
from msgspec import Struct

from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser, VerdictName
from streamfesn.circuits.model.features import Indices
from streamfesn.circuits.scores import mean_or_none
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.errors import InputError


class CrossValidation(Struct):
    """Shares are of all responses over all repeats. A response that got no label counts as an error."""

    responses: int
    folds: int
    repeats: int
    error: float
    errors: list[float]  # one a repeat
    look_alikes: list[tuple[str, str]]  # found from all the responses
    merged_error: float  # with a look-alike's label taken as right
    classes: list[str]
    confusion: list[list[int]]  # [truth][label], in the order of `classes`
    verdicts: dict[str, int]
    good: str
    escape_rate: float | None  # faulty boards passed as good; None unless there are good and faulty ones
    false_reject_rate: float | None
    mean_confidence: float | None  # of the known verdicts, which should match...
    known_accuracy: float | None  # ...how often they are right


def stratified_folds(y: Indices, folds: int, rng: np.random.Generator) -> Indices:
    """Each row's fold, with every class spread evenly over the folds."""
    fold = np.empty(len(y), np.intp)
    fold[np.lexsort((rng.random(len(y)), y))] = np.arange(len(y)) % folds
    return fold


def cross_validate(
    captures: Sequence[Capture],
    labels: Sequence[str],
    settings: CircuitSettings,
    folds: int = 2,
    repeats: int = 10,
    seed: int = 0,
    on_fold: Callable[[], None] = lambda: None,
) -> CrossValidation:
    classes = sorted(set(labels))
    if not 2 <= folds <= len(labels) or repeats < 1:
        raise InputError(f"{len(labels)} responses cannot make {repeats} repeats of {folds} folds")
    index: dict[str | None, int] = {label: c for c, label in enumerate(classes)}
    y, rng = np.array([index[label] for label in labels]), np.random.default_rng(seed)

    def trained(rows: Indices) -> Diagnoser:
        diagnoser = Diagnoser(settings)
        diagnoser.train({str(i): (captures[i], labels[i]) for i in rows.tolist()})
        return diagnoser

    look_alikes = trained(np.arange(len(y))).classifier.look_alikes()
    given = np.empty((repeats, len(y)), np.intp)  # -1 for no label
    confidence, verdicts = np.empty(given.shape), np.empty(given.shape, object)
    for repeat in range(repeats):
        fold = stratified_folds(y, folds, rng)
        for held_out in range(folds):
            diagnoser = trained(np.flatnonzero(fold != held_out))
            for i in np.flatnonzero(fold == held_out).tolist():
                diagnosis = diagnoser.examine(captures[i])
                given[repeat, i] = index.get(diagnosis.judgement.label, -1)
                confidence[repeat, i], verdicts[repeat, i] = diagnosis.confidence, diagnosis.verdict
            on_fold()

    truth = np.broadcast_to(y, given.shape)
    confusion = np.zeros((len(classes), len(classes) + 1), int)
    np.add.at(confusion, (truth, given), 1)
    wrong, known = given != truth, verdicts == "known"
    excused = sum(confusion[index[a], index[b]] + confusion[index[b], index[a]] for a, b in look_alikes)
    good = index.get(settings.good, -2)
    passed = known & (given == good)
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
        verdicts={name: int((verdicts == name).sum()) for name in get_args(VerdictName)},
        good=settings.good,
        escape_rate=mean_or_none(passed[truth != good].tolist()) if settings.good in index else None,
        false_reject_rate=mean_or_none((~passed[truth == good]).tolist()),
        mean_confidence=mean_or_none(confidence[known].tolist()),
        known_accuracy=mean_or_none((~wrong[known]).tolist()),
    )
