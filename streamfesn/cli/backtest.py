"""`streamfesn backtest`: replay a history and score its forecasts."""

from contextlib import ExitStack, closing
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer

from streamfesn.cli._daemon_options import as_the_stream_reads
from streamfesn.cli._options import Files, traffic_flags
from streamfesn.errors import InputError
from streamfesn.files.options import FileOptions
from streamfesn.terminal import print_json


def _option(metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False, **more)


@traffic_flags
def command(
    context: typer.Context,
    files: Files,
    options: FileOptions,
    horizon: Annotated[int | None, _option("H", "Hours to forecast, up to 168; default: 24.")] = None,
    last: Annotated[int | None, _option("HOURS", "Score only each cell's last HOURS.", min=1)] = None,
    forecasts: Annotated[Path | None, _option("OUT.csv", "Write the scored forecasts here.")] = None,
    report: Annotated[Path | None, _option("OUT.html", "Write the scores here, with charts.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print every score as JSON.")] = False,
    level: Annotated[float | None, _option("SHARE", "Level of the intervals; default: 0.9.")] = None,
    country: Annotated[str | None, _option("CODE", "Country of the public holidays, such as IT.")] = None,
    holidays: Annotated[str | None, _option("DATE[,DATE]", "More holidays, such as 2026-12-24.")] = None,
    preset: Annotated[
        Literal["default", "paper"] | None, typer.Option(help="The model; paper is the published recipe.")
    ] = None,
    config: Annotated[Path | None, _option("FILE", "Take the other settings from the daemon's TOML.")] = None,
    stream: Annotated[str, typer.Option(metavar="NAME", help="The stream of --config.")] = "traffic",
) -> None:
    """Replay a traffic history, and score its forecasts."""
    from streamfesn.cli._backtest_output import print_scores, progress_bar
    from streamfesn.daemon.config import load_settings
    from streamfesn.files.forecast_csv import ForecastFile
    from streamfesn.files.traffic.reader import read_traffic
    from streamfesn.traffic.backtest.replay import backtest
    from streamfesn.web.reports import check_destination, write_backtest

    chosen, options = as_the_stream_reads(context, options, load_settings(config), stream)
    flags = {"horizon": horizon, "level": level, "country": country, "preset": preset}
    given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    if holidays is not None:
        given["holidays"] = _dates(holidays)
    settings = msgspec.structs.replace(chosen.forecast, timezone=options.timezone, **given)
    if forecasts and forecasts.exists() and any(f.exists() and forecasts.samefile(f) for f in files):
        raise InputError(f"--forecasts {forecasts} is also an input, and would be overwritten")
    if report:
        check_destination(report, [*files, forecasts, config])

    readings = read_traffic(files, options)
    with ExitStack() as stack:
        out = None
        if forecasts:
            bounds = settings.minimum, settings.maximum
            out = stack.enter_context(closing(ForecastFile(forecasts, readings.names, bounds)))
        advance = stack.enter_context(progress_bar(len(readings)))
        result = backtest(readings, settings, last, out.add if out else None, advance)

    if report:
        write_backtest(report, files, result)
    if json:
        print_json(msgspec.structs.replace(result, examples=[]))
    else:
        print_scores(result)


def _dates(text: str) -> tuple[date, ...]:
    try:
        return tuple(date.fromisoformat(day) for day in text.replace(",", " ").split())
    except ValueError as error:
        raise InputError(f"--holidays takes dates such as 2026-12-24: {error}") from None
