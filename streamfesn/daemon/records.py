"""Between the records and the engine: a batch is given the boards that it names, and a sink writes them.

The journal keeps a batch with its boards, so a replay needs no records, and is not misled by later ones.
"""

from collections.abc import Iterable

from streamfesn.circuits.records import Board
from streamfesn.daemon.sink import Applied
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.daemon.store.records import UNLABELLED_AT_ONCE, Records, writing
from streamfesn.engine.batch import Batch, Command, Input
from streamfesn.engine.events import BoardChanged
from streamfesn.wire.decode import Label


class RecordSink:
    def write(self, ledger: Ledger, applied: Applied) -> None:
        if changes := [event for event in applied.events if isinstance(event, BoardChanged)]:
            with writing(ledger) as records:
                for change in changes:
                    records.write(change.circuit, change.board, change.remember)


def attach_boards(batch: Batch, ledger: Ledger, uncommitted: Iterable[Applied] = ()) -> None:
    records = Records(ledger)
    wanted: dict[tuple[str, str], list[tuple[str | None, int | None]]] = {}
    if isinstance(batch, Input):
        for item in batch.decoded.circuits:
            if isinstance(item, Label):
                wanted.setdefault((item.circuit, item.id), []).append((item.label, item.test))
            else:  # it brings its own samples, and so names no recorded test
                labels = wanted.setdefault((item.circuit, item.waveform.id), [])
                labels += [(item.waveform.label, 0)] if item.waveform.label else []
    elif isinstance(batch, Command) and batch.action == "unlabel":
        for id, number in records.labelled(batch.name, batch.since, batch.now, UNLABELLED_AT_ONCE):
            wanted.setdefault((batch.name, id), []).append((None, number))
    if not wanted:
        return
    boards: dict[tuple[str, str], Board] = {
        key: records.board(*key, labels) for key, labels in wanted.items()
    }
    for event in (event for applied in uncommitted for event in applied.events):
        if isinstance(event, BoardChanged) and (key := (event.circuit, event.board.id)) in boards:
            boards[key] = boards[key].updated(event.board)
    assert isinstance(batch, Input | Command)
    batch.boards = [
        (circuit, board) for (circuit, _), board in boards.items() if board.tests or board.waiting
    ]
