import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from streamfesn.daemon.http.server import serving
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.simulate.circuits import simulated_responses
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.settings import ForecastSettings
from tests.support.engine import readings
from tests.support.live import program
from tests.web.support import HOSTILE, Rig, Site

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="package")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)


@pytest.fixture
def page(browser):
    """In a zone that no stream has. A script error or a breach of the policy fails the test."""
    with browser.new_context(timezone_id="America/Lima") as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        yield page
        assert not faults


@pytest.fixture
def site():
    site = Site()
    with serving(site.view, ("127.0.0.1", 0)) as site.url:
        yield site


@pytest.fixture(scope="package")
def rig():
    """Simulated, and shared: no test may change it.

    Of the cells c0 to c59, c7 is over its capacity, the even ones are far below theirs, and c3 has a gap.
    The stream `india` has the hostile names, and so has a circuit and its classes and boards.
    """
    india = StreamSettings(forecast=ForecastSettings(timezone="Asia/Kolkata", horizon=6))
    rig = Rig(EngineSettings(streams={"traffic": StreamSettings(), "india": india}))
    traffic = simulated_traffic(60, 96, seed=1, events=0)
    traffic[80:84, 3] = np.nan
    capacities = {f"c{cell}": 3 * traffic[:, cell].max() for cell in range(0, 60, 2)}
    capacities["c7"] = traffic[:, 7].mean()
    sent = [
        r | {"capacity": float(capacities[r["cell"]])} if r["cell"] in capacities else r
        for r in readings(traffic, START)
    ]
    rig.traffic(sent, arrival=START + 96 * 3600.0)
    hostile = [*HOSTILE, "left\u202eright"]
    rig.send(
        "streamfesn/streams/india/traffic", readings(traffic[:48, : len(hostile)], START + 1800, hostile)
    )

    samples, labels, _ = simulated_responses(130, seed=1)
    renamed = dict(zip(sorted(set(labels) - {"NF"}), HOSTILE, strict=False))
    ids = [f"board-{n}" for n in range(130 - len(HOSTILE))] + HOSTILE
    for circuit, names in (("filter", {}), ("__proto__", renamed)):
        responses = [
            {"id": id, "samples": wave.tolist(), "label": names.get(label, label)}
            for id, wave, label in zip(ids, samples, labels, strict=True)
        ]
        rig.send(f"streamfesn/response/{circuit}", *responses)
    rig.send("streamfesn/response/filter", {"id": "flat", "samples": [0.0] * 256})
    assert not rig.rejections
    return rig


@pytest.fixture
def busy(site, rig):
    return site.serve(rig)
