import subprocess
import sys
from contextlib import closing

from streamfesn.daemon import warm_up
from tests.fixtures.make_state import boards
from tests.support.live import ROOT
from tests.support.traffic import history
from tests.support.worker import opened, work


def test_a_model_is_rehearsed_once_and_only_where_it_is_used(tmp_path, monkeypatch):
    rehearsed = []
    for name in ("_forecast", "_classify"):
        monkeypatch.setattr(warm_up, name, lambda _, name=name: rehearsed.append(name))
    with closing(opened(tmp_path)) as worker:
        worker.warm_up()
        assert rehearsed == ["_forecast"]
        work(work(worker, boards(0, 1)), boards(1, 2))
        assert rehearsed == ["_forecast", "_classify"]
    rehearsed.clear()
    with closing(opened(tmp_path)) as worker:  # a test line's
        worker.warm_up()
        assert rehearsed == ["_classify"]
        work(worker, [("streamfesn/traffic", history(2, 1))])
        assert rehearsed == ["_classify", "_forecast"]


_AFTER_THE_REHEARSALS = """
import sys
from pathlib import Path

from numba.core.dispatcher import Dispatcher

from tests.fixtures.make_state import boards
from streamfesn.simulate.fleet import START
from tests.support.traffic import history
from tests.support.worker import opened, work

worker, hours = opened(Path(sys.argv[1])), history(30, 240)
for reading in hours[-150::30]:
    reading.update(value=0, capacity=5)
worker.warm_up()
work(worker, boards(0, 1))
compile = Dispatcher.compile
Dispatcher.compile = lambda self, signature: print(self.py_func.__name__) or compile(self, signature)
work(worker, [("streamfesn/traffic", hours[: 30 * 160])], START + 3600 * 200)
for count, hour in enumerate(range(160, 240), 1):
    messages = [("streamfesn/traffic", hours[30 * hour :][:30]), *boards(count, count + 1)]
    work(worker, messages, START + 3600 * (hour + 1))
assert worker.engine.stream(None).alerts.firing()["anomaly"]
"""


def test_a_history_live_hours_alerts_and_boards_need_no_kernel_that_was_not_rehearsed(tmp_path):
    command = [sys.executable, "-c", _AFTER_THE_REHEARSALS, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
