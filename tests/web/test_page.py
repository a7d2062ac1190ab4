"""The page as a whole: its first screen, its health and its addresses."""

import re
import time

import numpy as np
from playwright.sync_api import expect

from streamfesn.daemon.health import Trouble
from streamfesn.simulate.fleet import START
from tests.support.engine import reading, readings
from tests.web.support import Rig, assert_only_text, hours_ago, listed, traffic_plot


def test_the_page_shows_what_a_real_daemon_hears_and_asks_no_one_else(page, broker, daemon):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{daemon.url}/#stream=traffic")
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
    site.serve(Rig(), problems=["the disk is <b>full</b>"], sessions_lost=3)
    expect(page.get_by_text("No circuit response has come yet")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_text("the disk is <b>full</b>")
    page.get_by_role("link", name="Unhealthy").click()
    expect(page.locator(".facts div", has_text="sessions lost").locator("dd")).to_have_text("3")


def test_a_stale_bookmark_says_what_is_missing(page, busy):
    for place, message in [
        ({"cell": "toString"}, "no such cell"),
        ({"stream": "constructor"}, "no such stream"),
        ({"circuit": "constructor"}, "no such circuit"),
        ({"circuit": "filter", "id": "old"}, "no record of this test"),
        ({"order": "size"}, "order must be one of"),
    ]:
        page.goto(busy.link(**place))
        expect(page.get_by_text(message)).to_be_visible()


def test_health_and_the_first_screen_name_each_trouble_with_since_when(page, site):
    now, reason = time.time(), "cell '<img src=x>': its value is negative"
    troubles = [
        Trouble("the feed of the stream 'traffic' is silent", now - 5 * 3600),
        Trouble("rejections of the kind 'value'", now - 1800, count=1500, last=now - 600, reason=reason),
    ]
    page.goto(site.serve(Rig(), troubles=troubles).url)
    lines = [
        re.compile(r"is silent since .*\(5 h ago\)"),
        re.compile(r"'value': 1,500 since .*last 1\d min ago"),
    ]
    expect(page.locator(".needs li")).to_have_text(lines)
    expect(page.get_by_text("Healthy")).to_have_count(0)
    page.get_by_role("link", name="2 troubles").click()
    expect(page.get_by_text(reason)).to_be_visible()
    expect(page.locator(".needs li")).to_have_text(lines)
    assert_only_text(page)


def test_the_first_screen_says_when_nothing_is_wrong(page, site):
    rig = Rig()
    rig.traffic(readings(np.ones((48, 2)), hours_ago(48)), arrival=time.time())
    page.goto(site.serve(rig).url)
    expect(page.locator("h1")).to_have_text("Nothing needs you now")
