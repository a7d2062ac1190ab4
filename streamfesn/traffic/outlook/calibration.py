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
from streamfesn.traffic.outlook.estimates import chart, find_hazards, longest_run, peak_of, root, total_of
from streamfesn.traffic.scores import Audits
from streamfesn.traffic.settings import ForecastSettings

PEAK, TOTAL = range(2)
LEAST_KNOWN = 2 / 3  # of a horizon's hours, for it to be judged: a cell that sleeps at night still is

_BINS, _SPAN = 96, 4.0  # of asinh(2 miss): fine near zero, and out to 13 reaches
_EDGES = np.sinh(np.linspace(-_SPAN, _SPAN, _BINS + 1)) / 2
_WILD = 2.5  # reaches; a miss beyond is an incident, and adds no more to the mean
_ALLOWED = 0.05 * 2.0 ** np.arange(-5, 5)  # sums of hazards, at which quiet windows are tried
_TRIED_SHARES = (0.3, 0.4, 0.5)  # of the peak, as their limit. Windows under higher ones hold more often

# A cold start: round figures from ten public sets, at horizons from 1 to 24.
_PRIOR_MISSES = {-4: 0.0, -2.5: 0.002, -1.6: 0.01, -0.9: 0.05, -0.62: 0.12, -0.33: 0.26, 0: 0.5}
_PRIOR_MISSES |= {0.36: 0.74, 0.7: 0.875, 1.1: 0.95, 1.5: 0.976, 2.1: 0.99, 3.5: 0.998, 7: 1.0}
_PRIOR_BELOW = np.interp(_EDGES, list(_PRIOR_MISSES), list(_PRIOR_MISSES.values()))
_PRIOR_FAILING = 0.9 * _ALLOWED / (1 + 1.3 * _ALLOWED)
_PRIOR_LESSONS, _PRIOR_WINDOWS = 60, 200  # what the two are worth
_A_DAY = 50  # lessons that one day is worth at most: its cells share their weather and their holidays
_MEMORY = 1500  # lessons: a month of a large fleet

_LESSONS = np.dtype(
    [("misses", "f8", (2, _BINS)), ("offered", "f8", len(_ALLOWED)), ("failed", "f8", len(_ALLOWED))]
)
_KNOWN, _DUE, _LATER = range(3)  # lessons that are in force; that join them at the next review; and after it
_SOLVED = np.dtype(
    [
        ("since", "i8"),  # it serves origins from this hour on
        ("peak_below", "f8", _BINS + 1),  # the share of the peak's misses under each edge
        ("quantiles", "f8", (2, 3)),  # the lower, median and upper miss of the peak and of the total
        ("moments", "f8", 2),  # the mean of the total's miss, and of its square
        ("failing", "f8", len(_ALLOWED)),  # the share of quiet windows
    ]
)


class Calibration:
    def __init__(self, settings: ForecastSettings) -> None:
        self._settings = settings
        self._widen = estimates.widening(settings.level)
        self._lessons = np.zeros((3, 2), _LESSONS)  # of cells, and of groups
        self.solved = np.zeros((2, 2), _SOLVED)  # the one before and the newest; likewise
        self.solved[:] = self._solve(self._lessons[_KNOWN, 0])
        self._work = np.zeros((5, settings.horizon))

    def learn(self, history: History, audits: Audits, review_at: int) -> None:
        """Count the lessons of `audits`. The next review is due at the hour `review_at`."""
        scale = float(self._settings.minimum), self._widen
        _learn(*audits, *history.arrays[:3], *scale, review_at, self._lessons, self._work)

    def review(self, hour: int) -> None:
        """Cells that have brought the watermark's `hour` keep their outlooks, so this serves later ones."""
        self.solved[0] = self.solved[1]
        for kind, (known, due, _) in enumerate(self._lessons.T):
            if count := due["misses"][PEAK].sum():
                weight = 1 / (1 + count / _A_DAY)
                for name in _LESSONS.names or ():
                    known[name] = known[name] * np.exp(-weight * count / _MEMORY) + weight * due[name]
                self.solved[1, kind] = self._solve(known)
        self.solved["since"][1] = hour + 1
        self._lessons[_DUE], self._lessons[_LATER] = self._lessons[_LATER], 0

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
        solved["failing"] = np.maximum.accumulate(failing)
        return solved

    def _fingerprint(self) -> str:
        settings, code = self._settings, fingerprint("traffic/outlook")
        return f"{code} {settings.horizon} {settings.level} {model_fingerprint(settings)}"

    def state(self) -> State:
        return {"fingerprint": self._fingerprint(), "lessons": self._lessons, "solved": self.solved}

    def restore(self, state: State) -> None:
        """What other code, or another model, has taught is dropped."""
        if state["fingerprint"] == self._fingerprint():
            self._lessons, self.solved = state["lessons"], state["solved"]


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
def allowed_hazard(solved: Record, probability: float) -> float:
    """The sum of hazards at which quiet windows hold with this `probability`."""
    allowed = failing = 0.0
    for k in range(len(_ALLOWED)):
        if solved.failing[k] > 1 - probability:
            part = (1 - probability - failing) / (solved.failing[k] - failing)
            return float(allowed + part * (_ALLOWED[k] - allowed))
        allowed, failing = _ALLOWED[k], solved.failing[k]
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
    all_lessons: Array,
    work: Array,
) -> None:
    came, hazards = work[3], work[4]
    for i in range(len(ended)):
        audit, hours, highest, total = ended[i], 0, 0.0, 0.0
        row, book = audit.row, books[audit.row]
        for h in range(forecasts.shape[2]):
            value = kept_value(rings[row], origins[row] // 3600, audit.origin + 1 + h)
            if not np.isnan(value):
                chart(forecasts[i], h, minimum, widen, work, hours)
                came[hours] = root(value, minimum)
                highest, total, hours = max(highest, came[hours]), total + came[hours] ** 2, hours + 1
        if hours < LEAST_KNOWN * forecasts.shape[2] or not total > 0:  # a dead cell says nothing of live ones
            continue
        lessons = all_lessons[_DUE if audit.hour < review_at else _LATER, min(book.group, 1)]
        centre, reach = total_of(work, hours)
        lessons.misses[TOTAL, int(_place((np.sqrt(total) - centre) / reach))] += 1
        centre, reach = peak_of(work, hours)
        lessons.misses[PEAK, int(_place((highest - centre) / reach))] += 1

        limit = centre * np.sqrt(_TRIED_SHARES[(book.key + audit.origin // DAY) % len(_TRIED_SHARES)])
        find_hazards(work, hours, limit, hazards)
        for k in range(len(_ALLOWED) - 1, -1, -1):
            start, end = longest_run(hazards, hours, _ALLOWED[k])
            if not end:
                break
            failed = False
            for h in range(start, end):
                failed |= came[h] > limit
            lessons.offered[k] += 1
            lessons.failed[k] += failed
