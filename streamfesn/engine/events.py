"""What comes out of the engine. A sink, such as MQTT, takes the events that it has a use for."""

from typing import TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.circuits.labels import Outcome
from streamfesn.circuits.records import Board, Verdict
from streamfesn.traffic.alerts.alert import Alert
from streamfesn.wire.decode import Rejection


class AlertChanged(Struct):
    """An alert has fired or resolved."""

    stream: str
    alert: Alert
    groups: list[str] = []  # that its cell lies in, the largest first


class ForecastsChanged(Struct):
    """The forecasts stay in the engine, where newer ones replace them. `Engine.forecasts` gives them."""

    stream: str
    rows: NDArray[np.int64]


class ForecastsCleared(Struct):
    stream: str
    cells: list[str]


class Judged(Struct):
    circuit: str
    verdict: Verdict
    source: int  # index of the message that held the response


class LabelAnswered(Struct):
    circuit: str
    id: str
    outcome: Outcome
    source: int


class BoardChanged(Struct):
    """It holds only the tests that are new or have changed."""

    circuit: str
    board: Board
    remember: int  # the circuit's setting


class CommandRefused(Struct):
    reason: str


Event: TypeAlias = (
    AlertChanged
    | ForecastsChanged
    | ForecastsCleared
    | Judged
    | LabelAnswered
    | BoardChanged
    | Rejection
    | CommandRefused
)
