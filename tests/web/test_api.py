import urllib.error
import urllib.request

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.daemon.http import cells
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.past import CellPast
from tests.support.engine import Rig, reading, readings
from tests.web.support import HOSTILE, Site, hours_ago


def names(found):
    return [cell["cell"] for cell in found["cells"]]


def test_cells_follow_the_ranking_and_those_without_a_capacity_come_last(busy):
    found, ranking = busy.api("cells", count=100), busy.api("ranking", count=100)
    congested = [cell["cell"] for cell in ranking["congestion"]]
    assert (found["matches"], len(congested), congested[0]) == (60, 31, "c7")
    assert names(found) == congested + [c["cell"] for c in ranking["error"] if c["cell"] not in congested]
    assert [cell["error"] for cell in busy.api("cells", order="error")["cells"]] == ranking["error"][:20]


def test_a_search_ignores_case_and_counts_every_match(busy):
    found = busy.api("cells", q=" C1", order="name", count=3)
    assert (found["matches"], names(found)) == (11, ["c1", "c10", "c11"])


def test_the_very_name_comes_first_however_it_ranks(busy):
    assert names(busy.api("cells", q="c1", count=1)) == ["c1"]  # it has no capacity, and c10 has


def test_cells_can_be_filtered_by_their_alert(busy):
    assert names(busy.api("cells", alert="congestion")) == ["c7"]
    assert names(busy.api("cells", alert="congestion", q="c8")) == []


@given(st.text("cC0123 .*", max_size=3), st.sampled_from(["congestion", "error", "name"]))
def test_a_search_finds_just_the_names_that_hold_the_text(rig, text, order):
    found = cells.search(Site().serve(rig).view, None, cells.CellSearch(text=text, order=order), 100)
    expected = [f"c{n}" for n in range(60) if text.strip().lower() in f"c{n}"]
    assert sorted(cell.cell for cell in found.cells) == sorted(expected)


def test_names_are_searched_while_the_engine_is_free(rig):
    view, held = Site().serve(rig).view, []

    class Text(str):
        def strip(self):
            return self

        def casefold(self):
            held.append(view.worker.lock.locked())
            return str(self)

    assert cells.search(view, None, cells.CellSearch(text=Text("c5"), order="name"), 5).matches == 11
    assert held == [False]


def test_a_cell_has_its_kept_hours_and_the_forecast_that_was_published(busy, rig):
    cell, published = busy.api("cell", cell="c3"), rig.forecast("c3")
    assert cell["history"]["ts"] == [START + 3600 * hour for hour in range(96) if not 80 <= hour < 84]
    assert (cell["origin"], cell["capacity"]) == (START + 95 * 3600, None)
    for key in ("yhat", "lower", "upper"):
        assert cell["forecast"][key] == pytest.approx(published[key], rel=1e-3)


def test_a_cell_that_has_stopped_ranks_after_every_live_one_in_a_search_too(site):
    rig, start = Rig(), hours_ago(200)
    traffic = np.full((200, 3), [100.0, 10, 20])
    traffic[80:, 0] = np.nan
    rig.traffic([r | {"capacity": 22} for r in readings(traffic, start, ["a-gone", "b", "c"])])
    site.serve(rig)
    assert names(site.api("cells")) == ["c", "b", "a-gone"]
    assert names(site.api("cells", q=" ")) == ["c", "b", "a-gone"]


def test_past_forecasts_are_made_while_the_engine_is_free(rig, monkeypatch):
    view, held, make = Site().serve(rig).view, [], CellPast.forecasts
    monkeypatch.setattr(
        CellPast, "forecasts", lambda past: held.append(view.worker.lock.locked()) or make(past)
    )
    assert cells.describe(view, None, "c1").past["ts"] == [START + 3600 * hour for hour in range(24, 96)]
    assert held == [False]


def test_a_lone_cells_past_forecasts_are_those_that_were_published_a_day_before(site):
    rig, published = Rig(), {}
    for hour, sent in enumerate(readings(simulated_traffic(1, 240, seed=3), START)):
        if hour != 200:
            rig.traffic([sent])
            published[START + 3600 * (hour + 24)] = rig.forecast("c0")
    past = site.serve(rig).api("cell", cell="c0")["past"]
    assert past["ts"] == [ts for ts in published if ts < START + 3600 * 240]
    for key in ("yhat", "lower", "upper"):
        assert past[key] == pytest.approx([published[ts][key][23] for ts in past["ts"]], rel=2e-3)


def test_a_cell_without_a_whole_hour_is_listed_and_a_forgotten_one_is_not(site):
    rig = Rig()
    rig.traffic([reading("gone", START, 1), reading("kept", START, 1)])
    rig.command("forget", "gone")
    rig.command("reset", "kept")
    site.serve(rig)
    assert names(site.api("cells")) == ["kept"]
    assert site.api("cell", cell="kept")["forecast"] is None


def test_any_name_finds_its_cell_and_its_response(busy):
    for name in HOSTILE:
        assert busy.api("cell", stream="india", cell=name)["cell"] == name
        assert busy.api("trace", circuit="__proto__", id=name)["id"] == name


def test_a_circuit_has_the_verdicts_that_were_published(busy, rig):
    published = [verdict for topic, verdict in rig.events if topic == "streamfesn/fault/filter"]
    assert busy.api("circuit", circuit="filter")["recent"] == published[::-1][:100]


@pytest.mark.parametrize(
    ("endpoint", "query", "status", "cause"),
    [
        ("cells", {"count": 1001}, 400, "count must be"),
        ("cells", {"order": "size"}, 400, "congestion, error, name"),
        ("cells", {"alert": "fire"}, 400, "anomaly, congestion, silent"),
        ("cells", {"stream": "nowhere"}, 400, "traffic, india"),
        ("cell", {}, 400, "`cell`"),
        ("cell", {"cell": "c60"}, 404, "'c60'"),
        ("circuit", {"circuit": "amp"}, 404, "'amp'"),
        ("trace", {"circuit": "filter", "id": "board-999"}, 404, "'board-999'"),
    ],
)
def test_a_bad_query_is_told_its_cause(busy, endpoint, query, status, cause):
    answer = busy.get(endpoint, **query)
    assert answer[0] == status
    assert cause in answer[1]


def test_the_page_has_a_strict_policy_and_nothing_can_be_posted(busy):
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with client.open(busy.url) as reply:
        policy = reply.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    with pytest.raises(urllib.error.HTTPError, match="501"):
        client.open(f"{busy.url}/api/cells", data=b"")
