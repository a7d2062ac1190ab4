"""The sink that answers a sender's question about what became of its messages."""

from collections import OrderedDict, defaultdict
from contextlib import suppress

import msgspec

from streamfesn.daemon.sink import Applied
from streamfesn.daemon.store.ledger import Ledger, Publication
from streamfesn.wire.decode import Rejection
from streamfesn.wire.receipts import MOST_ASKED, Question, Receipt, digest
from streamfesn.wire.topics import QUESTION, Topics

_REMEMBERED = 20 * MOST_ASKED  # messages, so that several senders can be served beside a busy line


class ReceiptSink:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._outcomes: OrderedDict[int, list[Rejection]] = OrderedDict()  # by digest

    def write(self, ledger: Ledger, applied: Applied) -> None:
        rejections = defaultdict(list)
        for event in applied.events:
            if isinstance(event, Rejection):
                rejections[event.source].append(event)
        responses = self._topics.response("")
        for source, message in enumerate(applied.messages):
            if message.topic.endswith("/traffic") or message.topic.startswith(responses):
                self._outcomes[key := digest(message.payload)] = rejections.get(source, [])
                self._outcomes.move_to_end(key)
        if applied.messages and applied.messages[-1].topic.endswith(QUESTION):
            with suppress(msgspec.DecodeError, UnicodeError):
                question = msgspec.json.decode(applied.messages[-1].payload, type=Question)
                answer = msgspec.json.encode(self._receipt(question))
                ledger.post([Publication(self._topics.receipt(question.id), answer, is_reply=True)])
        while len(self._outcomes) > _REMEMBERED:
            self._outcomes.popitem(last=False)

    def _receipt(self, question: Question) -> Receipt:
        receipt = Receipt(missing=sum(key not in self._outcomes for key in question.digests))
        for key in question.digests:
            for one in self._outcomes.get(key, ()):
                receipt.add(Receipt(0, {one.kind: one.readings or 1}, {one.kind: one.reason}))
        return receipt
