"""What the name of a traffic table's column says of its role. Names are compared `folded`."""

import functools
import re
from collections.abc import Sequence

from streamfesn.files.fields import folded


@functools.lru_cache(1 << 17)  # a column for each cell, each tried against every role
def _plain(name: str) -> str:
    """Without its unit."""
    return folded(re.sub(r"[(\[（].*[)\]）]$", "", name[:200]) or name)


class Heading:
    """A role's usual names, as patterns in order of preference."""

    def __init__(self, *patterns: str) -> None:
        self.patterns = patterns
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def rank(self, name: str) -> int | None:
        plain = _plain(name)
        return next((n for n, pattern in enumerate(self._patterns) if pattern.fullmatch(plain)), None)

    def among(self, names: Sequence[str]) -> list[int]:
        """The positions of the names that fit, the best first."""
        ranks = {n: rank for n, name in enumerate(names) if (rank := self.rank(name)) is not None}
        return sorted(ranks, key=ranks.__getitem__)

    def __call__(self, name: str) -> bool:
        return self.rank(name) is not None


_DUPLEX = r"(fdd|tdd|du|cu)?"
_CELL = (
    rf"(e?utran|lte|nr|ln|w|g|u|[2345]g|serving)?{_DUPLEX}(cell?|celda|celula|cellule|zelle|cella){_DUPLEX}"
)
CELL = Heading(
    r"cell",
    rf"{_CELL}(name|label|alias)|小区名称?|(nombre|nom|nome)(de)?{_CELL}|zellenname",
    rf"{_CELL}|objectname|object|measobjldn|moid|mo|dn|ldn|对象名称|e?n?cgi|eci|nci",
    rf"{_CELL}(id|key|code|identity|no|num|number)|uniqueid|series(id|name)?|(square|grid|item|object)id",
    r".+cellname|.+小区名称",
    rf"local{_CELL}(id)?|l?ci|lcrid|sector(id|name)?|小区(id|标识|号|编号)?|本地小区标识|cnum|location",
    r".+cellid",
)
_SITE = r"site|[eg]?nodeb|[eg]nb|erbs|(mr|ln|nr|w)?bts|node|ne|managedelement|mecontext|station|basestation"
SITE = Heading(rf"({_SITE})(name)?|(网元|基站|站点)名称", rf"({_SITE})(id|code|key)|网元|基站|站点|基站id")
COUNTER = Heading(r"(kpi|counter|metric|indicator|field|variable)(name)?|指标(名称)?")
# Text that describes a row and never names its cell.
REMARK = Heading(
    r".*(status|reliab|remark|comment|note|quality|suspect|integrity|weekday|dayof|holiday).*"
    r"|units?|day|month|dst|flag|source|host|vendor|tech(nology)?|capacity|备注"
)
UNIT, CAPACITY = Heading(r"units?|uom|单位"), Heading(r"capacity")
# Numbers that identify or place a row and are never its traffic.
SERIAL = Heading(
    r"|index(level\d)?|unnamed\d*|row(num|number)?|no|序号|id|pci|tac|lac|mcc|mnc|plmn|e?arfcn|band"
    r"|lat(itude)?|lon(gitude)?|azimuth|week|quarter|year|month|day|(sub)?network(id)?|子网(id)?"
)
TIME = Heading(
    r"ts|t|ds|time|timestamp|datetime|date",
    r"(result|start|begin|end|stop|period|collect(ion)?|unix|utc|local|event|report|hour|sample)*"
    r"(time|date|datetime|timestamp|ts|epoch|start|begin|end)(id|key|utc|interval|start|end|stamp|[mun]?s)*"
    r"|.*时间|日期|zeit|datum|zeitstempel|fecha|fechahora",
)
BOOKKEEPING = Heading(
    r".*(export|load|insert|creat|updat|modif|generat|ingest|receiv|version|revision|batch).*"
)
YEAR, MONTH, DAY = Heading(r"year(id)?|年"), Heading(r"month(id)?|月"), Heading(r"day(id|ofmonth)?|日")
HOUR = Heading(
    r"(start)?(hour|hr|hh)(id|key|ofday|ending|no)?|he|h?ora|heure|stunde|uhrzeit|小时|时", r"time|时间"
)
MINUTE = Heading(r"min(ute)?(id|key)|minute|min|mm|分钟?")
ZONE = Heading(r"(time)?zone|tz|(utc|gmt|tz|time|timezone)?offset")
PERIOD = Heading(
    r"(gran(ularity)?(period)?|period(duration|length)?|interval|duration|gp|rop|resolution)"
    r"(s|secs?|seconds|mins?|minutes)?|.*粒度|.*周期"
)

_END = re.compile(
    r"(?<![a-z])(period|intervall?|time|hour|date)?(end|ending|ende|stop|fin|fine|fim)(time|date|ts|zeit|of)*"
    r"(stamp|utc|local|period|punkt)?(?![a-z])|结束|^(to|until|bis|hasta|he)$"
)
_MEASURE = re.compile(
    r"(?<![a-z])(dl|ul|[kmgt]b(ps|its?|ytes?)?|erl(angs?)?|prbs?|rrc|users?|ues?|kpi|val|load|avg|max|mean|pm|count"
    r"|calls?|sms|data|rate|in|out)(?![a-z])"
    r"|value|vol(ume)?(?![a-z])|traffic|thr(ough)?p|payload|util|usage|bytes|bits|downlink|uplink|internet|percent|%"
    r"|^m\d{4,5}c\d+$|流量|话务|用户|率"
)


def _parted(name: str) -> str:
    """In lower case, with the words of endTime set apart."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()


def marks_start(name: str) -> bool:
    """Whether the heading of a column of times says that they are the starts of periods."""
    return (
        re.search(r"start|begin|anfang|d[eé]but|in[ií][cz]io|开始|^(from|von|desde)$", _parted(name))
        is not None
    )


def marks_end(name: str) -> bool:
    return _END.search(_parted(name)) is not None and not marks_start(name)


def measure_words(name: str) -> frozenset[str]:
    """The words by which a column's name sounds like a counter's and not like a cell's."""
    return frozenset(found[0] for found in _MEASURE.finditer(_parted(name)))


def stated_zone(name: str) -> str | None:
    """The zone in a heading such as UTC_DATETIME_ID or Time (GMT+8)."""
    found = re.search(r"(?i)(?:utc|gmt)\s?([+-]\d{1,2}(?::?\d\d)?)?", name)
    return found and f"UTC{found[1] or ''}"
