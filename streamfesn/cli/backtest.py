"""`streamfesn backtest`: replay a history and score its forecasts."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._options import Files, traffic_flags
from streamfesn.cli._progress import progress_bar
from streamfesn.cli._stream_options import StreamFlags, option, stream_flags
from streamfesn.files.options import FileOptions
from streamfesn.terminal import print_json


@traffic_flags
@stream_flags
def command(
    context: typer.Context,
    files: Files,
    options: FileOptions,
    flags: StreamFlags,
    last: Annotated[int | None, option("HOURS", "Score only each cell's last HOURS.", min=1)] = None,
    forecasts: Annotated[Path | None, option("OUT.csv", "Write the scored forecasts here.")] = None,
    outlooks: Annotated[Path | None, option("OUT.csv", "Write their outlooks here.")] = None,
    report: Annotated[Path | None, option("OUT.html", "Write the scores here, with charts.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print every score as JSON.")] = False,
) -> None:
    """Replay a traffic history, and score its forecasts."""
    from streamfesn.cli._backtest_output import print_scores
    from streamfesn.files.scored_files import ScoredFiles
    from streamfesn.files.traffic.reader import read_traffic
    from streamfesn.sheets.settings import replay_of
    from streamfesn.traffic.backtest.run import Scored, backtest
    from streamfesn.web.cell_charts import CellCharts
    from streamfesn.web.reports import check_destination, write_backtest

    stream, options = flags.settings(context, options)
    if forecasts:
        flags.check_output("--forecasts", forecasts, files)
    if outlooks:
        flags.check_output("--outlooks", outlooks, [*files, forecasts])
    if report:
        check_destination(report, [*files, forecasts, outlooks, flags.config])

    with progress_bar("Replaying") as on_progress:
        replay = replay_of(read_traffic(files, options), stream)
        charts = CellCharts(len(replay.names)) if report else None
        with closing(ScoredFiles(forecasts, outlooks, replay.names, stream.forecast)) as written:

            def keep(scored: Scored) -> None:
                written.add(scored)
                if charts:
                    charts.add(scored)

            result = backtest(
                *(replay, last, stream.alerts, stream.capacities),
                with_outlooks=outlooks is not None,
                on_scored=keep,
                on_progress=on_progress,
            )

    if report:
        write_backtest(report, files, result, charts or ())
    if json:
        print_json(result)
    else:
        print_scores(result)
