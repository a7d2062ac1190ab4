"""The command line. Each public module here is one command: its function `command`.

Commands import the models inside their bodies, which keeps `--help` quick.
"""

import atexit
import gc
import os
import pkgutil
import sqlite3
import sys
from importlib import import_module
from typing import Annotated

import typer

from streamfesn.errors import InputError, StoreError
from streamfesn.terminal import printable


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"streamfesn {version('streamfesn')}")
        raise typer.Exit


def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Their callbacks do the work."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Streaming cell-traffic forecasts and circuit fault labels over MQTT.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_common_options)
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            app.command(module.name.replace("_", "-"))(import_module(f"{__name__}.{module.name}").command)
    return app


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small: more threads only spin
    gc.set_threshold(50_000)  # imports make a million lasting objects, which the collector would keep walking
    atexit.register(gc.freeze)
    try:
        build_app()(prog_name="streamfesn")
    except (InputError, StoreError, OSError, sqlite3.Error) as error:
        print(printable(f"streamfesn: {error}"), file=sys.stderr)
        sys.exit(2)
