"""The whole topic map, the escaping of names into topic levels, and the algebra of topic filters."""

import re
from collections.abc import Iterable
from itertools import zip_longest
from urllib.parse import quote, unquote

from streamfesn.errors import InputError

DEFAULT_STREAM = "traffic"
WHOLE_FEED = "%all"  # in a cell's place; no name escapes to it
QUESTION = "/%receipt"  # likewise: what a sender asks about its earlier messages, on the topic that they took
ONLINE, OFFLINE = b'{"state":"online"}', b'{"state":"offline"}'  # the status

# What MQTT gives a meaning, what brokers disconnect a client for, and the escape character itself.
_PLANE_ENDS = "".join(chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF))
_UNSAFE = re.compile(f"[/+#%\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_PLANE_ENDS}]")


def escape(name: str) -> str:
    """`name` as one topic level: unsafe characters become the %XX of their UTF-8 bytes."""
    if name.isalnum():
        return name
    return _UNSAFE.sub(lambda unsafe: quote(unsafe[0], safe="", errors="surrogatepass"), name)


def unescape(level: str) -> str:
    """The inverse of `escape`. Text that is no valid escaping, such as `100%`, stands as it is."""
    try:
        return unquote(level, errors="strict")
    except UnicodeDecodeError:
        return level


class Topics:
    """The topics of one daemon. Names are escaped here, so callers pass them as they are."""

    def __init__(self, prefix: str = "streamfesn") -> None:
        levels = prefix.split("/")
        if len(prefix) > 128 or prefix[:1] == "$" or any(not x or escape(x) != x for x in levels):
            raise InputError(
                f"prefix {prefix[:80]!r} must be up to 128 characters, "
                "with no empty level, leading $, +, #, % or control character"
            )
        self.prefix = prefix
        self.rejected = f"{prefix}/rejected"
        self.status = f"{prefix}/status"
        self._output = re.compile(
            re.escape(prefix) + r"/(rejected|status|receipt|fault|(streams/[^/]+/)?(forecasts?|alert))(/|\Z)"
        )

    def traffic(self, stream: str, cell: str | None = None) -> str:
        topic = f"{self._root(stream)}/traffic"
        return topic if cell is None else f"{topic}/{escape(cell)}"

    def forecast(self, stream: str, cell: str) -> str:
        return f"{self._root(stream)}/forecast/{escape(cell)}"

    def forecasts(self, stream: str) -> str:
        """Where forecasts go in batches."""
        return f"{self._root(stream)}/forecasts"

    def alert(self, stream: str, cell: str | None) -> str:
        """The whole feed's alerts are on a level beside the cells', so `alert/+` hears them too."""
        return f"{self._root(stream)}/alert/{WHOLE_FEED if cell is None else escape(cell)}"

    def response(self, circuit: str) -> str:
        return f"{self.prefix}/response/{escape(circuit)}"

    def label(self, circuit: str) -> str:
        return f"{self.prefix}/label/{escape(circuit)}"

    def fault(self, circuit: str) -> str:
        return f"{self.prefix}/fault/{escape(circuit)}"

    def receipt(self, question: str) -> str:
        return f"{self.prefix}/receipt/{question}"

    def is_output(self, topic: str) -> bool:
        return self._output.match(topic) is not None

    def _root(self, stream: str) -> str:
        return self.prefix if stream == DEFAULT_STREAM else f"{self.prefix}/streams/{escape(stream)}"


def filter_pattern(topic_filter: str) -> re.Pattern[str]:
    """A pattern that matches in full the topics of an MQTT filter, with a group for each wildcard."""
    levels = topic_filter.split("/")
    pattern = "/".join("([^/]*)" if level == "+" else re.escape(level) for level in levels if level != "#")
    if levels[-1] == "#":
        pattern += "(?:/(.*))?" if len(levels) > 1 else "(.*)"
    return re.compile((r"(?!\$)" if levels[0] in ("+", "#") else "") + pattern, re.DOTALL)


def broadest(filters: Iterable[str]) -> list[str]:
    """`filters` without those that another covers: a broker may send a message once for each that matches."""
    distinct = list(dict.fromkeys(filters))
    return [x for x in distinct if not any(other != x and _covers(other, x) for other in distinct)]


def _covers(wide: str, narrow: str) -> bool:
    if wide.startswith("$") != narrow.startswith("$"):
        return False
    for a, b in zip_longest(wide.split("/"), narrow.split("/")):
        if a == "#":
            return True
        if a is None or b in (None, "#") or a not in ("+", b):
            return False
    return True
