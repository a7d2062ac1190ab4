import subprocess
import sys

import pytest

from streamfesn.errors import InputError
from streamfesn.files.capacities import read_capacities
from tests.support.files import saved


@pytest.mark.parametrize(
    "content",
    [
        "007,1200\nA 1,12.5\n",
        '\ufeffcell,capacity\r\n007,"1,200"\r\n\r\nA 1,12.5\r\nB,\r\n',
        "Capacities\n\nSite;Capacity (MB);Cell\n;MB;\nS;1.200;007\nS;12,5;A 1\n;1.212,5;Total\n",
        "# by hand\n007\t1 200\nA 1\t1.25e1",
    ],
)
def test_capacities_read_as_people_save_them(content, tmp_path):
    assert read_capacities(saved(tmp_path, content)) == {"007": 1200, "A 1": 12.5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("A,1\nB,lots\n", "line 2.*'lots'"),
        ("cell,capacity\nA,lots\nB,1\n", "line 2.*'lots'"),
        ("A,1\nB,-2\n", "line 2.*positive"),
        ("A,1\nA,2\n", "second capacity"),
        ("A,1\nB,1,200\n", "too many fields"),
        ("A;1.200\n", "decimal"),
        ("Süd,1\n".encode("cp1252"), "UTF-8"),
        ("", "no row"),
    ],
)
def test_a_doubtful_capacity_is_refused_by_line(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_capacities(saved(tmp_path, content))


def test_the_daemon_can_read_them_without_polars():
    check = "import sys, streamfesn.files.capacities; assert 'polars' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
