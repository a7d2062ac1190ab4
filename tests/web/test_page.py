import re
from datetime import UTC, datetime

import numpy as np
import pytest
from playwright.sync_api import expect

from streamfesn.simulate.fleet import START
from tests.support.engine import Rig, reading, readings
from tests.web.support import HOSTILE, assert_only_text

PHONE = {"width": 360, "height": 740}


def traffic_plot(page):
    plot = page.get_by_role("img", name="Readings and forecast")
    expect(plot.locator("svg")).to_be_visible()
    return plot


def listed(page):
    return page.locator(".side tbody a")


def test_the_page_shows_what_a_real_daemon_hears_and_asks_no_one_else(page, broker, daemon):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(daemon.url)
    expect(page.get_by_text("No reading has come yet")).to_be_visible()
    broker.send([("streamfesn/traffic", [reading("north", START + 3600 * h, 10 + h) for h in range(30)])])
    expect(listed(page)).to_have_text(["north"])
    traffic_plot(page)
    daemon.stop()
    page.get_by_role("link", name="2 days").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(listed(page)).to_have_text(["north"])
    assert all(url.startswith(daemon.url) for url in asked)


def test_the_page_waits_for_a_starting_daemon_and_names_its_problems(page, site):
    page.goto(site.link(view="circuits"))
    expect(page.get_by_text("The daemon is loading")).to_be_visible()
    site.serve(Rig().engine, problems=["the disk is <b>full</b>"], sessions_lost=3)
    expect(page.get_by_text("No circuit response has come yet")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_text("the disk is <b>full</b>")
    page.get_by_role("link", name="Unhealthy").click()
    expect(page.locator(".facts div", has_text="sessions lost").locator("dd")).to_have_text("3")


def test_it_opens_on_the_cell_nearest_congestion_with_the_fleets_error(page, busy):
    page.goto(busy.url)
    expect(listed(page).first).to_have_text("c7")
    expect(traffic_plot(page).locator(".band, .line.model, .line.actual, .level")).to_have_count(4)
    error = busy.api("status")["streams"]["traffic"]["relative_error"]
    expect(page.locator(".tile", has_text="against naive").locator(".value")).to_have_text(f"{error:.2f}")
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


def test_day_ticks_stay_on_local_midnight_across_a_clock_change(page, site):
    rig, start = Rig(timezone="Europe/Rome"), datetime(2024, 3, 28, tzinfo=UTC).timestamp()
    rig.traffic(readings(np.ones((144, 1)), start))
    page.goto(site.serve(rig.engine).url)
    ticks = traffic_plot(page).locator("text.x")
    at = {tick.text_content(): float(tick.get_attribute("x")) for tick in ticks.all()}
    day, short_day = at["Sun 31 Mar"] - at["Sat 30 Mar"], at["Mon 1 Apr"] - at["Sun 31 Mar"]
    assert short_day / day == pytest.approx(23 / 24)


@pytest.mark.parametrize("values", [[0.0], [0.0] * 30, [1e-9, 3e-9], [7e17] * 3])
def test_odd_histories_still_get_an_axis(page, site, values):
    rig = Rig(horizon=1)
    rig.traffic(readings(np.array(values)[:, None], START))
    page.goto(site.serve(rig.engine).url)
    plot = traffic_plot(page)
    ticks = plot.locator("text.y").all_text_contents()
    assert len(set(ticks)) == len(ticks) >= 2
    assert not re.search("NaN|Infinity|undefined", plot.inner_html())


def test_a_refresh_keeps_the_search_and_the_address_brings_it_back(page, site):
    rig = Rig()
    rig.traffic([reading(name, START, 1) for name in ("north-1", "south-1")])
    page.clock.install()
    page.goto(site.serve(rig.engine).url)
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


def test_a_circuit_shows_verdicts_confusion_and_a_response_over_its_envelope(page, busy):
    page.goto(busy.url)
    page.get_by_role("link", name="Circuits").click()
    page.get_by_role("link", name="filter").click()
    expect(page.locator(".side tbody tr").first).to_contain_text(re.compile("flat.*bad capture"))
    page.get_by_role("link", name="board-119").click()
    label = busy.api("trace", circuit="filter", id="board-119")["label"]
    expect(page.locator("figcaption")).to_contain_text(f"Envelope of {label}")
    expect(page.locator(".plot .band, .plot .line")).to_have_count(2)
    confusion = busy.api("circuit", circuit="filter")["stats"]["confusion"]
    expected = [str(row[truth]) for truth, row in sorted(confusion.items()) if row.get(truth)]
    expect(page.locator(".confusion .right")).to_have_text(expected)


def test_hostile_cell_names_stay_text_and_their_links_work(page, busy):
    page.set_viewport_size(PHONE)
    page.goto(busy.link(stream="india"))
    for name in [*HOSTILE, "left\\u202eright"]:
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("h2 .name")).to_have_text(name)
        expect(traffic_plot(page)).to_be_in_viewport()
        assert_only_text(page)


def test_hostile_circuit_class_and_board_names_stay_text(page, busy):
    page.set_viewport_size(PHONE)
    for name in HOSTILE:
        page.goto(busy.link(circuit="__proto__", id=name))
        expect(page.locator("h2 .name")).to_have_text(name)
        assert_only_text(page)
    assert set(HOSTILE) <= set(page.locator(".confusion tbody th").all_text_contents())


def test_a_stale_bookmark_says_what_is_missing(page, busy):
    for place, message in [
        ({"cell": "toString"}, "no such cell"),
        ({"stream": "constructor"}, "no such stream"),
        ({"circuit": "constructor"}, "no such circuit"),
        ({"circuit": "filter", "id": "old"}, "No samples are kept"),
        ({"order": "size"}, "order must be one of"),
    ]:
        page.goto(busy.link(**place))
        expect(page.get_by_text(message)).to_be_visible()
