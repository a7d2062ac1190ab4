"""The inbox's entries, cut into portions so that none holds the engine for long."""

from collections import deque

import msgspec

from streamfesn.daemon.store.inbox import Cursor, Inbox
from streamfesn.engine.batch import Command
from streamfesn.wire.message import Message
from streamfesn.wire.topics import QUESTION, Topics

# A portion's work is reckoned in bytes of traffic, and comes to about a tenth of a second.
_PORTION = 2 << 20
_A_MESSAGE = 150  # so a portion has about 10,000 single readings
_A_BOARD = _PORTION // 32  # a response or a label, which may bring a refit

_messages = msgspec.msgpack.Decoder(list[Message])
_command = msgspec.msgpack.Decoder(Command)


class Backlog:
    def __init__(self, inbox: Inbox, cursor: Cursor, topics: Topics) -> None:
        self.cursor = cursor  # after the last portion that was taken
        self._inbox = inbox
        self._boards = (topics.response(""), topics.label(""))
        self._entry = 0  # the one that `_rest` is left of
        self._rest: deque[Message] = deque()

    def take(self) -> Command | list[Message]:
        """The next command, or the next messages; none if the inbox holds no more."""
        portion: list[Message] = []
        work = 0
        while work < _PORTION:
            if not self._rest:
                if (entry := self._inbox.after(self.cursor.entry)) is None or (entry.is_command and portion):
                    break
                if entry.is_command:
                    self.cursor = Cursor(entry.id)
                    return _command.decode(entry.body)
                self._entry, self._rest = (
                    entry.id,
                    deque(_messages.decode(entry.body)[self.cursor.messages :]),
                )
            before = len(portion)
            while self._rest and work < _PORTION:
                portion.append(message := self._rest.popleft())
                work += len(message.payload) + (
                    _A_BOARD if message.topic.startswith(self._boards) else _A_MESSAGE
                )
                if message.topic.endswith(QUESTION):  # it is about those before it, and so comes last
                    work = _PORTION
            taken = self.cursor.messages + len(portion) - before
            self.cursor = Cursor(self.cursor.entry, taken) if self._rest else Cursor(self._entry)
        return portion
