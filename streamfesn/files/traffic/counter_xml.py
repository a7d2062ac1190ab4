"""Counter files in XML, streamed into one table: 3GPP TS 32.435, 28.532 and 32.401, and the OMeS layout."""

import re
from collections.abc import Iterator
from xml.parsers import expat

import polars as pl

from streamfesn.errors import InputError
from streamfesn.files.fields import listed
from streamfesn.files.sources.archives import Source
from streamfesn.files.sources.grids import Grid, frames_grid
from streamfesn.files.traffic.columns import TrafficLayout

MAX_DEPTH = 32  # counter files have 6 levels
_COLUMNS = ("cell", "time", "period", "value", "class")
_ROWS_AT_ONCE = 100_000
_BLOCK = 1 << 20
_SITE_CLASSES = ("mecontext", "managedelement")
_ABOVE_CELL = re.compile(r"dc|subnetwork|mecontext|managedelement|.*function")


class Counters:
    """Collects one counter from any number of files."""

    def __init__(self, wanted: str | None) -> None:
        self.wanted = wanted
        self.names: dict[str, None] = {}  # of every counter seen, in order
        self.marks_end = True
        self._rows: list[tuple[str, ...]] = []
        self._frames: list[pl.DataFrame] = []

    def add(self, source: Source, encoding: str | None) -> None:
        parser = expat.ParserCreate("utf-8" if encoding else None, " ")
        document = _Document(self)
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = document.start, document.end
        parser.CharacterDataHandler = document.text.append
        parser.EntityDeclHandler = _refuse_entity
        try:
            blocks: Iterator[str | bytes] = (
                source.text(encoding, _BLOCK) if encoding else source.chunks(_BLOCK)
            )
            for number, block in enumerate(blocks):
                parser.Parse(block if number else block.lstrip())
            parser.Parse(b"", True)
        except InputError:
            raise
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise InputError(f"the XML is broken, or needs --encoding: {error}") from None
        if not document.is_counter_file:
            raise InputError("this XML is no 3GPP counter file")
        if self.wanted is None and len(self.names) > 1:
            raise InputError(f"it holds several counters; give --value, one of {listed(self.names, 40)}")

    def is_wanted(self, name: str) -> bool:
        self.names[name] = None
        return len(self.names) == 1 if self.wanted is None else name.casefold() == self.wanted.casefold()

    def append(self, row: tuple[str, ...]) -> None:
        self._rows.append(row)
        if len(self._rows) == _ROWS_AT_ONCE:
            self._flush()

    def table(self) -> tuple[Grid, TrafficLayout]:
        self._flush()
        if not any(map(len, self._frames)):
            if self.wanted and self.names:
                raise InputError(f"--value {self.wanted!r} does not name one of {listed(self.names, 40)}")
            raise InputError("there are no readings in it")
        # An LTE cell 1 and an NR cell 1 of one site are two cells.
        kinds = pl.concat(frame.select("cell", "class").unique() for frame in self._frames).unique()
        shared = pl.col("cell").is_in(kinds.filter(pl.col("cell").is_duplicated())["cell"].implode())
        cell = pl.when(shared).then(pl.format("{} ({})", "cell", "class")).otherwise("cell")

        def frames() -> Iterator[pl.DataFrame]:
            return (frame.with_columns(cell=cell) for frame in self._frames)

        names = ["measured object", "time", "period", self.wanted or next(iter(self.names))]
        stamp = "end" if self.marks_end else None
        layout = TrafficLayout(
            names, 1, [1], [3], [0], period=2, stamp=stamp, wanted=self.wanted, headings=names[3:]
        )
        return frames_grid("xml", frames), layout

    def _flush(self) -> None:
        self._frames.append(pl.DataFrame(self._rows, dict.fromkeys(_COLUMNS, pl.String), orient="row"))
        self._rows = []


def _refuse_entity(*_: object) -> None:
    raise InputError("it declares an XML entity, which no counter file needs")


class _Document:
    """The state of one file's parse. Each pair of spellings is 32.435's and then 32.401's."""

    def __init__(self, counters: Counters) -> None:
        self.text: list[str] = []
        self.is_counter_file = False
        self._counters = counters
        self._open: list[dict[str, str]] = []  # the attributes of the open elements
        self._sender = self._element = self._label = self._object = self._time = self._period = ""
        self._types = self._results = 0  # how many have gone by
        self._place: int | None = None  # of the wanted counter, in order
        self._position: str | None = None  # and its `p`
        self._value = ""
        self._target_depth = 0  # of an OMeS element whose children are counters

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.text.clear()
        self._open.append(attributes)
        if len(self._open) > MAX_DEPTH:
            raise InputError(f"the XML is nested over {MAX_DEPTH} deep")
        match tag.rpartition(" ")[2]:
            case "r":
                pass
            case "measValue" | "mv" | "PMMOResult":
                self._object, self._value, self._results = attributes.get("measObjLdn", ""), "", 0
            case "measInfo" | "mi":
                self._types, self._place, self._position = 0, None, None
            case "granPeriod":
                self._time, self._period = attributes.get("endTime", ""), attributes.get("duration", "")
            case "managedElement" | "measEntity":
                self._element, self._label = attributes.get("localDn", ""), attributes.get("userLabel", "")
            case "fileHeader" | "fileSender" | "mfh":
                self.is_counter_file = True
                parts = (attributes.get(key) for key in ("dnPrefix", "localDn", "senderName"))
                self._sender = ",".join(filter(None, (self._sender, *parts)))
            case "PMSetup":
                self.is_counter_file, self._counters.marks_end = True, False
                self._time, self._period = (
                    attributes.get("startTime", ""),
                    attributes.get("interval", "") + "m",
                )
            case _ if "measurementType" in attributes:
                self._target_depth = len(self._open)

    def end(self, tag: str) -> None:
        attributes, text = self._open.pop(), "".join(self.text).strip()
        self.text.clear()
        match tag.rpartition(" ")[2]:
            case "r":
                position = attributes.get("p")
                if (
                    position == self._position
                    if position and self._position
                    else self._results == self._place
                ):
                    self._value = text
                self._results += 1
            case "measResults" if self._place is not None:
                results = text.split()
                self._value = results[self._place] if len(results) == self._types else "miscounted"
            case "measType" | "mt" | "measTypes" as kind:
                for name in text.split() if kind == "measTypes" else [text]:
                    if self._counters.is_wanted(name):
                        self._place, self._position = self._types, attributes.get("p")
                    self._types += 1
            case "measValue" | "mv" if self._place is not None:
                self._give(self._value)
            case "moid" | "DN" | "localMoid":
                self._object = self._object or text.removeprefix("DN:")
            case "mts":
                self._time = text
            case "gp":
                self._period = f"{text}s"
            case "nedn":
                self._element = text
            case "neun":
                self._label = text
            case name if self._target_depth:
                if len(self._open) < self._target_depth:
                    self._target_depth = 0
                elif self._counters.is_wanted(name):
                    self._give(text)

    def _give(self, value: str) -> None:
        cell, kind = _cell_name(self._object, self._element, self._label, self._sender)
        value = f"[{value}]" if "," in value else value  # an array, such as a distribution, is no number
        self._counters.append((cell, self._time, self._period, value, kind))


def _cell_name(measured: str, element: str, label: str, sender: str) -> tuple[str, str]:
    """SITE7/1 from ManagedElement=SITE7 and EUtranCellFDD=1, and the class of the object."""
    site = _site(f"{element},{measured}", label, sender)
    if not re.fullmatch(r"\w+=[^,=]+(,\s*\w+=[^,=]+)*", measured):  # a vendor's own way of naming
        return measured if not site or measured.startswith(f"{site}/") else f"{site}/{measured}", ""
    steps = [step.strip().split("=") for step in measured.split(",")]
    own = [
        name
        for kind, name in steps
        if not _ABOVE_CELL.fullmatch(kind.lower()) or (kind.lower().endswith("function") and name != "1")
    ]
    return "/".join(filter(None, (site, *own))), steps[-1][0]


def _site(names: str, label: str, sender: str) -> str:
    """A node often calls itself ManagedElement=1, and has its real name in a prefix or a label."""

    def named(text: str) -> list[str]:
        return [name for kind in _SITE_CLASSES for name in re.findall(rf"(?i)\b{kind}=([^,]+)", text)]

    bare = [name for name in (names.split(",")[0], sender) if "=" not in name]
    choices = [
        name for name in (*named(names), bare[0] if bare else "", *named(sender), label, *bare) if name
    ]
    return next((name for name in choices if name != "1"), "1" if choices else "")
