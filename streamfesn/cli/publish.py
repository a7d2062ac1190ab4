import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Broker, Config, Protocol, StreamName, as_the_stream_reads
from streamfesn.cli._options import Channel, Files, LabelColumn, traffic_flags
from streamfesn.cli._progress import progress_bar
from streamfesn.errors import InputError
from streamfesn.files.options import FileOptions
from streamfesn.terminal import printable


@traffic_flags
def command(
    context: typer.Context,
    files: Files,
    options: FileOptions,
    broker: Broker = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print CSV instead of sending.")] = False,
    stream: StreamName = None,
    circuit: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of waveforms; default: the first file's name.")
    ] = None,
    labels: Annotated[bool, typer.Option(help="Send waveforms with their labels, to be learned.")] = True,
    channel: Channel = None,
    label: LabelColumn = None,
    config: Config = None,
    protocol: Protocol = None,
) -> None:
    """Send a traffic history or waveforms to the daemon. Exits with 1 if any is refused, or may be lost."""
    import msgspec

    from streamfesn.daemon.config import load_settings
    from streamfesn.daemon.mqtt.uploader import Uploader
    from streamfesn.files.csv_out import write_csv, write_readings
    from streamfesn.files.traffic.reader import read_traffic
    from streamfesn.files.waveforms.reader import holds_waveforms, read_waveforms
    from streamfesn.wire.encode import readings_payloads, response_payload
    from streamfesn.wire.topics import DEFAULT_STREAM

    settings = load_settings(config, broker=broker, protocol=protocol)
    topics = settings.broker.topics
    payloads: Iterator[tuple[bytes, int]]
    if holds_waveforms(files[0], options, circuit or channel or label):
        if stream:
            raise InputError(
                "--stream is for traffic; to read this as traffic, give --cell, --time or --value"
            )
        waves = [
            wave
            for file in files
            for wave in read_waveforms(file, channel, options.encoding, label=label, lasting_ids=True)
        ]
        if not labels:
            waves = [msgspec.structs.replace(wave, label=None) for wave in waves]
        if dry_run:
            rows = [(wave.id, wave.label, wave.by_probe.shape[1], wave.rate_hz) for wave in waves]
            write_csv(sys.stdout, ("id", "label", "samples", "rate_hz"), rows)
            return
        topic = topics.response(circuit or _circuit_of(files[0]))
        payloads, count = ((response_payload(wave), 1) for wave in waves), len(waves)
        summary = f"{count:,} responses"
    else:
        if stream is None or stream in settings.engine.streams:  # the daemon's config need not be at hand
            _, options = as_the_stream_reads(context, options, settings, stream)
        readings = read_traffic(files, options)
        if dry_run:
            write_readings(sys.stdout, readings)
            return
        topic = topics.traffic(stream or DEFAULT_STREAM, None)
        payloads, count = readings_payloads(readings), len(readings)
        summary = f"{len(readings):,} readings of {len(readings.names):,} cells"

    with progress_bar("Sending") as on_progress, closing(Uploader(settings.broker)) as uploader:
        uploader.upload(topic, _shown(payloads, count, on_progress))
    receipt = uploader.receipt
    lines = [f"sent {summary} to {topic}"]
    if refused := sum(receipt.refused.values()):
        lines.append(f"the daemon refused {refused:,} of them, and keeps them in its quarantine:")
        lines += [f"  {n:,} such as: {receipt.reasons[kind]}" for kind, n in receipt.refused.items()]
    if receipt.missing:
        lines.append(
            f"the daemon knows nothing of {receipt.missing:,} messages: the broker dropped them, "
            "or the daemon has restarted. It is safe to send the readings again"
        )
    if uploader.unconfirmed:
        lines.append(f"what becomes of them is not known: {uploader.unconfirmed}")
    elif not (refused or receipt.missing):
        lines.append("the daemon took them all")
    print(*map(printable, lines), sep="\n", file=sys.stderr)
    if refused or receipt.missing or uploader.may_be_lost:
        raise typer.Exit(1)


def _shown(
    payloads: Iterator[tuple[bytes, int]], total: int, show: Callable[[float], None]
) -> Iterator[bytes]:
    done = 0
    for payload, count in payloads:
        yield payload
        show((done := done + count) / total)


def _circuit_of(file: Path) -> str:
    if (name := file.resolve().name.partition(".")[0]) in ("", "-"):
        raise InputError("name the circuit with --circuit")
    return name
