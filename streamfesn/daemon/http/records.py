"""The API's view of the test records."""

import time
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from streamfesn.circuits.diagnoser import VerdictName
from streamfesn.daemon.store.records import Records, RecordSearch
from streamfesn.errors import InputError
from streamfesn.wire.times import moment
from streamfesn.wire.verdicts import record_fields

Only: TypeAlias = Literal["passed", "failed", "escapes", "overruled"]


class Filters(Struct):
    """The query of /api/records and /api/trace."""

    circuit: str
    id: str | None = None
    test: int | None = None
    q: str | None = None
    since: str | None = None
    until: str | None = None
    only: Only | None = None
    verdict: VerdictName | None = None
    label: str | None = None
    truth: str | None = None
    before: int | None = None

    @classmethod
    def of(cls, query: dict[str, str]) -> "Filters":
        try:
            filters = msgspec.convert(query, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"the query is wrong: {error}") from None
        if not all(0 <= (number or 0) < 1 << 63 for number in (filters.test, filters.before)):
            raise InputError("test and before must be numbers that a record has")
        return filters

    def search(self, good: str) -> RecordSearch:
        since, until = (moment(text, time.time()) if text else None for text in (self.since, self.until))
        return RecordSearch(
            *(self.circuit, self.id, self.test, self.q, since, until),
            passed=None if self.only is None else self.only in ("passed", "escapes"),
            verdict=self.verdict,
            label=self.label,
            truth=good if self.only == "overruled" else self.truth,
            other_than=good if self.only == "escapes" else None,
            before=self.before,
        )


def page_of(records: Records, search: RecordSearch, count: int) -> dict[str, Any]:
    """Newest first. `next` is the `before` of the following page."""
    found = list(records.find(search, newest_first=True, limit=count + 1))
    rows = [record_fields(each.test) | {"has_samples": records.has_samples(each)} for each in found[:count]]
    return {"records": rows, "next": found[count - 1].row if len(found) > count else None}
