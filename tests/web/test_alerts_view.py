import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.engine import readings
from tests.web.support import HOSTILE, PHONE, Rig, assert_only_text, hours_ago, traffic_plot

ASLEEP = HOSTILE[1]


@pytest.fixture(scope="module")
def troubled():
    """Of steady cells, one has carried nothing for eight hours, one surged and calmed, and one is full."""
    rig, start, names = Rig(), hours_ago(21 * 24), [ASLEEP, "surged", "full", *"abcdefg"]
    traffic = np.random.default_rng(1).normal(500, 10, (21 * 24, len(names))).round()
    traffic[-8:, 0], traffic[-16:-13, 1] = 0, 4000
    sent = [r | {"capacity": 300} if r["cell"] == "full" else r for r in readings(traffic, start, names)]
    rig.traffic(sent[: -20 * len(names)], arrival=start + 3600.0 * (len(traffic) - 20))
    for hour in range(len(traffic) - 20, len(traffic)):
        rig.traffic(sent[hour * len(names) :][: len(names)], arrival=start + 3600.0 * (hour + 1))
    return rig


@pytest.fixture
def alerting(site, troubled):
    return site.serve(troubled)


def test_the_first_screen_gives_each_alerts_cause_start_and_figures_and_leads_to_its_cell(page, alerting):
    page.set_viewport_size(PHONE)
    page.goto(alerting.url)
    anomaly, congestion = page.locator(".needs li").nth(0), page.locator(".needs li").nth(1)
    expect(anomaly).to_contain_text(
        re.compile(r"Carries nothing: read 0, forecast \d{3}.* since .*\(\d h ago\)")
    )
    expect(congestion).to_contain_text(
        re.compile(r"full 100% chance of congestion.*peak 5\d\d.*capacity 300")
    )
    expect(congestion).to_be_in_viewport(ratio=1)
    assert_only_text(page)
    page.get_by_role("link", name=ASLEEP).click()
    expect(traffic_plot(page)).to_be_in_viewport()
    expect(page.locator(".chosen .needs li").first).to_contain_text("Carries nothing")


def test_alerts_are_listed_firing_and_past_by_kind_and_by_cell(page, alerting):
    page.goto(alerting.link(view="alerts"))
    names = page.locator(".needs .name")
    expect(names).to_have_text([ASLEEP, "full"])
    page.get_by_role("link", name="congestion", exact=True).click()
    expect(names).to_have_text(["full"])
    page.get_by_role("link", name="All", exact=True).click()
    expect(names).to_have_count(2)
    page.get_by_role("link", name="Past").click()
    expect(names.first).not_to_have_text("full")
    page.get_by_role("searchbox").fill("surged")
    expect(page.locator(".needs li").last).to_contain_text(
        re.compile(r"Far above its forecast: read 4,000.* to .*\(")
    )
    expect(page).to_have_url(re.compile("state=past&q=surged"))
