"""The flags of commands that replay a history: the settings that a daemon's stream would have."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from msgspec import Struct

from streamfesn.cli._daemon_options import Config, StreamName, as_the_stream_reads
from streamfesn.cli._options import as_flags
from streamfesn.errors import InputError
from streamfesn.files.options import FileOptions

if TYPE_CHECKING:
    from streamfesn.engine.settings import StreamSettings


def option(metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False, **more)


_FLAGS: dict[str, Any] = {
    "horizon": Annotated[int | None, option("H", "Hours to forecast, up to 168; default: 24.")],
    "level": Annotated[float | None, option("SHARE", "Level of the intervals; default: 0.9.")],
    "country": Annotated[
        str | None, option("CODE", "Whose holidays apply: IT, DE-BY or none. By default the zone's.")
    ],
    "holidays": Annotated[str | None, option("DATE[,DATE]", "More holidays, such as 2026-12-24.")],
    "preset": Annotated[
        Literal["default", "paper"] | None, typer.Option(help="The model; paper is the published recipe.")
    ],
    "capacity": Annotated[float | None, option("VALUE", "Of each cell that --capacity-file does not list.")],
    "capacity_file": Annotated[Path | None, option("FILE", "Rows of cell,capacity.")],
    "groups_file": Annotated[Path | None, option("FILE", "Rows of cell,group.")],
    "windows_file": Annotated[Path | None, option("FILE", "Rows of cell,start,end,kind[,factor][,repeat].")],
    "quiet_share": Annotated[float | None, option("SHARE", "Of capacity, that is quiet; default: 0.3.")],
    "quiet_probability": Annotated[float | None, option("SHARE", "That quiet windows hold; default: 0.95.")],
    "config": Config,
    "stream": StreamName,
}


class StreamFlags(Struct, kw_only=True):
    config: Path | None
    stream: str | None
    given: dict[str, Any]  # the other flags, by their settings' names

    def settings(self, context: typer.Context, options: FileOptions) -> tuple["StreamSettings", FileOptions]:
        """The stream's settings under these flags, and how its files are read."""
        from streamfesn.daemon.config import load_settings
        from streamfesn.sheets.settings import with_settings

        stream, options = as_the_stream_reads(context, options, load_settings(self.config), self.stream)
        given = self.given | (
            {"holidays": _dates(self.given["holidays"])} if "holidays" in self.given else {}
        )
        return with_settings(stream, options, given), options

    def check_output(self, flag: str, output: Path, others: Iterable[Path | None]) -> None:
        """Refuse before the work, not after it. `others` are the command's other files."""
        for other in (*others, self.config, *self.given.values()):
            if isinstance(other, Path) and (
                output.resolve() == other.resolve()
                or (output.exists() and other.exists() and output.samefile(other))
            ):
                raise InputError(f"{flag} {output} is also an input or output, and would be overwritten")
        if output.is_dir() or not output.parent.is_dir():
            raise InputError(f"{flag} {output} must name a file in a folder that exists")


def _stream_flags(config: Path | None = None, stream: str | None = None, **flags: Any) -> StreamFlags:
    return StreamFlags(config=config, stream=stream, given={k: v for k, v in flags.items() if v is not None})


stream_flags = as_flags("flags", _stream_flags, _FLAGS, dict.fromkeys(_FLAGS))


def _dates(text: str) -> tuple[date, ...]:
    try:
        return tuple(date.fromisoformat(day) for day in text.replace(",", " ").split())
    except ValueError as error:
        raise InputError(f"--holidays takes dates such as 2026-12-24: {error}") from None
