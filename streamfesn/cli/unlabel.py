import time
from contextlib import closing
from typing import Annotated

import typer

from streamfesn.cli._circuit_options import option
from streamfesn.cli._daemon_options import Config, StateDir


def command(
    circuit: Annotated[str, typer.Argument(metavar="CIRCUIT")],
    since: Annotated[str, option("TIME", "Such as 8h or 2026-03-02T06:00.")],
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """Withdraw the labels that a circuit was given since some time."""
    from zoneinfo import ZoneInfo

    from streamfesn.daemon.config import load_settings
    from streamfesn.daemon.control import order
    from streamfesn.daemon.store.inbox import Inbox
    from streamfesn.daemon.store.ledger import Ledger
    from streamfesn.daemon.store.records import UNLABELLED_AT_ONCE, Records
    from streamfesn.wire.encode import iso
    from streamfesn.wire.times import moment
    from streamfesn.wire.topics import DEFAULT_STREAM

    settings, now = load_settings(config, state_dir=state_dir), time.time()
    folder, zone = settings.daemon.folder, ZoneInfo(settings.engine.streams[DEFAULT_STREAM].forecast.timezone)
    start = moment(since, now, zone)

    def left() -> int:
        with closing(Ledger(folder, read_only=True)) as ledger:
            return len(Records(ledger).labelled(circuit, start, now)) if ledger.format > 1 else 0

    # Each command withdraws a slice. Labels that were still in the inbox show after the first.
    count = left()
    while (outcome := order(folder, "unlabel", circuit, since=start)) == "done" and left():
        pass
    if outcome != "done":
        with closing(Inbox(folder)) as inbox, closing(Ledger(folder)) as ledger:
            slices = (left() + inbox.backlog(ledger.cursor)) // UNLABELLED_AT_ONCE
        for _ in range(slices):
            order(folder, "unlabel", circuit, since=start, patience=0)
    print(f"{outcome}: {count:,} labels since {iso(int(start))}")
