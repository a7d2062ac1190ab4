"""The compiled pass over large text gives what the ordinary parser gives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.errors import InputError
from streamfesn.files.sources import delimited, numbering
from streamfesn.files.traffic.reader import read_files
from tests.files.test_traffic_tables import LAYOUTS, PIECES
from tests.support.files import saved


def outcome(path, large, block=1 << 20):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "LARGE", large)
        patch.setattr(delimited, "_SMALL_BLOCK", block)
        try:
            files = read_files([path])
        except InputError as error:
            return str(error)
    hours = files.hours
    return (
        hours.names,
        hours.cell.tolist(),
        hours.ts.tolist(),
        hours.value.tolist(),
        hours.capacities,
        files.skips,
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_alike(layout, tmp_path):
    path = saved(tmp_path, LAYOUTS[layout])
    assert outcome(path, 0) == outcome(path, 0, 40) == outcome(path, 1e9)


values = st.from_regex(r"[0-9]{1,10}([.,][0-9]{0,8})?", fullmatch=True) | st.sampled_from(
    ["", "NIL", "-5", '"1.5"', "1e3", "1.2k", ".5", " 7", "0.1234567890123456789"]
)
names = st.sampled_from(["A", "A1", "东", '"A;1"', '"say ""hi"""', '5" mast', '"two\nlines"', "", " A"])


@given(st.lists(st.tuples(names, st.integers(10, 23), values), min_size=1, max_size=30), st.integers(20, 400))
def test_any_names_and_numbers_read_alike(tmp_path_factory, rows, block):
    lines = [f"{cell};2026-03-14 {hour}:00;{value}" for cell, hour, value in rows]
    path = saved(tmp_path_factory.getbasetemp(), "\n".join(["cell;ts;value", *lines]))
    assert outcome(path, 0, block) == outcome(path, 1e9)


@given(st.sampled_from([x for x in LAYOUTS.values() if isinstance(x, str)]), st.data())
def test_a_damaged_table_reads_alike(tmp_path_factory, content, data):
    at, cut = data.draw(st.integers(0, len(content))), data.draw(st.integers(0, 20))
    path = saved(
        tmp_path_factory.getbasetemp(),
        content[:at] + data.draw(st.sampled_from(PIECES)) + content[at + cut :],
    )
    assert outcome(path, 0) == outcome(path, 1e9)


def test_a_regular_block_is_taken_and_a_loose_one_is_not():
    reader = numbering.Numbering(",", [[0]], [1], 2)
    read = reader.read('a,1.5\n"b,c",2\na,1k\n')
    assert (read.keys[0].tolist(), read.numbers.values.tolist()) == ([0, 1, 0], [[1.5], [2], [1000]])
    assert reader.distinct(0).rows() == [("a",), ("b,c",)]
    assert reader.read("a,1,234\n") is None
