"""What a measure's name says of how its readings make an hour, and what marks a running total."""

import re
from typing import Literal

# A running total gives itself away in one of two ways, neither of which traffic has.
SLOW_RISES = 6  # so many rises in a row,
SLOW_HOURS = 1000  # each at a pace that would have taken this many hours to reach the level;
LONG_RISE_HOURS = 25  # or no fall in more than a day
RAMP_STEP = 10  # even steps up to this size are someone's trial, as in 1, 2, 3, and no count of traffic

_PER = r"s|sec|second|min|minute|h|hr|hour|user|ue"
_PER_TIME = (
    rf"[kmgt]?i?(bps|(b|bits?|bytes?) sec)|[km]?pps|per ({_PER})|[a-z]* ?/ ?({_PER})|(bit|data)?rate|ratio"
    r"|percent(age)?|pct|erl(angs?)?|dbm?|taux|ta[sx]a"
)
_SIZE = r"vol(ume|umen)?|payload|[kmgt]i?(b|bits?|bytes?)|bytes?|bits?|octets?|packets?|pkts?|time|sum"
_RATE = (
    r"thr(ough)?p(ut)?|thp|tput|thruput|speed|bandwidth|d[eé]bit|durchsatz|util\w*|auslastung|occupancy"
    r"|availability|rsrp|rsrq|rssi|sinr|cqi|bler|latency|delay|prb (usage|load)"
    r"|efficiency|rtwp|interference|noise|temperature|jitter|rtt|mos|cssr|hosr|gauge"
    r"|(connected|active|concurrent|online) (users?|ues?|subscribers?|clients?|sessions?|connections?)"
)
_COUNT = r"traffic|att(empts?)?|succ(ess(es)?)?|fail(ures?)?|drops?|req(uests?)?|estab|calls?|seconds|minutes"
_LEVEL = r"users?|ues?|subscribers?|clients?|prbs?|usuarios|nutzer|sessions?|connections?|level|load|power"
# The first that fits. Each has whole words, and then signs that may stand anywhere.
_MEANINGS: tuple[tuple[Literal["sum", "mean", "max", "open"], str, str], ...] = (
    ("max", r"max(imum|imo)?|peak", "最大|峰值"),
    ("mean", r"avg|ave|average|mean|median|moyenn?e?|promedio|mittel(wert)?", "平均"),
    ("mean", _PER_TIME, "[%％率]|话务量|bps|бит/с"),
    ("sum", _SIZE, "流量"),
    ("mean", _RATE, "吞吐"),
    ("sum", _COUNT, "次数"),
    ("open", _LEVEL, "用户数|连接数"),
)
_RUNNING = r"total|cumul\w*|cum|accum\w*|running|counters?|octets|since|so far|lifetime|odometer"


def named_rollup(name: str) -> Literal["sum", "mean", "max", "open"] | None:
    """The word "open" is for a name such as `users`, whose readings could be counts or levels."""
    words = _words(name)
    for how, pattern, signs in _MEANINGS:
        if re.search(rf"(?<![a-zé])({pattern})(?![a-z])|{signs}", words):
            return how
    return None


def sounds_running(name: str) -> bool:
    """Whether it may name a running total. Only the readings can tell, since a total may be of two links."""
    return re.search(rf"(?<![a-z])({_RUNNING})(?![a-z])|累计", _words(name)) is not None


def _words(name: str) -> str:
    """In lower case, with the words of pmRrcConnMax and DLThroughput set apart, but not kB or dBm."""
    return re.sub(
        r"(?<=[a-z]{2})(?=[A-Z])|(?<=[a-z])(?=[A-Z][a-z]{2})|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|_",
        " ",
        name[:200],
    ).casefold()
