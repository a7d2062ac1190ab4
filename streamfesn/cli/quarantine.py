from contextlib import closing
from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Config, StateDir, state_folder
from streamfesn.terminal import print_json

_QUOTED_BYTES = 200


def command(
    ids: Annotated[list[int] | None, typer.Argument(metavar="[ID]...", help="Default: all.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Give them to the daemon again.")] = False,
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """List rejected messages as JSON lines, or retry them."""

    from streamfesn.daemon import control
    from streamfesn.daemon.store.ledger import Ledger
    from streamfesn.wire.encode import iso

    folder = state_folder(config, state_dir)
    with closing(Ledger(folder)) as ledger:
        chosen = ids or ledger.quarantined_ids()
        if retry:
            print(f"{control.retry(folder, chosen):,} returned to the inbox")
            return
        for kept in ledger.quarantined(chosen):
            payload = kept.payload[: None if ids else _QUOTED_BYTES].decode(errors="replace")
            line = {
                "id": kept.id,
                "arrival": iso(int(kept.arrival)),
                "topic": kept.topic,
                "reason": kept.reason,
            }
            print_json(line | {"payload": payload}, indent=0)
