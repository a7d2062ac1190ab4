"""How a backtest's outlooks are scored."""

import numpy as np
from msgspec.structs import asdict

from streamfesn.compiled import Array, kernel
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.traffic.backtest.series import HOUR, Series
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.outlook.calls import COUNTS, CallScore, call_score, calls_of, count_calls, ratio

_SUMS = np.dtype([("total", "f8"), ("came", "f8"), ("count", "i8"), ("peaks_in", "i8"), ("totals_in", "i8")])


class OutlookScore(CallScore, kw_only=True):
    f1_yesterday: float | None  # of calling congestion if those hours had it on the last day known
    peak: float | None  # over the actual: the median ratio
    peak_coverage: float | None
    total: float | None  # likewise: the mean over cells of the ratio of their sums
    total_coverage: float | None


class OutlookScorer:
    def __init__(self, series: Series, horizon: int, alerts: AlertSettings) -> None:
        self._series, self._horizon = series, horizon
        self._asked = alerts.quiet_share, alerts.congestion_probability
        self._counts, self._naive_counts = np.zeros(1, COUNTS), np.zeros(1, COUNTS)
        self._sums = np.zeros(len(series.names), _SUMS)
        self._peak_ratios = [np.zeros(0, np.float32)]

    def add(self, places: Array, rows: Array, outlooks: Array) -> None:
        series, horizon = self._series, self._horizon
        came = series.around(series.truths, places, rows, 1, horizon, np.nan)
        came[outlooks["origin"] + HOUR * horizon > series.ends[rows]] = np.nan
        calls = calls_of(outlooks)
        count_calls(calls, came, *self._asked, self._counts)

        before = series.around(series.truths, places, rows, 1 - DAY, min(horizon, DAY), np.nan)
        calls["congestion"] = (before > outlooks["capacity"][:, None]).any(axis=1)
        count_calls(calls, came, *self._asked, self._naive_counts)

        ratios = np.full(len(rows), np.nan, np.float32)
        _add(rows, outlooks, came, self._sums, ratios)
        self._peak_ratios.append(ratios[~np.isnan(ratios)])

    def score(self) -> OutlookScore:
        sums, peaks = self._sums, np.concatenate(self._peak_ratios)
        totals = sums["total"][sums["came"] != 0] / sums["came"][sums["came"] != 0]
        return OutlookScore(
            **asdict(call_score(self._counts)),
            f1_yesterday=call_score(self._naive_counts).f1,
            peak=float(np.median(peaks)) if len(peaks) else None,
            peak_coverage=ratio(sums["peaks_in"].sum(), sums["count"].sum()),
            total=ratio(totals.sum(), len(totals)),
            total_coverage=ratio(sums["totals_in"].sum(), sums["count"].sum()),
        )


@kernel
def _add(rows: Array, outlooks: Array, came: Array, all_sums: Array, peak_ratios: Array) -> None:
    for i in range(len(rows)):
        outlook, sums, peak, total = outlooks[i], all_sums[rows[i]], came[i, 0], 0.0
        for value in came[i]:
            peak, total = max(peak, value), total + value
        if np.isnan(total):
            continue
        sums.count += 1
        sums.total += outlook.total
        sums.came += total
        sums.peaks_in += outlook.peak_lower <= np.float32(peak) <= outlook.peak_upper
        sums.totals_in += outlook.total_lower <= np.float32(total) <= outlook.total_upper
        if peak:
            peak_ratios[i] = outlook.peak / peak
