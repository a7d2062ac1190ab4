"""The ways in which brokers differ, as `survey` finds them."""

from msgspec import Struct

REFUSED, FOLDED = " .", ".*"  # characters that NATS 2.9 refuses in a topic, and that RabbitMQ alters
EVER_UNSAFE = REFUSED + FOLDED  # a sender escapes them all: the daemon reads a name the same either way


class Traits(Struct, frozen=True, kw_only=True):
    unsafe: str = ""  # characters that a topic level cannot carry there, though MQTT allows them
    folds_dots: bool = False  # as RabbitMQ does, it delivers a topic's dots as slashes, and its * as +
    retains: bool = True
    tells_drops: bool = False  # it lets us subscribe to Mosquitto's count of them


def with_escaped(topic: str, characters: str) -> str:
    """Every topic that holds a name has it as its last level. Any URL decoder still reverses it."""
    if not characters:
        return topic
    start, slash, name = topic.rpartition("/")
    return start + slash + name.translate({ord(c): f"%{ord(c):02X}" for c in characters})
