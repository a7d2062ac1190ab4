"""How far the first estimates are off, learned from each audited forecast when its hours have passed.

That is one lesson a cell in a horizon. Lessons are counted, and join what is known once a day, so their
order and batching do not matter. They need no capacity: a cell that is given one is calibrated at once.
Cells and groups are learned apart, since a sum has milder surprises.
"""

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.state.archive import State
from streamfesn.state.fingerprint import fingerprint
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.history import History, kept_value
from streamfesn.traffic.models.presets import model_fingerprint
from streamfesn.traffic.outlook import estimates
from streamfesn.traffic.outlook.estimates import chart, find_hazards, longest_run, root, total_of
from streamfesn.traffic.outlook.past_days import DAYS, peak_of, recall, room_for_past
from streamfesn.traffic.scores import Audits
from streamfesn.traffic.settings import ForecastSettings

PEAK, TOTAL = range(2)
LEAST_KNOWN = 2 / 3  # of a horizon's hours, for it to be judged: a cell that sleeps at night still is

_BINS, _SPAN = 96, 4.0  # of asinh(2 miss): fine near zero, and out to 13 reaches
_EDGES = np.sinh(np.linspace(-_SPAN, _SPAN, _BINS + 1)) / 2
_WILD = 2.5  # reaches; a miss beyond is an incident, and adds no more to the mean
_ALLOWED = 0.05 * 2.0 ** np.arange(-5, 5)  # sums of hazards, at which quiet windows are tried
_SHARES = np.array([0.2, 0.3, 0.45, 0.7, 1.0])  # of the peak, as their limits: each has a record of its own
_TRIED = len(_SHARES), len(_ALLOWED)

# A cold start: round figures from ten public sets. The share of misses under each, of the peak and the total.
_PRIOR_SHARES = [0.0, 0.002, 0.01, 0.05, 0.12, 0.26, 0.5, 0.74, 0.875, 0.95, 0.976, 0.99, 0.998, 1.0]
_PRIOR_MISSES = (
    [-4, -2.2, -1.4, -0.8, -0.53, -0.29, 0, 0.32, 0.62, 1.05, 1.5, 2.1, 4, 7],
    [-4, -2.5, -1.6, -0.9, -0.62, -0.33, 0, 0.36, 0.7, 1.1, 1.5, 2.1, 3.5, 7],
)
_PRIOR_BELOW = np.array([np.interp(_EDGES, misses, _PRIOR_SHARES) for misses in _PRIOR_MISSES])
_PRIOR_FAILING = _ALLOWED / (1 + 1.3 * _ALLOWED) * np.array([[0.9], [0.85], [0.8], [0.72], [0.65]])
_PRIOR_LESSONS = np.array([[200], [60]])  # what they are worth: networks differ less in their peaks' misses
_PRIOR_WINDOWS = 200
_A_DAY = 50  # lessons that one day is worth at most: its cells share their weather and their holidays
_ENOUGH = 150  # lessons a day: a fleet with twice as many takes them from its cells in turn
_MEMORY = 1500  # lessons: a month of a large fleet

_LESSONS = np.dtype([("misses", "f8", (2, _BINS)), ("offered", "f8", _TRIED), ("failed", "f8", _TRIED)])
_KNOWN, _DUE, _LATER = range(3)  # lessons that are in force; that join them at the next review; and after it
_SOLVED = np.dtype(
    [
        ("since", "i8"),  # it serves origins from this hour on
        ("peak_below", "f8", _BINS + 1),  # the share of the peak's misses under each edge
        ("quantiles", "f8", (2, 3)),  # the lower, median and upper miss of the peak and of the total
        ("moments", "f8", 2),  # the mean of the total's miss, and of its square
        ("failing", "f8", _TRIED),  # the share of quiet windows
    ]
)


class Calibration:
    def __init__(self, settings: ForecastSettings) -> None:
        self._settings = settings
        self._widen = estimates.widening(settings.level)
        self._lessons = np.zeros((3, 2), _LESSONS)  # of cells, and of groups
        self._turns = np.ones((3, 2), np.int64)  # one audit in so many gives a lesson; likewise
        self.solved = np.zeros((2, 2), _SOLVED)  # the one before and the newest; likewise
        self.solved[:] = self._solve(self._lessons[_KNOWN, 0])
        self._work = np.zeros((5, settings.horizon)), *room_for_past(settings.horizon)

    def learn(self, history: History, audits: Audits, review_at: int) -> None:
        """Count the lessons of `audits`. The next review is due at the hour `review_at`."""
        scale = float(self._settings.minimum), self._widen
        _learn(*audits, *history.arrays[:3], *scale, review_at, self._turns, self._lessons, *self._work)

    def review(self, hour: int) -> None:
        """Cells that have brought the watermark's `hour` keep their outlooks, so this serves later ones."""
        self.solved[0] = self.solved[1]
        counts = self._lessons[_DUE]["misses"][:, PEAK].sum(axis=1)
        for kind, (known, due, _) in enumerate(self._lessons.T):
            if count := counts[kind]:
                weight = 1 / (1 + count / _A_DAY)
                for name in _LESSONS.names or ():
                    known[name] = known[name] * np.exp(-weight * count / _MEMORY) + weight * due[name]
                self.solved[1, kind] = self._solve(known)
        self.solved["since"][1] = hour + 1
        self._lessons[_DUE], self._lessons[_LATER] = self._lessons[_LATER], 0
        self._turns[_DUE:] = self._turns[_LATER], np.maximum(counts * self._turns[_DUE] // _ENOUGH, 1)

    def _solve(self, lessons: Record) -> Array:
        solved, level = np.zeros((), _SOLVED), self._settings.level
        below = _PRIOR_LESSONS * _PRIOR_BELOW + np.pad(lessons["misses"].cumsum(axis=1), ((0, 0), (1, 0)))
        below /= below[:, -1:]
        solved["peak_below"] = below[PEAK]
        solved["quantiles"] = [np.interp([0.5 - level / 2, 0.5, 0.5 + level / 2], b, _EDGES) for b in below]
        misses = np.clip((_EDGES[1:] + _EDGES[:-1]) / 2, -_WILD, _WILD)
        solved["moments"] = np.diff(below[TOTAL]) @ misses, np.diff(below[TOTAL]) @ misses**2
        failed = lessons["failed"] + _PRIOR_WINDOWS * _PRIOR_FAILING
        # Where most windows are certain, their record must not excuse the few that are not.
        failing = np.maximum(failed / (lessons["offered"] + _PRIOR_WINDOWS), _PRIOR_FAILING / 2)
        solved["failing"] = np.maximum.accumulate(failing, axis=1)
        return solved

    def _fingerprint(self) -> str:
        settings, code = self._settings, fingerprint("traffic/outlook")
        return f"{code} {settings.horizon} {settings.level} {model_fingerprint(settings)}"

    def state(self) -> State:
        learned = {"lessons": self._lessons, "turns": self._turns, "solved": self.solved}
        return {"fingerprint": self._fingerprint()} | learned

    def restore(self, state: State) -> None:
        """What other code, or another model, has taught is dropped."""
        if state["fingerprint"] == self._fingerprint():
            self._lessons, self._turns, self.solved = state["lessons"], state["turns"], state["solved"]


@step
def _place(miss: float) -> float:
    """Among the edges. It is used as an index, so NaN too has one."""
    place = (np.arcsinh(2 * miss) / _SPAN + 1) * _BINS / 2
    return float(min(place, _BINS - 1e-9)) if place > 0 else 0.0


@step
def chance_above(solved: Record, miss: float) -> float:
    """That the peak's miss is greater."""
    edge = int(_place(miss))
    part = min(max((miss - _EDGES[edge]) / (_EDGES[edge + 1] - _EDGES[edge]), 0.0), 1.0)
    return float(1 - (1 - part) * solved.peak_below[edge] - part * solved.peak_below[edge + 1])


@step
def allowed_hazard(solved: Record, probability: float, share: float) -> float:
    """The sum of hazards at which windows under this `share` of the peak hold with this `probability`."""
    k = 0
    while k < len(_SHARES) - 2 and share > _SHARES[k + 1]:
        k += 1
    part = min(max((share - _SHARES[k]) / (_SHARES[k + 1] - _SHARES[k]), 0.0), 1.0)
    below, above = _allowed(solved.failing[k], probability), _allowed(solved.failing[k + 1], probability)
    return float(below + part * (above - below))


@step
def _allowed(failing: Array, probability: float) -> float:
    allowed = failed = 0.0
    for k in range(len(_ALLOWED)):
        if failing[k] > 1 - probability:
            part = (1 - probability - failed) / (failing[k] - failed)
            return float(allowed + part * (_ALLOWED[k] - allowed))
        allowed, failed = _ALLOWED[k], failing[k]
    return allowed


@kernel
def _learn(
    ended: Array,
    forecasts: Array,
    rings: Array,
    origins: Array,
    books: Array,
    minimum: float,
    widen: float,
    review_at: int,
    turns: Array,
    all_lessons: Array,
    work: Array,
    past: Array,
    days: Array,
) -> None:
    came, hazards = work[3], work[4]
    for i in range(len(ended)):
        audit, hours, highest, total = ended[i], 0, 0.0, 0.0
        row, book = audit.row, books[audit.row]
        when, kind = _DUE if audit.hour < review_at else _LATER, min(book.group, 1)
        if (book.key + audit.origin // DAY) % turns[when, kind]:
            continue
        recall(rings[row], origins[row] // 3600, audit.origin, minimum, past)
        for h in range(forecasts.shape[2]):
            value = kept_value(rings[row], origins[row] // 3600, audit.origin + 1 + h)
            if not np.isnan(value):
                chart(forecasts[i], h, minimum, widen, work, hours)
                for day in range(DAYS):
                    past[hours, day] = past[h, day]
                came[hours] = root(value, minimum)
                highest, total, hours = max(highest, came[hours]), total + came[hours] ** 2, hours + 1
        if hours < LEAST_KNOWN * forecasts.shape[2] or not total > 0:  # a dead cell says nothing of live ones
            continue
        lessons = all_lessons[when, kind]
        centre, reach = total_of(work, hours)
        lessons.misses[TOTAL, int(_place((np.sqrt(total) - centre) / reach))] += 1
        centre, reach = peak_of(work, hours, past, days)
        lessons.misses[PEAK, int(_place((highest - centre) / reach))] += 1
        for k in range(len(_SHARES)):
            limit = centre * np.sqrt(_SHARES[k])
            find_hazards(work, hours, limit, hazards)
            _try_windows(hazards, came, hours, limit, lessons.offered[k], lessons.failed[k])


@step
def _try_windows(
    hazards: Array, came: Array, hours: int, limit: float, offered: Array, failed: Array
) -> None:
    for k in range(len(_ALLOWED) - 1, -1, -1):
        start, end = longest_run(hazards, hours, _ALLOWED[k])
        if not end:
            break
        broken = False
        for h in range(start, end):
            broken |= came[h] > limit
        offered[k] += 1
        failed[k] += broken
