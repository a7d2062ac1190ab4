"""When the model is brought up to date with its examples: by an update of some classes, or by a refit.

Refits are rationed by counting, not by a clock, so that a replay gives the same verdicts. Each example
learned and each response judged earns credit, and a refit costs one for each example. So a correction
takes effect at once, while a flood of them refits once in a tenth as many messages as there are examples.
"""

from msgspec import Struct

_REFIT_SHARE = 0.4  # of the examples are new, or...
_REFIT_GROWTH = 4  # ...one class has grown this many times: the components no longer suit the examples
_UPDATE_SHARE = 0.2  # of a class's examples are new: update that class
_EARNED = 10  # by a message; four times what the refits of ordinary learning cost
_OVERHEAD = 100  # the cost of a refit of no examples
_MOST_CREDIT = 42_000  # twenty refits of the default number of examples


class Schedule(Struct):
    fitted: dict[str, int] = {}  # by class, the examples that there were at the refit
    pending: dict[str, int] = {}  # by class, how many of its newest examples the model has not seen
    due: list[str] = []  # the classes to update
    changes: int = 0  # since the refit
    stale: bool = False  # a refit is wanted
    credit: int = _MOST_CREDIT

    def earn(self, messages: int = 1) -> None:
        if self.credit < _MOST_CREDIT:
            self.credit = min(self.credit + _EARNED * messages, _MOST_CREDIT)

    def learned(self, label: str, count: int, total: int) -> None:
        """Note one more example, of a class that now has `count`, among `total`."""
        self.earn()
        if self.stale:
            return
        self.changes += 1
        self.pending[label] = pending = self.pending.get(label, 0) + 1
        self.stale = (
            count >= _REFIT_GROWTH * self.fitted.get(label, 0) or self.changes >= _REFIT_SHARE * total
        )
        if pending >= _UPDATE_SHARE * count and label not in self.due:
            self.due.append(label)

    def may_refit(self, total: int) -> bool:
        return self.credit >= total + _OVERHEAD

    def refitted(self, counts: dict[str, int]) -> None:
        self.credit = max(self.credit - sum(counts.values()) - _OVERHEAD, 0)
        self.fitted, self.pending, self.due, self.changes, self.stale = counts, {}, [], 0, False
