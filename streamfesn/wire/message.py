"""An MQTT message. Intake needs this record alone, and so does without numpy."""

from msgspec import Struct


class Message(Struct, array_like=True, gc=False):
    """An MQTT message as the inbox keeps it. Times are seconds since 1970."""

    topic: str
    payload: bytes
    arrival: float
    waited: bool = False  # retained or queued in the broker, so `arrival` says nothing of its age
    first_arrival: float | None = None  # set when a quarantined message is retried
    redelivered: bool = False  # the broker says that it may have sent it before
    response_topic: str | None = None  # MQTT 5's, of a sender that waits for the answer
    correlation: bytes | None = None
    packet_id: int = 0  # which a redelivery keeps
