"""The same hours give the same forecasts on any number of threads, and whichever others are made."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamfesn import threads
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.models.fesn import runner
from streamfesn.traffic.wanted import Wanted


def last_forecasts(traffic, only_the_last=False):
    fleet, (hours, cells) = Fleet(), traffic.shape
    rows, ts = fleet.rows([f"c{cell}" for cell in range(cells)]), START + 3600 * np.arange(hours)
    if only_the_last:
        fleet.wanted = Wanted(np.full(cells, ts[-1]), outlooks=False)
    fleet.learn(np.tile(rows, hours), np.repeat(ts, cells), traffic.ravel())
    fleet.learn(rows, np.full(cells, ts[-3]), np.full(cells, 500.0))  # a correction needs the checkpoints
    return np.stack(fleet.forecast(rows)[1:])


def test_any_number_of_threads_gives_the_same_forecasts(monkeypatch):
    traffic, made = simulated_traffic(700, 130, missing=0.02), []
    for count in (1, 3):
        for module in (threads, runner):
            monkeypatch.setattr(module, "THREADS", count)
        made.append(last_forecasts(traffic))
    np.testing.assert_array_equal(*made)


@pytest.mark.parametrize("cells", [1, 30])
def test_hours_that_are_learned_later_and_cell_by_cell_give_the_same_forecasts(cells):
    traffic = simulated_traffic(cells, 2600, missing=0.05)
    traffic[-1], traffic[700:1700, 0] = 400, np.nan  # a break longer than the kept history
    np.testing.assert_array_equal(last_forecasts(traffic, only_the_last=True), last_forecasts(traffic))


def test_an_error_in_another_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 2)
    with pytest.raises(ZeroDivisionError):
        threads.in_parts(lambda part, some: 1 / (1 - part), 10, 2)


def test_the_caller_does_each_part_once_when_no_thread_can_be_started(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    threads._pool.cache_clear()
    monkeypatch.setattr(threads, "THREADS", 3)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    done = []
    threads.in_parts(lambda part, some: done.extend(range(10)[some]), 10, 3)
    assert done == list(range(10))


def test_a_thread_may_go_on_after_the_main_one_has_ended():
    program = """
import threading
from streamfesn import threads
threads.THREADS, done = 2, []
def later():
    threading.main_thread().join()
    threads.in_parts(lambda part, some: done.append(part), 2, 2)
    print(sorted(done))
threading.Thread(target=later).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[0, 1]\n"


def test_two_fleets_may_learn_in_two_threads():
    traffic = simulated_traffic(300, 100)
    with ThreadPoolExecutor(2) as pool:
        made = list(pool.map(last_forecasts, [traffic, 2 * traffic]))
    np.testing.assert_allclose(made, [last_forecasts(traffic), last_forecasts(2 * traffic)], rtol=1e-4)
