"""Large text is read in blocks and put in order without a sort. Neither changes what it holds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfesn.errors import InputError
from streamfesn.files.sources import delimited
from streamfesn.files.traffic.raw import sorted_order
from streamfesn.files.traffic.reader import read_files
from tests.files.test_traffic_tables import LAYOUTS
from tests.support.files import hours, saved


def outcome(path, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK", block)
        patch.setattr(delimited, "_COLUMN_BLOCK", 0)
        try:
            files = read_files([path])
        except InputError as error:
            return str(error)
    found = files.hours
    return (
        found.names,
        *(x.tolist() for x in (found.cell, found.ts, found.value)),
        found.capacities,
        files.skips,
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_alike_in_small_blocks(layout, tmp_path):
    path = saved(tmp_path, LAYOUTS[layout])
    assert outcome(path, 40) == outcome(path, 1 << 20)


values = st.from_regex(r"[0-9]{1,10}([.,][0-9]{0,8})?", fullmatch=True) | st.sampled_from(
    ["", "NIL", "-5", '"1.5"', "1e3", "1.2k", ".5", " 7", "0.1234567890123456789"]
)
names = st.sampled_from(["A", "A1", "东", '"A;1"', '"say ""hi"""', '"two\nlines"', "", " A"])
lines = st.just("") | st.builds("{};2026-03-14 {}:00;{}".format, names, st.integers(10, 23), values)


@settings(max_examples=25)
@given(st.lists(lines, min_size=1, max_size=30), st.integers(20, 400))
def test_any_names_numbers_and_row_numbers_read_alike(tmp_path_factory, lines, block):
    path = saved(tmp_path_factory.getbasetemp(), "\n".join(["cell;ts;value", *lines]))
    assert outcome(path, block) == outcome(path, 1 << 20)


@given(st.lists(st.integers(0, 30) | st.integers(0, 10**12), min_size=1, max_size=20))
def test_keys_are_put_in_a_stable_order_and_their_repeats_found(keys):
    order, again = sorted_order(np.array(keys))
    assert np.arange(len(keys))[order].tolist() == sorted(range(len(keys)), key=keys.__getitem__)
    assert again.tolist() == [n for n in range(1, len(keys)) if sorted(keys)[n] == sorted(keys)[n - 1]]


@settings(max_examples=25)
@given(st.permutations([(f"c{n}", hour) for n in (1, 2, 10) for hour in range(10, 14)]), st.integers(0, 5))
def test_rows_in_any_order_give_hours_by_time_and_name(tmp_path_factory, rows, lost):
    rows = [(cell, f"2026-03-14 {hour}:00", hour % 2 + int(cell[1:])) for cell, hour in rows[lost:]]
    path = saved(tmp_path_factory.getbasetemp(), "cell,ts,value\n" + "\n".join(map("%s,%s,%d".__mod__, rows)))
    assert hours(path) == sorted(rows, key=lambda row: (row[1], row[0]))
