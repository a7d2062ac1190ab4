"""Tables with a waveform or a feature vector in each row."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamfesn.circuits.spelling import label_key
from streamfesn.errors import InputError
from streamfesn.files import fields
from streamfesn.files.numbers import Form
from streamfesn.files.skips import Skips
from streamfesn.files.sources.grids import Grid
from streamfesn.files.waveforms.samples import read_block, refuse_unreadable
from streamfesn.files.waveforms.table_layout import TableLayout
from streamfesn.wire.records import Waveform

_FLOAT = re.compile(r"-?\d\.\d+e[-+]\d\d")
_ID = re.compile(r"\w\S*|\w.*\d")  # unlike a code fence, a comment, or words such as End of report
_YES = ("1", "1.0", "true", "yes")


def read_table(grid: Grid, layout: TableLayout, name: str, skips: Skips) -> list[Waveform]:
    """Rows without an id are called `name`:1, `name`:2 and so on."""
    if not layout.samples:
        raise InputError("no column holds samples")
    roles, width = layout.roles, len(layout.samples)
    figures = [role for role in ("rate_hz", "size") if role in roles]
    numbers = [*layout.samples, *(roles[role] for role in figures)]
    words = {role: n for role, n in roles.items() if role not in figures}
    if grid.separator:
        words["beyond"] = max(n for n, heading in enumerate(layout.names) if heading) + 1
    block = read_block(grid, layout.body, numbers, list(words.values()))
    labels, ids, parts, simulated, beyond = (
        [fields.unguarded(text) for text in block.texts[words[role]]]
        if role in words
        else [""] * len(block.lines)
        for role in ("label", "id", "part", "simulated", "beyond")
    )
    named = np.array([bool(label or id) for label, id in zip(labels, ids, strict=True)])
    filled = (block.forms != Form.MISSING).any(axis=1)
    keep = (block.forms < Form.MISSING).any(axis=1)
    if not keep.any():
        raise InputError("there are no samples below its header")
    # A board with no samples at all still gets its verdict. A last such row needs an id, or is a footer.
    among = np.flip(np.flip(keep).cumsum() > 0) & (keep.cumsum() > 0)
    has_id = np.array([_ID.fullmatch(id) is not None for id in ids])
    keep |= named & ~filled & (among | has_id)
    totals = [fields.is_total(label) or fields.is_total(id) for label, id in zip(labels, ids, strict=True)]
    keep &= ~np.array(totals)
    if "label" in roles and not layout.names[roles["label"]].isdecimal():
        keep &= np.array(labels) != layout.names[roles["label"]]  # the header again
    if (left := ~keep & (named | filled)).any():
        skips.add("Rows skipped as no waveform", left.sum(), f"row {block.lines[left.argmax()]}")
    refuse_unreadable(block, keep, [layout.names[n] for n in numbers])
    labels = _one_spelling(labels, skips)
    waveforms = []
    for count, row in enumerate(np.flatnonzero(keep), 1):
        if fields.is_number(beyond[row]):
            raise InputError(f"row {block.lines[row]} has more numbers than the header has names")
        stated = {
            role: x for role, x in zip(figures, block.values[row, width:].tolist(), strict=True) if x > 0
        }
        waveforms.append(
            Waveform(
                ids[row] or f"{name}:{count}",
                block.values[row, :width],
                stated.get("rate_hz"),
                labels[row] or None,
                layout.probes,
                part=parts[row] or None,
                size=stated.get("size"),
                simulated=simulated[row].lower() in _YES,
            )
        )
    return waveforms


def _one_spelling(labels: Sequence[str], skips: Skips) -> list[str]:
    """A label typed `nf` or `NF.` among many `NF` is the same class. 1.0000000e+00 is the class 1."""
    labels = [f"{float(label):.15g}" if _FLOAT.fullmatch(label) else label for label in labels]
    usual: dict[str, str] = {}
    spelt = {}
    for label, count in Counter(labels).most_common():
        spelt[label] = usual.setdefault(label_key(label), label)
        if spelt[label] != label:
            skips.add("Labels read in their usual spelling", count, f"{label!r} as {spelt[label]!r}")
    return [spelt[label] for label in labels]
