from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._circuit_options import option
from streamfesn.cli._daemon_options import Broker, Config, Protocol
from streamfesn.cli._options import Channel, Encoding
from streamfesn.errors import InputError


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="One capture; - is standard input.")],
    circuit: Annotated[str, option("NAME", "The circuit that the board is.")],
    id: Annotated[str | None, option("ID", "The board's serial number; default: as `publish` gives.")] = None,
    meta: Annotated[
        list[str] | None, option("KEY=VALUE", "Kept with the test, as lot=7. Repeatable.")
    ] = None,
    rate: Annotated[float | None, option("HZ", "Sample rate, if the file states none.", min=1e-6)] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="To wait for the verdict.")] = 30,
    channel: Channel = None,
    encoding: Encoding = None,
    config: Config = None,
    broker: Broker = None,
    protocol: Protocol = None,
) -> None:
    """Test one board: exits with 0 for a pass, 1 for a fail, 2 for no verdict."""
    import json
    from contextlib import closing

    from streamfesn.daemon.config import load_settings
    from streamfesn.daemon.mqtt.tester import Tester
    from streamfesn.files.waveforms.reader import read_waveforms
    from streamfesn.wire.payloads import name_of
    from streamfesn.wire.records import Waveform

    settings = load_settings(config, broker=broker, protocol=protocol).broker
    if odd := [pair for pair in meta or [] if "=" not in pair]:
        raise InputError(f"--meta takes KEY=VALUE, unlike {odd[0]!r}")
    fields = dict(pair.split("=", 1) for pair in meta or [])
    read, *more = read_waveforms(file, channel, encoding, rate_hz=rate, lasting_ids=True)
    if more:
        raise InputError(f"{file} holds {len(more) + 1:,} captures; `streamfesn publish` sends many")
    # A label in the file stays there: a test must not teach.
    waveform = Waveform(name_of(read.id if id is None else id, "id"), read.samples, read.rate_hz or rate)
    waveform.probes, waveform.meta = read.probes, json.dumps(fields) if fields else read.meta
    with closing(Tester(settings, name_of(circuit, "circuit"), waveform)) as tester:
        verdict = tester.verdict(timeout)
    print(json.dumps(verdict))
    if verdict.get("verdict") == "untrained":  # no fault of the board's, so it must not go to repair
        raise InputError(f"the circuit {circuit!r} is not trained: check its name, or publish examples")
    raise typer.Exit(0 if verdict.get("pass") is True else 1)
