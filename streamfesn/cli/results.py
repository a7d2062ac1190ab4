import sys
import time
from contextlib import closing
from operator import itemgetter
from typing import Annotated

import typer

from streamfesn.cli._circuit_options import option
from streamfesn.cli._daemon_options import Config, StateDir
from streamfesn.errors import InputError

_COLUMNS = (
    *("id", "test", "ts", "pass", "verdict", "label", "truth", "labelled", "confidence", "distance", "shift"),
    *("part", "size", "candidates", "reason", "model", "meta"),
)
_in_columns = itemgetter(*_COLUMNS)


def command(
    circuit: Annotated[str, typer.Argument(metavar="CIRCUIT")],
    id: Annotated[str | None, option("ID", "Only this serial number.")] = None,
    since: Annotated[str | None, option("TIME", "Such as 7d, 8h or 2026-03-02T06:00.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only the tests that did not pass.")] = False,
    samples: Annotated[bool, typer.Option("--samples", help="Add each kept capture, as JSON.")] = False,
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """List a circuit's test records as CSV, oldest first."""
    from zoneinfo import ZoneInfo

    import msgspec

    from streamfesn.daemon.config import load_settings
    from streamfesn.daemon.store.ledger import Ledger
    from streamfesn.daemon.store.records import Record, Records, RecordSearch
    from streamfesn.files.csv_out import write_csv
    from streamfesn.wire.times import moment
    from streamfesn.wire.topics import DEFAULT_STREAM
    from streamfesn.wire.verdicts import record_fields, samples_fields

    settings = load_settings(config, state_dir=state_dir)
    zone = ZoneInfo(settings.engine.streams[DEFAULT_STREAM].forecast.timezone)
    start = moment(since, time.time(), zone) if since else None

    def row(record: Record) -> list[object]:
        said = record.test.verdict
        texts = {"pass": str(said.passed).lower(), "candidates": "|".join(said.candidates), "meta": said.meta}
        fields: list[object] = [*_in_columns(record_fields(record.test) | texts)]
        if samples:
            kept = records.with_samples(record).samples
            fields.append(kept and msgspec.json.encode(samples_fields(kept)).decode())
        return fields

    with closing(Ledger(settings.daemon.folder, read_only=True)) as ledger:
        if ledger.format == 1:
            raise InputError("the state is of a release that kept no records; start the daemon on it once")
        records = Records(ledger)
        if not list(records.find(RecordSearch(circuit), limit=1)):
            raise InputError(f"there is no record of a circuit {circuit!r}")
        found = records.find(RecordSearch(circuit, id, since=start, passed=False if failed else None))
        write_csv(sys.stdout, [*_COLUMNS, *["capture"] * samples], map(row, found))
