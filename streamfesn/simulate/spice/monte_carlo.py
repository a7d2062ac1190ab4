"""Boards drawn within their tolerances and faults, simulated, and captured on a bench."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.circuits.capture.bench import Bench
from streamfesn.errors import InputError
from streamfesn.simulate.spice.faults import NO_FAULT, Fault
from streamfesn.simulate.spice.netlist import Netlist, Sampling, Value

_RUNS_A_PROCESS = 25  # hides the start of ngspice, and still moves a progress bar
_SAMPLES_A_PROCESS = 1_000_000  # bounds the file that one process writes


class Simulated(NamedTuple):
    label: str
    samples: NDArray[np.float64]  # (nodes, samples)
    part: str | None  # of a fault over a range,
    size: float | None  # and its value over nominal


def monte_carlo(
    netlist: Netlist,
    classes: Mapping[str, Fault],
    tolerances: Mapping[Value, float],
    sampling: Sampling,
    *,
    nodes: Sequence[str] = ("vout",),
    count: int = 50,
    bench: Bench = Bench(),  # noqa: B008 (frozen)
    seed: int = 0,
    on_progress: Callable[[float], None] = lambda share: None,
    on_failure: Callable[[str], object] | None = None,
) -> list[Simulated]:
    """`count` boards a class, shuffled. With `on_failure`, a fault that cannot be solved is left out."""
    rng, probed = np.random.default_rng(seed), [netlist.node(node) for node in nodes]
    boards = {label: _drawn(fault, tolerances, count, rng) for label, fault in classes.items()}
    runs = max(1, min(_RUNS_A_PROCESS, _SAMPLES_A_PROCESS // (sampling.length * len(nodes))))
    clean = {}
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        jobs = {
            label: [
                pool.submit(netlist.responses, boards[label][i : i + runs], fault.defects, probed, sampling)
                for i in range(0, count, runs)
            ]
            for label, fault in classes.items()
        }
        for done, label in enumerate(classes, 1):
            try:
                clean[label] = np.concatenate([job.result() for job in jobs.pop(label)])
            except InputError as error:
                if on_failure is None or classes[label] == NO_FAULT:
                    raise InputError(f"{label}: {error}") from None
                on_failure(label)
            on_progress(done / len(classes))
    finally:
        pool.shutdown(cancel_futures=True)

    drawn = [(label, classes[label].ranged, board) for label in clean for board in boards[label]]
    good = np.array([classes[label] == NO_FAULT for label, _, _ in drawn])
    captures = bench.capture(np.concatenate(list(clean.values())), good, sampling.rate_hz, rng)
    simulated = [
        Simulated(label, samples, *((ranged.name, board[ranged]) if ranged else (None, None)))
        for (label, ranged, board), samples in zip(drawn, captures, strict=True)
    ]
    return [simulated[i] for i in rng.permutation(len(simulated))]


def _drawn(
    fault: Fault, tolerances: Mapping[Value, float], count: int, rng: np.random.Generator
) -> list[dict[Value, float]]:
    """Sound values are uniform within their tolerances. A range is covered evenly in its logarithm."""
    ratios = {value: 1 + share * rng.uniform(-1, 1, count) for value, share in tolerances.items()}
    for value, (low, high) in fault.ratios.items():
        ratios[value] = low * (high / low) ** ((rng.permutation(count) + rng.uniform(size=count)) / count)
    return [{value: float(column[i]) for value, column in ratios.items()} for i in range(count)]
