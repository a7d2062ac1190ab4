import os
import shutil
import subprocess
import sys

import pytest

from tests.support.live import ROOT

KERNEL = """
from streamfesn.compiled import kernel
from streamfesn.constant import FACTOR

@kernel
def scaled(x):
    return FACTOR * x
"""
WITH_A_CLASS = """
from streamfesn.compiled import kernel
from streamfesn.constant import PAIR

@kernel
def first(pair):
    return pair.x

def scaled(_):
    return first(PAIR)

scaled.stats = first.stats
"""
REPORT = "from streamfesn.tiny import scaled; print(scaled(2), scaled.stats.cache_hits.total())"


@pytest.fixture
def package(tmp_path):
    """The package's compiling parts, with a kernel that uses another file's constant."""
    copy = tmp_path / "streamfesn"
    (copy / "state").mkdir(parents=True)
    for name in ("__init__.py", "compiled.py", "state/__init__.py", "state/fingerprint.py"):
        shutil.copy(ROOT / "streamfesn" / name, copy / name)
    (copy / "tiny.py").write_text(KERNEL)
    (copy / "constant.py").write_text("FACTOR = 3")
    return copy


def result_and_cache_hits(package, cache):
    env = os.environ | dict.fromkeys(("NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"), str(cache))
    env["PYTHONPATH"] = str(package.parent)
    done = subprocess.run(
        [sys.executable, "-B", "-c", REPORT], cwd=package.parent, env=env, capture_output=True, text=True
    )
    result, hits = done.stdout.split()
    assert ["compiling" in line for line in done.stderr.splitlines()] == [True] * (hits == "0")
    return [result, hits]


def test_a_kernel_sees_another_files_changed_constant_though_the_cache_is_kept(package, tmp_path):
    assert result_and_cache_hits(package, tmp_path / "cache") == ["6", "0"]
    assert result_and_cache_hits(package, tmp_path / "cache") == ["6", "1"]
    (package / "constant.py").write_text("FACTOR = 5")
    assert result_and_cache_hits(package, tmp_path / "cache") == ["10", "0"]


def test_a_kept_cache_that_names_a_class_which_is_gone_is_compiled_anew(package, tmp_path):
    for name in ("Old", "New"):
        (package / "constant.py").write_text(
            f"from collections import namedtuple\n{name} = namedtuple('{name}', 'x')\nPAIR = {name}(3)"
        )
        (package / "tiny.py").write_text(WITH_A_CLASS)
        assert result_and_cache_hits(package, tmp_path / "cache") == ["3", "0"]


def test_a_kernel_compiles_and_runs_with_no_writable_cache(package):
    (package / "__pycache__").touch()  # a file in each folder's place stops root too
    assert result_and_cache_hits(package, package / "__pycache__") == ["6", "0"]
