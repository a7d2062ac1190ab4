"""One stream's readings, gathered from messages into columns. A bad reading is set aside alone."""

import math
from collections.abc import Callable, Sequence
from datetime import tzinfo
from functools import partial
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.wire import payloads, times
from streamfesn.wire.encode import iso
from streamfesn.wire.feed import ON_ARRIVAL, FeedSettings
from streamfesn.wire.limits import EARLIEST_TS, MAX_AHEAD_SECONDS, MAX_NAME_LENGTH, MAX_VALUE
from streamfesn.wire.message import Message
from streamfesn.wire.payloads import Entry, RefusedError
from streamfesn.wire.records import Readings
from streamfesn.wire.topics import unescape

# The usual spellings, in lower case, of the fields that no setting names.
_CELL_KEYS = ("cell", "cell_id", "cellid", "cell_name", "cellname")
_TIME_KEYS = ("ts", "timestamp", "time")
_ABSENT: Any = object()
_READING = np.dtype(
    [
        ("ts", "i8"),
        ("value", "f8"),
        ("capacity", "f8"),
        ("source", "i4"),
        ("hourly", "?"),
        ("off", "?"),
        ("name", "i4"),
    ]
)


class Arrivals(Struct):
    """A stream's readings in order of arrival. `readings.ts` is each one's own stamp, for the Rollup."""

    readings: Readings
    arrival: NDArray[np.float64]
    capacity: NDArray[np.float64]  # NaN if none
    source: NDArray[np.int32]  # index of the message
    whole: NDArray[np.bool_]  # it says that it is a whole hour from `ts`, whatever the stream's feed is like
    off: NDArray[np.bool_] = msgspec.field(default_factory=lambda: np.zeros(0, np.bool_))  # switched off

    def __post_init__(self) -> None:
        if not len(self.off):
            self.off = np.zeros(len(self.whole), np.bool_)


class StreamRules(NamedTuple):
    feed: FeedSettings
    zone: tzinfo
    minimum: float
    maximum: float


class _Single(Struct, forbid_unknown_fields=True, gc=False):
    ts: str | int | float
    value: float | None
    capacity: float | None = math.nan
    hourly: bool = False
    off: bool = False


class _Batched(_Single, kw_only=True):
    cell: str | int


class _Plain(Struct, forbid_unknown_fields=True, gc=False):
    """Most batches say no more than this, and so need fewer passes."""

    cell: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
    ts: str | int | float
    value: float | None


class _Columns(Struct, forbid_unknown_fields=True, gc=False):
    cell: msgspec.Raw  # a history repeats the same array of names each hour
    ts: str | int | list[str | int]
    value: list[float | None]
    capacity: list[float | None] | None = None
    hourly: bool = False


_decode_columns = msgspec.json.Decoder(_Columns).decode
_decode_names = msgspec.json.Decoder(list[str | int]).decode
_decode_single = msgspec.json.Decoder(_Single).decode
_decode_batch = msgspec.json.Decoder(list[_Batched]).decode
_decode_plain = msgspec.json.Decoder(list[_Plain]).decode


class _Memo(dict[Any, Any]):
    """Remembers a function's results, since a burst repeats few times and names."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, key: Any) -> Any:
        self[key] = result = self._function(key)
        return result


class Collector:
    """Takes a stream's messages one by one, and tells `refuse(source, error)` of what it cannot use."""

    def __init__(self, stream: StreamRules, refuse: Callable[[int, RefusedError], None]) -> None:
        self._stream = stream
        self._refuse = refuse
        self._seconds = _Memo(partial(times.seconds, zone=stream.zone))
        self._places: dict[bytes, NDArray[np.int64]] = {}  # among `_names`, of each array of them
        self._names: list[str] = []  # some of them repeated
        self._blocks: list[NDArray[Any]] = []  # of _READING
        self._rows: list[tuple[Any, ...]] = []  # likewise, since the last block

    def add_own(self, source: int, message: Message, cell: str | None) -> None:
        """A message on the stream's own topics. The documented layouts take a short cut."""
        try:
            payloads.check_size(message.payload)
            if cell is None and message.payload.startswith(b"{"):
                self._add_columns(source, message.payload)
            elif cell is None:
                self._add_batch(source, message.payload)
            else:
                one = _decode_single(message.payload)
                name = payloads.name_of(cell, "cell")
                self._append(
                    source, name, self._seconds[one.ts], one.value, one.capacity, one.hourly, one.off
                )
        except (ValueError, msgspec.DecodeError, RecursionError):
            self.add(source, message, () if cell is None else (cell,), own=True)

    def add(self, source: int, message: Message, wildcards: Sequence[str], own: bool = False) -> None:
        """A message of any layout. `wildcards` are the parts of its topic that could name a cell."""
        try:
            records = payloads.records(message.payload)
        except RefusedError as error:
            return self._refuse(source, error)
        numeric = _numeric_fields(records, self._stream.feed)
        for record in records:
            try:
                if record.fault:
                    raise RefusedError("malformed", record.fault)
                cell = payloads.name_of(self._cell(record, message.topic, wildcards, own), "cell")
                off = record.fields.get("off") is True
                value = self._value(record, numeric, own, off)
                ts = self._time(record, message, own)
                capacity = record.fields.get("capacity")
                capacity = capacity if type(capacity) in (int, float) else None
                self._append(source, cell, ts, value, capacity, record.fields.get("hourly") is True, off)
            except RefusedError as error:
                self._refuse(source, error)
        return None

    def finish(self, arrivals: NDArray[np.float64]) -> Arrivals:
        """The readings whose dates and values are possible. `arrivals` is by message."""
        self._end_block()
        found, names = np.concatenate(self._blocks), self._names
        ts, value = found["ts"], found["value"]
        wild = (ts < EARLIEST_TS) | (ts > arrivals[found["source"]] + MAX_AHEAD_SECONDS)
        bad = wild | (value < self._stream.minimum) | (value > self._stream.maximum)
        if bad.any():
            for i in np.flatnonzero(bad).tolist():
                error = self._impossible(names[found["name"][i]], int(ts[i]), value[i], wild[i])
                self._refuse(int(found["source"][i]), error)
            found = found[~bad]
        ts, value, capacity, source, whole, off, cell = (found[x].copy() for x in _READING.names or ())
        capacity[~((capacity > 0) & (capacity <= MAX_VALUE))] = np.nan
        if bad.any() or self._places or len({*names}) < len(names):
            names, cell = _distinct(names, cell)
        return Arrivals(Readings(names, cell, ts, value), arrivals[source], capacity, source, whole, off)

    def _append(
        self,
        source: int,
        cell: str,
        ts: int,
        value: float | None,
        capacity: float | None,
        whole: bool,
        off: bool,
    ) -> None:
        self._rows.append((ts, value, capacity, source, whole, off, len(self._names)))
        self._names.append(cell)

    def _add_batch(self, source: int, payload: bytes) -> None:
        batch: list[Any]
        try:
            batch, more = _decode_plain(payload), list[str]()
        except msgspec.ValidationError:
            batch, more = _decode_batch(payload), ["capacity", "hourly", "off"]
        payloads.check_batch(len(batch))
        names: list[Any] = [one.cell for one in batch]
        stamps = [one.ts for one in batch]
        if more or any(map(str.isspace, names)):
            names = payloads.names_of(names, "cell")
        if stamps and stamps.count(stamps[0]) == len(stamps):
            del stamps[1:]
        block = self._block(source, len(batch), stamps)
        for column in ("value", *more):
            block[column] = np.fromiter(map(attrgetter(column), batch), _READING[column], len(batch))
        block["name"] = self._place(names)
        self._blocks.append(block)

    def _add_columns(self, source: int, payload: bytes) -> None:
        batch = _decode_columns(payload)
        payloads.check_batch(count := len(batch.value))
        if (places := self._places.get(text := bytes(batch.cell))) is None:
            places = self._places[text] = self._place(payloads.names_of(_decode_names(text), "cell"))
        if any(
            len(x) != count for x in (places, batch.ts, batch.capacity) if isinstance(x, list | np.ndarray)
        ):
            raise ValueError("the columns differ in length")
        block = self._block(source, count, batch.ts if isinstance(batch.ts, list) else [batch.ts])
        block["name"], block["value"], block["hourly"] = places, np.fromiter(batch.value, float), batch.hourly
        if batch.capacity:
            block["capacity"] = np.fromiter(batch.capacity, float)
        self._blocks.append(block)

    def _block(self, source: int, count: int, stamps: list[Any]) -> NDArray[Any]:
        """The next readings, at these times or all at the one."""
        self._end_block()
        block = np.zeros(count, _READING)
        block["ts"] = [self._seconds[stamp] for stamp in stamps]
        block["capacity"], block["source"] = np.nan, source
        return block

    def _place(self, names: list[str]) -> NDArray[np.int64]:
        self._names += names
        return np.arange(len(self._names) - len(names), len(self._names))

    def _end_block(self) -> None:
        self._blocks.append(np.array(self._rows, _READING))
        self._rows = []

    def _cell(self, record: Entry, topic: str, wildcards: Sequence[str], own: bool) -> object:
        setting = self._stream.feed.cell
        if isinstance(setting, int) and not own:
            if not -len(levels := topic.split("/")) <= setting < len(levels):
                raise RefusedError("field", f"the topic has no level {setting}, which `cell` names")
            return unescape(levels[setting])
        if isinstance(setting, str):
            if (cell := _named(record, setting)) is not _ABSENT:
                return cell
            if not own:
                raise _lacking("cell", record, setting)
        if (cell := _usual(record, _CELL_KEYS)) is not _ABSENT:
            return cell
        candidates = list(wildcards)
        if record.tags and not (own and wildcards):  # Telegraf tags every metric with its own host
            candidates = [x for x in wildcards if x != record.tags.get("host")]
            candidates += [x for key, x in record.tags.items() if key != "host" and x not in wildcards]
        if len(candidates) != 1:
            raise _lacking("cell", record, setting)
        return candidates[0]

    def _value(self, record: Entry, numeric: set[str], own: bool, off: bool) -> float | None:
        """A cell that is switched off need give no value."""
        setting = self._stream.feed.value
        if record.on_arrival and record.tags is None:
            value = record.fields["value"]
        elif record.tags is not None:  # a metric leaves out the field of a missing value
            if setting is None and "value" not in numeric and len(numeric) != 1 and (numeric or not off):
                raise _lacking("value", Entry(dict.fromkeys(sorted(numeric)[:12]) or record.fields), None)
            value = record.fields.get(
                setting or ("value" if "value" in numeric else min(numeric, default=""))
            )
        else:
            value = _ABSENT if setting is None else _named(record, setting)
            if value is _ABSENT and (own or setting is None):
                value = _usual(record, ("value",))
            if value is _ABSENT and not off:
                raise _lacking("value", record, setting)
            value = None if value is _ABSENT else value
        if value is not None and type(value) not in (int, float):
            raise RefusedError("value", f"the value {value!r:.60} is not a number")
        return None if value is None else float(value)

    def _time(self, record: Entry, message: Message, own: bool) -> int:
        setting = self._stream.feed.time
        time = _ABSENT if setting in (None, ON_ARRIVAL) else _named(record, setting or "")
        if time is _ABSENT and (own or setting is None or (setting == "timestamp" and record.time)):
            time = _usual(record, _TIME_KEYS) if record.time is None else record.time
        if time is _ABSENT:
            if setting != ON_ARRIVAL and not record.on_arrival:
                raise _lacking("time", record, setting)
            if message.waited:
                raise RefusedError(
                    "time",
                    "it carries no time, and was retained or queued by the broker, so it may be of any age",
                )
            return math.floor(message.arrival if message.first_arrival is None else message.first_arrival)
        try:
            return int(self._seconds[time] if type(time) in (str, int) else times.seconds(time))
        except InputError as error:
            raise RefusedError("time", str(error)) from None

    def _impossible(self, cell: str, ts: int, value: float, wild: bool) -> RefusedError:
        if not wild:
            bounds = f"{self._stream.minimum:g} to {self._stream.maximum:g}"
            return RefusedError("value", f"the value {value:g} of {cell!r:.60} is outside {bounds}")
        date = iso(ts) if 0 <= ts < 10**11 else f"{ts} s from 1970"
        why = "before 2000" if ts < EARLIEST_TS else "over two hours after its arrival"
        return RefusedError("time", f"{cell!r:.60} is dated {date}, {why}")


def _distinct(names: list[str], places: NDArray[np.int32]) -> tuple[list[str], NDArray[np.int32]]:
    """The names at these places, each once, and the places among those."""
    used = np.flatnonzero(np.bincount(places))
    chosen = names if len(used) == len(names) else [names[place] for place in used.tolist()]
    index = {name: i for i, name in enumerate(dict.fromkeys(chosen))}
    moved = np.zeros(len(names), np.int32)
    moved[used] = np.fromiter(map(index.__getitem__, chosen), np.int32, len(chosen))
    return list(index), moved.take(places)


def _named(record: Entry, name: str) -> Any:
    """The tag or field that a setting names."""
    for fields in (record.tags or {}, record.fields):
        if name in fields:
            return fields[name]
    found: Any = record.fields if record.tags is None else {"fields": record.fields, "tags": record.tags}
    for key in name.split("."):
        found = found.get(key, _ABSENT) if isinstance(found, dict) else _ABSENT
    return found


def _usual(record: Entry, spellings: Sequence[str]) -> Any:
    """The first tag or field with one of the usual spellings, in any letter case."""
    fields = record.fields | record.tags if record.tags else record.fields
    if spellings[0] in fields:
        return fields[spellings[0]]
    lowered = {key.lower(): value for key, value in fields.items()}
    return next((lowered[key] for key in spellings if key in lowered), _ABSENT)


def _numeric_fields(records: list[Entry], feed: FeedSettings) -> set[str]:
    """The fields of a message's metrics that could be the value."""
    if feed.value is not None:
        return set()
    metrics = (record.fields.items() for record in records if record.tags is not None)
    keys = {key for fields in metrics for key, x in fields if type(x) in (int, float) or key == "value"}
    return keys - {"capacity", feed.cell, feed.time, *_CELL_KEYS, *_TIME_KEYS}


def _lacking(key: str, record: Entry, setting: str | int | None) -> RefusedError:
    seen = f"{[*(record.tags or ()), *record.fields][:12]!r:.200}"
    if isinstance(setting, str):
        return RefusedError("field", f"the setting `{key}` names {setting!r}, which is not among {seen}")
    other = {"cell": ", or to a topic level's number", "time": f', or to "{ON_ARRIVAL}"'}.get(key, "")
    return RefusedError("field", f"cannot tell the {key} among {seen}: set `{key}` to its field{other}")
