"""Windows that are announced after their hours: the stream goes on as if it had been told in time."""

import numpy as np
import pytest

from streamfesn.traffic.plan import Window
from tests.engine.test_plans import DAY, SITE, TRAFFIC, WARM, alerts, at, live, settings, warm
from tests.support.engine import reading

NOON = WARM + 12


def endings(rig):
    return [
        (a["cell"], a["kind"], a.get("cause")) for a in rig.published("alert") if a["state"] == "resolved"
    ]


def firing(rig):
    return {(change.alert.cell, change.alert.kind) for change in rig.engine.firing_alerts()}


def spoilt(first, stop, factor=0, cells=np.s_[:3]):
    sent = TRAFFIC.copy()
    sent[first:stop, cells] *= factor
    return sent


@pytest.mark.parametrize(("kind", "factor"), [("off", 0), ("event", 6)])
@pytest.mark.parametrize("told_at", [5, 9], ids=["while it lasts", "an hour after its end"])
def test_an_anomaly_resolves_once_a_window_covers_it(kind, factor, told_at):
    rig, sent = warm(groups=SITE), spoilt(NOON, NOON + 8, factor)
    live(rig, sent, WARM, NOON + told_at)
    assert {("c0", "anomaly"), ("site", "anomaly")} <= firing(rig)
    window = Window("site", at(NOON), at(NOON + 8), kind)
    rig.reconfigure(settings(groups=SITE, windows=[window]), now=at(NOON + told_at) + 1000)
    assert not firing(rig) and ("site", "anomaly", "announced") in endings(rig)
    so_far = alerts(rig)
    live(rig, sent, NOON + told_at, NOON + 2 * DAY)
    assert alerts(rig) == so_far


def test_an_anomaly_resolves_once_its_readings_are_marked_off():
    rig = warm()
    live(rig, spoilt(NOON, None, cells=0), WARM, NOON + 4)
    rig.traffic(
        [reading("c0", at(NOON + h), 0) | {"off": True} for h in range(4)], arrival=at(NOON + 4) + 999
    )
    assert endings(rig) == [("c0", "anomaly", "announced")]


@pytest.mark.parametrize("lost", [0, np.nan], ids=["asleep", "silent"])
@pytest.mark.parametrize("covered", [(0, 5), (7, 20)], ids=["it overran", "it began before"])
def test_an_outage_that_a_window_covers_only_in_part_stays(lost, covered):
    rig, sent = warm(), spoilt(NOON, None, lost, 0)
    live(rig, sent, WARM, NOON + 10)
    rig.reconfigure(settings(windows=[Window("c0", *(at(NOON + h) for h in covered), "off")]))
    live(rig, sent, NOON + 10, NOON + 12)
    assert [state for *_, state in alerts(rig, "c0")] == ["firing"]


@pytest.mark.parametrize(("whose", "cells", "name"), [("c0", 0, "c0"), ("*", np.s_[:], None)])
def test_a_silence_resolves_once_a_window_covers_it_and_fires_again_if_it_outlasts_that(whose, cells, name):
    rig, sent = warm(), spoilt(NOON, None, np.nan, cells)
    live(rig, sent, WARM, NOON + 6)
    assert firing(rig) == {(name, "silent")}
    rig.reconfigure(settings(windows=[Window(whose, at(NOON), at(NOON + 10), "off")]))
    live(rig, sent, NOON + 6, NOON + 10)
    assert endings(rig) == [(name, "silent", "announced")] and not firing(rig)
    live(rig, sent, NOON + 10, NOON + 16)
    assert firing(rig) == {(name, "silent")}


def test_outages_that_are_announced_afterwards_are_no_habit_and_mute_no_group():
    noons, sent = [NOON + day * DAY for day in range(9)], TRAFFIC.copy()
    for noon in noons:
        sent[noon : noon + 3, :3] = 0
    rig = warm(groups=SITE)
    live(rig, sent, WARM, noons[-1] - 6)
    rig.reconfigure(
        settings(groups=SITE, windows=[Window("site", at(n), at(n + 3), "off") for n in noons[:-1]])
    )
    live(rig, sent, noons[-1] - 6, noons[-1] + 2)
    assert firing(rig) == {(name, "anomaly") for name in ("site", *SITE["site"])}


def test_a_fleets_outage_that_is_announced_afterwards_leaves_no_trace_in_what_its_cells_share():
    first = WARM - 5 * DAY + 8
    sent, windows = spoilt(first, first + 10, cells=np.s_[:]), [Window("*", at(first), at(first + 10), "off")]
    early, late = warm(sent, windows=windows), warm(sent)
    late.reconfigure(settings(windows=windows))
    made, wanted = (
        np.array(
            [[rig.forecast(f"c{cell}")[band] for band in ("yhat", "lower", "upper")] for cell in range(6)]
        )
        for rig in (late, early)
    )
    assert np.abs(made - wanted)[:, 0].sum() < 0.01 * wanted[:, 0].sum()
    assert np.diff(made[:, 1:], axis=1).sum() == pytest.approx(np.diff(wanted[:, 1:], axis=1).sum(), rel=0.03)


def test_a_corrected_hour_changes_the_published_chance_of_congestion():
    rig = warm(capacities={"c0": 3 * TRAFFIC[:WARM, 0].max()})
    assert rig.forecast("c0")["congestion"] < 0.1 and "congestion" not in rig.forecast("c1")
    rig.traffic([reading("c0", at(hour), 10 * TRAFFIC[hour, 0]) for hour in range(WARM)])
    assert rig.forecast("c0")["congestion"] > 0.9
