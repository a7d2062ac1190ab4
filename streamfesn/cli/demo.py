from typing import Annotated

import typer

from streamfesn.errors import InputError


def command(
    port: Annotated[int, typer.Option(help="Of the embedded broker, on loopback; default: a free one.")] = 0,
    http: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Of the status page; default: 127.0.0.1:9472, or a free port."
        ),
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="Stop after showing results for this long.")] = None,
) -> None:
    """Run the daemon on simulated data, with an embedded broker."""
    from importlib.util import find_spec

    if find_spec("amqtt") is None:
        raise InputError("the demo needs the extra `demo`: in a clone, run pip install '.[demo]'")

    from streamfesn.cli._demo.show import show

    show(port, http, seconds)
