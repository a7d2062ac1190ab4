"""Times as tables spell them, to instants: date order, separate hours, offsets, clock changes."""

import re
import time
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import polars as pl

from streamfesn.errors import InputError
from streamfesn.files.fields import COMPACT, MONTH_START, MONTHS, SERIAL_DAYS, STAMP, Ambiguous
from streamfesn.wire.limits import EARLIEST_TS
from streamfesn.wire.times import epoch_seconds

AHEAD = 5 * 365 * 86_400  # a simulated history may lie in the future; further than this is a slip
_SERIAL_1970 = 25_569  # a spreadsheet's number for 1970-01-01
_ORDERS = {"ymd": "abc", "dmy": "cba", "mdy": "cab"}  # which part of a date is the year, the month, the day
_AT_ONCE = 200_000  # times whose pieces are held as text
_UNITS = {"s": 1 / 60, "秒": 1 / 60, "m": 1, "分": 1, "h": 60, "小": 60, "d": 1440, "天": 1440}


def minutes_in(text: str) -> int | None:
    """The length of a period written 15, 900, PT15M, 15 min, 00:15:00, 1 hour or hourly."""
    text = text.strip().lower()
    if clock := re.fullmatch(r"(\d\d?):(\d\d)(:00)?", text):
        return int(clock[1]) * 60 + int(clock[2]) or None
    found = re.fullmatch(
        r"(?:pt?)?(\d+)?(?:\.0+)?\s*\(?(s|secs?|seconds?|m|min\w*|h|hrs?|hour\w*|d|da[yi]\w*|[秒分小天].?)?\)?",
        text,
    )
    if not found or not (found[1] or found[2]) or found[0] == "1":  # one hour, or one minute
        return None
    count = int(found[1] or 1)
    minutes = (
        count * _UNITS[found[2][0]] if found[2] else count if count <= 60 or count == 1440 else count / 60
    )
    return round(minutes) or None


def parse_stamps(
    parts: Sequence[pl.Series], time_format: str | None, order: str | None
) -> tuple[pl.DataFrame, str | None]:
    """Read times given whole or in parts. `order` settles a doubtful date order; the one shown is returned.

    The frame has `wall` (the seconds that the clock showed; null if unreadable), `east` (seconds ahead of
    UTC, if stated), `zone` (letters such as DST or CET), and `hour` as written (null for a date).
    """
    parts = [part.str.strip_chars() for part in parts]
    texts = _joined(parts)
    if time_format:
        plain = pl.select(pl.concat_str(parts, separator=" ", ignore_nulls=True)).to_series()
        texts = _by_format(plain, time_format).fill_null(texts)
        order = _order_of(time_format)
    pieces = pl.concat(_pieces(texts.slice(start, _AT_ONCE)) for start in range(0, len(texts) or 1, _AT_ONCE))
    shown = order if time_format and order else _shown_order(pieces, texts, order)
    date = pl.when("year_first").then(_date("ymd")).otherwise(_date(shown or "dmy"))
    wall = date.cast(pl.Int64) * 86_400 + pl.col("seconds")
    return pieces.select("east", "zone", "hour", wall=wall), shown


def _joined(parts: Sequence[pl.Series]) -> pl.Series:
    """One text from a date (or a year, a month and a day), then an hour or a clock time, a minute, a zone."""
    if len(parts) > 2 and _share(parts[0], r"^20\d\d$") > 0.5:
        parts = [parts[0] + "-" + parts[1] + "-" + parts[2], *parts[3:]]
    if len(parts) > 2 and _share(parts[2], r"^\d\d?$") > 0.5:
        hours = parts[1].cast(pl.Int8, strict=False)
        if hours.max() == 24 and hours.min() != 0:  # the minutes are then those within the hour so numbered
            parts = [parts[0], (hours - 1).cast(pl.String), *parts[2:]]
    text = _spelt_out(parts[0])
    for position, part in enumerate(parts[1:]):
        part = part.fill_null("")
        if position == 0 and _share(part, r"^([A-Z]{2}|[+-]\d)") <= 0.5:
            day = text.str.replace(r"[T ]0?0:00(:00(\.0+)?)?$", "")
            timed = day.str.contains(r"\d:\d\d") | (part == "")
            text = day.zip_with(timed.fill_null(True), day + " " + _clock(part))
        else:
            bare_hour = text.str.contains(r" \d\d?$") & part.str.contains(r"^\d\d?$")
            beside = (text + " " + part).zip_with(part.str.contains(r"^\D"), text)
            text = (text + ":" + part).zip_with(bare_hour.fill_null(False), beside)
    return text


def _share(texts: pl.Series, pattern: str) -> float:
    return float(texts.str.contains(pattern).sum()) / max(len(texts), 1)


def _clock(part: pl.Series) -> pl.Series:
    """From 10, 10.0, 1015, 10:00-11:00, or a spreadsheet's fraction of a day."""
    number = pl.lit(part.cast(pl.Float64, strict=False))
    whole = pl.when((number % 1 == 0) & ~part.str.contains(r"^\d+$")).then(
        number.cast(pl.Int16, strict=False)
    )
    part = pl.select(whole.cast(pl.String).fill_null(part)).to_series()
    day = pl.when((number > 0) & (number < 1) & ~part.str.starts_with("00")).then(number)
    fraction = ((day * 86_400).round().cast(pl.Int64) % 86_400 * 10**9).cast(pl.Time).cast(pl.String)
    part = part.str.replace(r"^(\d\d?:\d\d)\s?[-–~]\s?\d\d?:\d\d$", "$1")
    if _share(part, r"^[012]?\d[0-5][05]$") > 0.5:  # so 15 is a quarter past midnight
        part = part.str.replace(r"^(\d\d?)$", "0:$1").str.replace(r"^(\d\d?)(\d\d)$", "$1:$2")
    return pl.select(fraction.fill_null(part)).to_series()


def _spelt_out(texts: pl.Series) -> pl.Series:
    """Compact dates, serial days and epochs, written as ISO 8601."""
    if not texts.str.contains(r"^(\d{5}|\d\.\d+[eE])").any():
        return texts
    parts = texts.str.extract_groups(COMPACT).struct.unnest()
    year, month, day, hour, minute, second, zone = map(pl.col, parts.columns)
    clock = pl.concat_str(
        pl.lit(" "), hour, pl.lit(":"), minute.fill_null("00"), pl.lit(":"), second.fill_null("00")
    )
    compact = pl.concat_str(
        pl.concat_str(year, month, day, separator="-"), clock.fill_null(""), zone.fill_null("")
    )
    numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
    serial = (numbers >= SERIAL_DAYS[0]) & (numbers < SERIAL_DAYS[1])
    days = (
        np.round((np.where(serial, numbers, np.nan) - _SERIAL_1970) * 1440) * 60
    )  # often kept to few decimals
    epochs = np.where(numbers > 1e8, epoch_seconds(np.nan_to_num(numbers)), np.nan)

    def written(seconds: np.ndarray, spelling: str) -> pl.Expr:
        usable = pl.Series(np.where(seconds < 1e11, seconds * 1000, np.nan)).cast(pl.Int64, strict=False)
        return pl.lit(usable.cast(pl.Datetime("ms")).dt.strftime(spelling))

    return parts.select(
        pl.coalesce(compact, written(days, "%F %T"), written(epochs, "%F %TZ"), texts)
    ).to_series()


def _by_format(texts: pl.Series, time_format: str) -> pl.Series:
    def parsed(text: str | None) -> str | None:
        try:
            return datetime.strptime(text or "", time_format).isoformat()
        except (ValueError, re.error):
            return None

    return pl.Series(map(parsed, texts), dtype=pl.String)


def _order_of(time_format: str) -> str | None:
    directives = re.findall(r"%-?([dembByY])", time_format)
    order = "".join({"e": "d", "b": "m"}.get(letter.lower(), letter.lower()) for letter in directives)
    return order if order in _ORDERS else None


def _pieces(texts: pl.Series) -> pl.DataFrame:
    """The numbers in each text. A month's name goes in the middle, which leaves only one order."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int16, strict=False)

    def month(name: str) -> pl.Expr:
        start = pl.col(name).str.extract(MONTH_START)
        return start.replace_strict(MONTHS, default=None, return_dtype=pl.Int16)

    found = texts.str.normalize("NFKC").str.to_lowercase().str.extract_groups(STAMP).struct.unnest()
    afternoon = pl.coalesce("half", "half_first").str.contains("^[p下]")
    hour = (number("hour") % 12 + 12 * afternoon).fill_null(number("hour"))
    minute = number("minute").fill_null(0)
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).round().fill_null(0)
    seconds = (hour.fill_null(0).cast(pl.Int32) * 3600 + minute * 60 + second).cast(pl.Int32)
    sign = pl.when(pl.col("east").str.starts_with("-")).then(-60).otherwise(60)
    east = (number("east").abs().cast(pl.Int32) * 60 + number("east_minutes").fill_null(0)) * sign
    universal = pl.col("zone").is_in(["z", "utc", "gmt"])
    return (
        found.lazy()
        .select(
            a=pl.when(month("a").is_null()).then(number("a")).otherwise(number("b")),
            b=pl.coalesce(month("a"), month("b"), number("b")),
            c=number("c"),
            year_first=pl.col("a").str.contains(r"^\d{4}$"),
            numeric=number("a").is_not_null() & number("b").is_not_null(),
            padded=pl.col("a").str.len_chars() + pl.col("b").str.len_chars() + pl.col("c").str.len_chars()
            == 6,
            seconds=pl.when((seconds <= 86_400) & (minute < 60) & (second <= 60)).then(seconds),
            hour=hour,
            east=east.fill_null(pl.when(universal).then(0)),
            zone=pl.coalesce("dst", "zone").str.to_uppercase().cast(pl.Categorical),
        )
        .collect()
    )


def _date(order: str) -> pl.Expr:
    year, month, day = (pl.col(part).cast(pl.Int32) for part in _ORDERS[order])
    year = pl.when(year < 100).then(year + 2000).otherwise(year)
    digits = pl.when((month < 100) & (day < 100)).then(year * 10_000 + month * 100 + day)
    return digits.cast(pl.String).str.to_date("%Y%m%d", strict=False)


def _shown_order(pieces: pl.DataFrame, texts: pl.Series, known: str | None) -> str | None:
    dates = pieces.select("a", "b", "c", "numeric", "padded", "year_first", text=texts)
    dates = dates.filter(~pl.col("year_first") & pl.col("numeric")).unique(
        ["a", "b", "c"], maintain_order=True
    )
    if dates.is_empty():
        return None
    dates = dates.with_columns(**{order: _date(order) for order in _ORDERS})
    orders = ["dmy", "mdy"]
    if dates["padded"].all() and dates["a"].n_unique() <= dates["c"].n_unique():  # 26-03-02
        orders.append("ymd")
    dates = dates.filter(pl.any_horizontal(pl.col(orders).is_not_null()))
    fitting = [order for order in orders if not dates[order].has_nulls()]
    if not fitting:
        day_first, month_first = (
            dates.filter(pl.col(order).is_null())["text"][0] for order in ("mdy", "dmy")
        )
        raise InputError(
            f"{day_first!r} has the day first and {month_first!r} the month; "
            "mend the file, or give --time-format to read one kind and skip the other"
        )
    if len(fitting) == 1:
        return fitting[0]
    if known in fitting:
        return known
    if (doubtful := dates.filter(pl.col(fitting[0]) != pl.col(fitting[-1]))).is_empty():
        return None
    text = doubtful["text"][0]
    formats = " or ".join(repr(_format_of(text, order)) for order in fitting)
    raise Ambiguous(f"the order of day and month in {text!r} is unclear; give --time-format {formats}")


def _format_of(text: str, order: str) -> str:
    """A format to suggest for this text."""
    directives = iter([*order, "H", "M", "S"])

    def directive(digits: re.Match[str]) -> str:
        letter = next(directives, None)
        return digits[0] if letter is None else "%Y" if len(digits[0]) == 4 else f"%{letter}"

    spelling = re.sub(r"\d+", directive, text)
    half = re.search(r"(?i)[ap]m$", spelling)
    return spelling[: half.start()].replace("%H", "%I") + "%p" if half else spelling


def instants(stamps: pl.DataFrame, zone: str, heading_zone: str | None = None) -> pl.DataFrame:
    """`ts` of each stamp, or the `fault` that it has none.

    A local time that happened twice is given its first instant, and `fold`: the seconds to the other.
    """
    if heading_zone:
        east = _pieces(pl.Series([f"2000-01-01 00:00 {heading_zone}"]))["east"][0]
        stamps = stamps.with_columns(pl.col("east").fill_null(east))
    wall = (pl.col("wall") * 1000).cast(pl.Datetime("ms"))
    local = pl.when(pl.col("east").is_null()).then(wall)
    try:
        stamps = stamps.with_columns(
            first=local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null"),
            second=local.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null"),
            zone=pl.when(pl.col("east").is_null()).then(pl.col("zone").cast(pl.String)),
        )
    except pl.exceptions.ComputeError:
        raise InputError(f"--timezone {zone!r} is not a zone such as Europe/Madrid") from None
    first, second, letters = pl.col("first"), pl.col("second"), pl.col("zone")
    if stamps["zone"].is_not_null().any():
        summer = (letters == "DST") & (first.dt.dst_offset().dt.total_minutes() != 0)
        early = (summer | (letters == first.dt.strftime("%Z"))).fill_null(False)
        late = letters.is_null() | letters.is_in(["STD", "LT"]) | (letters == second.dt.strftime("%Z"))
        if len(strange := stamps.filter(~early & ~late)):
            raise InputError(f"times marked {strange['zone'][0]} do not fit the zone {zone}; give --timezone")
        stamps = stamps.with_columns(
            pl.when(early).then(first).otherwise(second).alias(n) for n in ("first", "second")
        )
    ts = (pl.col("wall") - pl.col("east")).fill_null(first.dt.epoch("s"))
    wild = ~ts.is_between(EARLIEST_TS, time.time() + AHEAD)
    fault = (
        pl.when(pl.col("wall").is_null()).then(pl.lit("no readable time"))
        .when(ts.is_null()).then(pl.lit(f"a time that the clocks skipped in {zone}"))
        .when(wild).then(pl.lit("a date before 2000 or years ahead"))
    )  # fmt: skip
    fold = (second - first).dt.total_seconds()
    return stamps.select(ts=ts, fold=fold, fault=fault)
