"""Mosquitto's count of the messages that it dropped, carried across its restarts. Other brokers have none."""

from msgspec import Struct

_UPTIME, _DROPPED = "$SYS/broker/uptime", "$SYS/broker/publish/messages/dropped"
TOPICS = [_UPTIME, _DROPPED]  # in this order, so that a restart is known before its count


class Drops(Struct):
    total: int | None = None  # None until the broker has told
    told: int = 0  # since the broker's own start
    told_at: float = 0.0  # when that last changed

    def hear(self, topic: str, payload: bytes, now: float) -> int:
        """Take a message of `TOPICS`, and return how many more have been dropped."""
        word = payload.partition(b" ")[0]  # as in "120 seconds"
        if not (word.isdigit() and len(word) < 19):
            return 0
        number = int(word)
        if topic == _UPTIME and now - number > self.told_at:
            self.told = 0
        if topic != _DROPPED:
            return 0
        more = number - self.told if number >= self.told else number
        if number != self.told:
            self.told, self.told_at = number, now
        self.total = (self.total or 0) + more
        return more
