import os
import re
import subprocess
import sys

from tests.support.live import ROOT


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path, *tmp_path.glob("*.whl")], check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}, "timeout": 280}
    version = subprocess.check_output([tmp_path / "bin/streamfesn", "--version"], text=True, **options)
    assert any(tmp_path.glob("{}-{}-*.whl".format(*version.split())))
    done = subprocess.run(
        [tmp_path / "bin/streamfesn", "demo", "--seconds", "1"], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    for shown in ("mosquitto_sub", "mosquitto_pub", "http://127.0.0.1", "board-", "error / naive"):
        assert shown in done.stdout
    assert re.search(r"site\d\d-[ABC] .* to .*[▁-█]{12}", done.stdout), (
        "a forecast of whichever cell came last"
    )
    assert any(tmp_path.glob("streamfesn/**/*.nbi")), (
        "the wheel's own code should have been compiled and cached"
    )
