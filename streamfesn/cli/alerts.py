from typing import Annotated

import typer

from streamfesn.cli._daemon_options import AsJson, Config, StateDir, state_folder

_COLUMNS = ("state", "start", "end", "stream", "cell", "kind", "cause", "summary")


def command(
    since: Annotated[str, typer.Option(metavar="TIME", help="For past alerts: an age, or a time.")] = "7d",
    cell: Annotated[str | None, typer.Option(metavar="NAME", help="Only this cell's own.")] = None,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="Only a group's, and its cells'.")] = None,
    stream: Annotated[str | None, typer.Option(metavar="NAME", help="Default: all.")] = None,
    as_json: AsJson = False,
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """List the alerts that are firing, and past ones."""
    import json
    import time
    from contextlib import closing

    from streamfesn.daemon.alert_history import entry
    from streamfesn.daemon.config import load_settings
    from streamfesn.daemon.store.alerts import FIRING, RESOLVED, AlertHistory, AlertSearch
    from streamfesn.daemon.store.ledger import Ledger
    from streamfesn.errors import InputError, StoreError
    from streamfesn.wire.times import moment

    search, ended_since = AlertSearch(stream, cell, group), moment(since, time.time())
    with closing(Ledger(state_folder(config, state_dir), read_only=True)) as ledger:
        if ledger.format == 1:
            raise StoreError("this state is of release 0.1.0; start the daemon once to upgrade it")
        history = AlertHistory(ledger)
        unset = stream is not None and stream not in load_settings(config, read_files=False).engine.streams
        if unset and not any(history.count(order, AlertSearch(stream)) for order in (FIRING, RESOLVED)):
            raise InputError(f"no stream {stream!r} is in the settings or has had an alert; check --config")
        found = [*history.find(FIRING, search), *history.find(RESOLVED, search._replace(since=ended_since))]
    alerts = [
        entry(kept, kept.firing) | {"state": "resolved" if kept.resolved else "firing"} for kept in found
    ]
    if as_json:
        print(json.dumps({"alerts": alerts}))
    elif alerts:
        from streamfesn.cli._tables import columns

        print(*columns(_COLUMNS, ([alert.get(name) for name in _COLUMNS] for alert in alerts)), sep="\n")
    else:
        print(f"No such alert is firing, and none has ended lately (--since {since}).")
