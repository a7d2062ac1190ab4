"""The flags that file commands share.

A command that reads traffic takes `options: FileOptions` and wears `@traffic_flags`, which shows that one
parameter to typer as a flag for each field.
"""

import functools
import inspect
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from msgspec.structs import asdict

from streamfesn.files.options import FileOptions


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Files or folders; - is standard input.")
]
Encoding = Annotated[str | None, _text("NAME", "Text encoding, if not UTF-8: gbk, cp1252, utf-16...")]
Channel = Annotated[str | None, _text("NAME[,NAME]", "Channels to read as probes; default: all.")]
LabelColumn = Annotated[str | None, _text("COLUMN", "Column of labels in a table of waveforms, such as 1.")]

_TRAFFIC_FLAGS: dict[str, Any] = {
    "timezone": Annotated[
        str,
        typer.Option(
            metavar="ZONE",
            envvar="STREAMFESN_TIMEZONE",
            help="Zone of the seasons, and of times that carry no offset.",
        ),
    ],
    "cell": Annotated[str | None, _text("COLUMN[,COLUMN]", "Column of cell names; several are joined by /.")],
    "time": Annotated[str | None, _text("COLUMN[,COLUMN]", "Column of times, or date, hour and minute.")],
    "value": Annotated[str | None, _text("COLUMN", "Column or counter to read; * for one column a cell.")],
    "time_format": Annotated[str | None, _text("STRPTIME", "Such as '%d/%m/%Y %H:%M'.")],
    "encoding": Encoding,
    "rollup": Annotated[
        Literal["sum", "mean", "max", "counter"] | None,
        typer.Option(
            help="How readings make an hour; counter is a running total. Default: as the file shows."
        ),
    ],
    "repeats": Annotated[
        Literal["last", "sum"] | None,
        typer.Option(help="Of rows with one cell and time: let the last stand, or add them up."),
    ],
    "period": Annotated[int | None, _text("MINUTES", "Length of one reading; default: as the file shows.")],
    "stamp": Annotated[
        Literal["start", "end"] | None,
        typer.Option(help="Which end of its period a time marks; default: as the file shows, else start."),
    ],
    "decimal": Annotated[
        Literal["point", "comma"] | None, typer.Option(help="Decimal mark, where 1,234 could be either.")
    ],
    "sheet": Annotated[list[str] | None, _text("NAME", "Sheet of a workbook; * for all. Repeatable.")],
    "minimum": Annotated[float, typer.Option(metavar="VALUE", help="Lower values are skipped.")],
}


def as_flags(
    parameter: str, build: Callable[..., Any], flags: dict[str, Any], defaults: dict[str, Any]
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A decorator that shows a command's `parameter` to typer as these `flags`, from which it is built."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_flags(**arguments: Any) -> None:
            built = build(**{name: arguments.pop(name) for name in flags})
            command(**arguments, **{parameter: built})

        keyword, own = inspect.Parameter.KEYWORD_ONLY, inspect.signature(command, eval_str=True).parameters
        parameters = [each.replace(kind=keyword) for name, each in own.items() if name != parameter]
        parameters += [
            inspect.Parameter(name, keyword, default=defaults[name], annotation=annotation)
            for name, annotation in flags.items()
        ]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate


def _file_options(**flags: Any) -> FileOptions:
    logging.basicConfig(format="%(message)s")  # the readers' reports go to stderr
    return FileOptions(**flags)


traffic_flags = as_flags("options", _file_options, _TRAFFIC_FLAGS, asdict(FileOptions()))
