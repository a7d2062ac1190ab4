import re
from datetime import UTC, datetime

import numpy as np
import pytest
from playwright.sync_api import expect

from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.plan import Plan, Window
from tests.support.engine import reading, readings
from tests.web.support import (
    HOSTILE,
    PHONE,
    Rig,
    assert_only_text,
    fact,
    hours_ago,
    listed,
    tile,
    traffic_plot,
)


def test_it_opens_on_the_cell_nearest_congestion_with_the_fleets_error(page, busy):
    page.goto(busy.link(stream="traffic"))
    expect(listed(page).first).to_have_text("c7")
    expect(traffic_plot(page).locator(".band.model, .line.model, .line.actual, .level")).to_have_count(4)
    expect(page).to_have_url(re.compile("cell=c7"))
    error = busy.api("status")["streams"]["traffic"]["relative_error"]
    expect(tile(page, "Forecast error").locator(".value")).to_have_text(f"{error:.2f}")
    expect(listed(page)).to_have_count(50)
    page.get_by_role("link", name="Show more").click()
    expect(listed(page)).to_have_count(60)
    page.get_by_role("link", name="congestion 1").click()
    expect(listed(page)).to_have_text(["c7"])


def test_missing_hours_are_a_gap(page, busy):
    page.goto(busy.link(cell="c3"))
    line = traffic_plot(page).locator(".line.actual").get_attribute("d")
    assert [piece.count("L") + 1 for piece in line.split("M")[1:]] == [80, 12]


def test_the_pointer_shows_values_in_the_streams_own_time(page, busy):
    cell = busy.api("cell", stream="india", cell="constructor")
    page.goto(busy.link(stream="india", cell="constructor"))
    plot = traffic_plot(page)
    plot.hover(position={"x": 2, "y": 100})
    expect(plot.locator(".tip")).to_contain_text("1 Jan 2024, 06:00")  # 00:30 UTC
    value = float(plot.locator(".tip div b").inner_text().replace(",", ""))
    assert value == pytest.approx(cell["history"]["value"][0], rel=1e-3)
    plot.hover(position={"x": plot.bounding_box()["width"] - 2, "y": 100})
    expect(plot.locator(".tip")).to_contain_text(re.compile("Forecast.*90% interval.*6 hours ahead"))
    plot.press("ArrowLeft")
    expect(plot.locator(".tip")).to_contain_text("5 hours ahead")
    expect(page.get_by_text("Time in Asia/Kolkata")).to_be_visible()
    expect(page.get_by_text("Holidays: those of IN.")).to_be_visible()


def test_day_ticks_stay_on_local_midnight_across_a_clock_change(page, site):
    rig, start = Rig(timezone="Europe/Rome"), datetime(2024, 3, 28, tzinfo=UTC).timestamp()
    rig.traffic(readings(np.ones((144, 1)), start))
    page.goto(site.serve(rig).link(stream="traffic"))
    ticks = traffic_plot(page).locator("text.x")
    at = {tick.text_content(): float(tick.get_attribute("x")) for tick in ticks.all()}
    day, short_day = at["Sun 31 Mar"] - at["Sat 30 Mar"], at["Mon 1 Apr"] - at["Sun 31 Mar"]
    assert short_day / day == pytest.approx(23 / 24)


@pytest.mark.parametrize("values", [[0.0], [0.0] * 30, [1e-9, 3e-9], [7e17] * 3])
def test_odd_histories_still_get_an_axis(page, site, values):
    rig = Rig(horizon=1)
    rig.traffic(readings(np.array(values)[:, None], START))
    page.goto(site.serve(rig).link(stream="traffic"))
    plot = traffic_plot(page)
    ticks = plot.locator("text.y").all_text_contents()
    assert len(set(ticks)) == len(ticks) >= 2
    assert not re.search("NaN|Infinity|undefined", plot.inner_html())


def test_a_refresh_keeps_the_search_and_the_address_brings_it_back(page, site):
    rig = Rig()
    rig.traffic([reading(name, START, 1) for name in ("north-1", "south-1")])
    page.clock.install()
    page.goto(site.serve(rig).link(stream="traffic"))
    search = page.get_by_role("searchbox")
    search.press_sequentially("north")
    expect(listed(page)).to_have_text(["north-1"])
    with site.view.engine():
        rig.traffic([reading("north-2", START, 1)])
    page.clock.fast_forward(6000)
    expect(listed(page)).to_have_text(["north-1", "north-2"])
    page.keyboard.type("-2")
    expect(listed(page)).to_have_text(["north-2"])
    page.reload()
    expect(search).to_have_value("north-2")
    expect(listed(page)).to_have_text(["north-2"])


def test_hostile_cell_names_stay_text_and_their_links_work(page, busy):
    page.set_viewport_size(PHONE)
    page.goto(busy.link(stream="india"))
    for name in [*HOSTILE, "left\\u202eright"]:
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("h2 .name")).to_have_text(name)
        expect(traffic_plot(page)).to_be_in_viewport()
        assert_only_text(page)


def test_a_cell_shows_how_its_day_ahead_forecasts_came_true(page, busy):
    cell = busy.api("cell", cell="c1")
    came, past = np.array(cell["history"]["value"]), cell["past"]
    page.goto(busy.link(cell="c1"))
    plot = traffic_plot(page)
    assert plot.locator(".line.past").get_attribute("d").count("L") + 1 == 96 - 24
    plot.hover()
    expect(plot.locator(".tip")).to_contain_text(re.compile("Reading.*Forecast 24 h before"))
    said = page.locator(".record").inner_text()
    misses = [float(figure.replace(",", "")) for figure in re.findall(r"by ([\d,.]*\d)", said)]
    expected = [np.abs(came[24:] - forecast).mean() for forecast in (past["yhat"], came[:-24])]
    assert misses == pytest.approx(expected, rel=1e-3)
    assert "made again" in said


def test_the_peak_and_the_first_hour_over_capacity_are_named_apart(page, site):
    rig, day = Rig(), 100 + 10 * np.minimum(np.arange(24), 38 - np.arange(24))
    rig.traffic([r | {"capacity": 245} for r in readings(np.tile(day, 21)[:, None], START)])
    page.goto(site.serve(rig).link(cell="c0"))
    expect(fact(page, "Hour of the peak")).to_have_text("22 Jan 2024, 19:00")
    expect(fact(page, "First hour over capacity")).to_have_text("22 Jan 2024, 15:00")


def test_a_cells_outlook_and_quiet_window_are_those_that_were_published(page, busy, rig):
    published = rig.forecast("c2")
    start, end = (datetime.fromisoformat(published[key]) for key in ("quiet_start", "quiet_end"))
    page.goto(busy.link(cell="c2"))
    expect(fact(page, "Quiet window")).to_have_text(
        " to ".join(f"{t.day} {t:%b %Y, %H:%M}" for t in (start, end))
    )
    expect(traffic_plot(page).locator(".span.good")).to_have_count(1)
    page.goto(busy.link(cell="c7"))
    expect(fact(page, "Chance of congestion")).to_have_text(f"{rig.forecast('c7')['congestion']:.0%}")


def test_the_fleets_outlooks_download_as_a_sheet(page, busy):
    page.goto(busy.link(stream="traffic"))
    with page.expect_download() as download:
        page.get_by_role("link", name="outlooks").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 60


def test_old_data_looks_old(page, busy):
    page.set_viewport_size(PHONE)
    page.goto(busy.link(cell="c7"))
    notice = page.get_by_text(
        re.compile("newest hour is 4 Jan 2024, 23:00, .* ago. Nothing here is about the present")
    )
    expect(notice).to_be_in_viewport()
    expect(traffic_plot(page).locator(".mark")).to_have_count(0)
    expect(tile(page, "Cells")).to_contain_text("4 Jan 2024, 22:00")
    page.get_by_role("link", name="Now").click()
    expect(page.locator(".needs li", has_text="old data").first).to_contain_text("4 Jan 2024")


def test_a_live_chart_marks_now_and_a_stopped_cell_shows_its_age(page, site):
    rig, traffic = Rig(), np.ones((168, 2))
    traffic[48:, 0] = np.nan
    rig.traffic(readings(traffic, hours_ago(168)))
    page.goto(site.serve(rig).link(stream="traffic"))
    expect(traffic_plot(page).locator(".mark")).to_have_text("now")
    expect(page.locator(".notice")).to_have_count(0)
    expect(page.locator(".side tbody tr").last).to_contain_text(re.compile("c0.*5 days old"))
    listed(page).last.click()
    expect(page.locator(".chosen .notice")).to_contain_text("5 days ago")


def test_on_a_phone_the_chosen_cell_is_in_sight_after_a_tap_and_a_reload(page, busy):
    page.set_viewport_size(PHONE)
    page.goto(busy.link(stream="traffic"))
    page.get_by_role("link", name="c12", exact=True).click()
    for _ in ("tapped", "reloaded"):
        expect(page.locator("h2 .name")).to_have_text("c12")
        expect(traffic_plot(page)).to_be_in_viewport(ratio=1)
        page.get_by_role("heading", name="The fleet's error").scroll_into_view_if_needed()
        page.reload()
    traffic_plot(page)
    page.get_by_role("heading", name="The fleet's error").scroll_into_view_if_needed()
    page.route("**/api/**", lambda route: route.abort())
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.get_by_role("alert")).to_be_in_viewport()


def test_a_search_takes_the_old_chart_down(page, busy):
    page.goto(busy.link(cell="c7"))
    traffic_plot(page)
    page.get_by_role("searchbox").fill("c41")
    expect(page.locator("h2 .name")).to_have_text("c41")
    expect(page).to_have_url(re.compile("cell=c41"))
    page.get_by_role("searchbox").fill("nowhere")
    expect(page.get_by_text("No cell is chosen")).to_be_visible()


def test_groups_lead_to_their_cells_and_announced_hours_are_shaded(page, site):
    windows = [
        Window("c0", START + 3600, START + 5 * 3600, "off", repeat="daily"),
        Window("site", START + 90 * 3600, START + 93 * 3600, "event", 2),
    ]
    plan = Plan(groups={"site": ["c0", "c1"]}, windows=windows)
    rig = Rig(EngineSettings(streams={"traffic": StreamSettings(plan=plan)}))
    rig.traffic(readings(simulated_traffic(3, 96), START))
    page.goto(site.serve(rig).link(stream="traffic"))
    expect(tile(page, "Cells")).to_contain_text("3 and 1 group")
    page.get_by_role("link", name="Groups", exact=True).click()
    expect(listed(page)).to_have_text(["site"])
    for cell, nights in (("c0", 5), ("c1", 0)):
        expect(traffic_plot(page).locator(".span.other")).to_have_count(5)
        fact(page, "Its 2 cells").get_by_role("link", name=cell).click()
        expect(page.locator("h2 .name")).to_have_text(cell)
        expect(traffic_plot(page).locator(".span.other")).to_have_count(nights)
        expect(traffic_plot(page).locator(".span.naive")).to_have_count(1)
        fact(page, "In the groups").get_by_role("link", name="site").click()
