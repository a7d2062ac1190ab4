import pytest

from streamfesn.errors import InputError
from streamfesn.files.headings import CELL, Heading
from streamfesn.files.small_table import WantedColumn, read_small_table
from tests.support.files import saved

COLUMNS = {
    "cell": WantedColumn(CELL),
    "group": WantedColumn(Heading("group")),
    "factor": WantedColumn(Heading("factor"), numeric=True, optional=True),
}


def read(folder, content):
    return read_small_table(
        saved(folder, content), COLUMNS, lambda r: (r["cell"], r["group"], r.number("factor"))
    )


@pytest.mark.parametrize(
    "content",
    [
        "007,north,1.5\nA 1,south\n",
        "cell,group,factor\n007,north,1.5\n\nA 1,south,\n",
        "Groups\n\nFactor;Note;Group;Cell Name\n1,5;;north;007\n;;south;A 1\n",
        '# by hand\ncell\tgroup\tfactor\r\n="007"\tnorth\t1.5\r\nA 1\tsouth\r\n'.encode("utf-16"),
    ],
)
def test_a_small_table_reads_as_people_save_it(content, tmp_path):
    assert read(tmp_path, content) == [("007", "north", 1.5), ("A 1", "south", None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cell,group,factor\nA,north,1\nB,north,5 MB\n", "file.csv: line 3: the factor '5 MB'"),
        ("cell,site,vendor\nA,north,x\n", "no column 'group'"),
        ("cell,group\nOld Mill, 2,north\n", "line 2 has too many fields"),
    ],
)
def test_a_fault_is_named_with_its_line(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
