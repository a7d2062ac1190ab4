"""Exports and records through HTTP and the command line: small, and at ten times the usual size."""

import os
import subprocess
from contextlib import closing

from benchmarks.speed import rig
from benchmarks.speed.report import heading, row
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.daemon.store.records import RECORDS
from streamfesn.simulate.circuits import simulated_responses
from tests.support.live import STREAMFESN

CELLS, TESTS = (100, 200_000), (100, 1_000_000)
BOARDS = 50
EXPORTS = (
    "/api/forecasts",
    "/api/forecasts?format=influx",
    "/api/outlooks",
    "forecast",
    "forecast --outlook",
)
SEARCHES = (
    *(f"/api/records?circuit=amp{query}" for query in ("", "&id=7", "&q=absent", "&only=escapes")),
    *(f"results amp{flags}" for flags in (" --id 7", " --since 1h", "")),
)


def cost(fleet, request):
    """CPU seconds of the daemon, and of the command if it is one."""
    daemon, before = fleet.service, fleet.cpu() + sum(os.times()[2:4])
    if request.startswith("/"):
        assert daemon.get(request)[0] == 200
    else:
        command = [*STREAMFESN, *request.split(), "--state-dir", daemon.state]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return fleet.cpu() + sum(os.times()[2:4]) - before


def exports(cells):
    with rig.ours(cells, "batch_forecasts = true\ncapacity = 500") as fleet:
        fleet.warm(2)
        return [min(cost(fleet, request) for _ in range(2)) for request in EXPORTS]  # the first may compile


def searches(tests):
    """The records are copies of a few, as if of a board every 15 seconds."""
    samples, labels, _ = simulated_responses(BOARDS)
    boards = [{"id": str(i), "samples": samples[i].tolist(), "label": labels[i]} for i in range(BOARDS)]
    changed = {"id": "NULL", "board": "'SN' || n", "ts": "ts - 15 * n"}
    copies = f"""WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < ?)
        INSERT INTO records SELECT {", ".join(changed.get(column, column) for column in RECORDS.columns)}
        FROM copy CROSS JOIN records ON id = 1 + n % {BOARDS}"""
    with rig.ours(1) as line:
        line.broker.send(("streamfesn/response/amp", board) for board in boards)
        line.service.await_metric("verdicts_total", BOARDS)
        with closing(Ledger(line.service.state)) as ledger, ledger.transaction():
            ledger.execute(copies, tests - BOARDS)
        return [cost(line, request) for request in SEARCHES]


def run(data):
    for title, sizes, requests, costs in (
        ("cells", CELLS, EXPORTS, exports),
        ("records", TESTS, SEARCHES, searches),
    ):
        heading(f"Exports of {title}, CPU seconds", "Request", *(f"{size:,} {title}" for size in sizes))
        for request, *seconds in zip(requests, *map(costs, sizes), strict=True):
            row(f"`{request}`", *seconds)
