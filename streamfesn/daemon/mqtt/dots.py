"""Names, where a broker delivers a dot as a slash: `traffic/10.0.0.7` as `traffic/10/0/0/7`."""

from collections.abc import Callable, Iterable

from streamfesn.engine.engine import Engine
from streamfesn.wire.message import Message
from streamfesn.wire.topics import Topics, unescape


def restore_dots(messages: Iterable[Message], topics: Topics, engine: Engine) -> None:
    """A name's slash has its escape, so a bare one is a dot, unless the name is known with its slashes."""
    finders: dict[str, Callable[[str], object]] = {
        f"{topics.traffic(name)}/": stream.fleet.find for name, stream in engine.streams.items()
    }
    finders |= dict.fromkeys((topics.response(""), topics.label("")), engine.stations.get)
    for message in messages:
        for root, find in finders.items():
            if message.topic.startswith(root):
                name = message.topic.removeprefix(root)
                if find(unescape(name)) is None:
                    message.topic = root + name.replace("/", ".").replace("+", "*")
