import re

import numpy as np
import pytest
from playwright.sync_api import expect

from streamfesn.simulate.circuits import NODES, simulated_responses
from streamfesn.simulate.fleet import START
from tests.web.support import HOSTILE, PHONE, Rig, assert_only_text, fact, listed, tile

GLITCH = 180  # the sample of one board's second probe


def boards(count, seed, *classes):
    probes = [simulated_responses(count, seed, classes=classes, node=node) for node in NODES]
    return [
        ({node: made[0][i].tolist() for node, made in zip(NODES, probes, strict=True)}, label)
        for i, label in enumerate(probes[0][1])
    ]


@pytest.fixture(scope="module")
def line():
    """Simulated, with two probes. SN0 to SN2 have one fault, of which SN0 is repaired and SN1 labelled good.

    SN3 has a glitch, and the 120 boards after it are good, though a later label says that SN10 was not.
    """
    rig, topic = Rig(), "streamfesn/response/amp"
    examples = enumerate(boards(240, 1, "NF", "NF", "C1_down", "R3_up"))
    rig.send(
        topic, *({"id": f"e{n}", "samples": samples, "label": label} for n, (samples, label) in examples)
    )
    made = [samples for samples, _ in boards(3, 2, "C1_down") + boards(122, 3, "NF")]
    made[3][NODES[1]][GLITCH] += np.ptp(made[3][NODES[1]]) / 3
    sent = [
        {"id": f"SN{n}", "samples": samples, "meta": {"lot": f"L{n // 3}<b>"}}
        for n, samples in enumerate(made)
    ]
    sent[-1]["id"] = "SN0"
    for some in (sent[:-1], sent[-1:]):
        rig.send(topic, *some, arrival=START + 17 * 3600.0)
    rig.send("streamfesn/label/amp", {"id": "SN10", "label": "R3_up"}, {"id": "SN1", "label": "NF"})
    assert not rig.rejections
    return rig


@pytest.fixture
def amp(site, line):
    return site.serve(line)


def test_the_yield_and_the_commonest_fault_lead_to_their_boards(page, amp, line):
    first = [v for v in line.published("fault") if v["id"].startswith("SN") and v["test"] == 1]
    page.goto(amp.link(view="circuits"))
    share = np.mean([verdict["pass"] for verdict in first])
    expect(tile(page, "First-pass yield").locator(".value")).to_have_text(f"{share:.1%}")
    commonest = page.locator(".card", has_text="Commonest faults").locator("tr", has_text="C1_down")
    expect(commonest.locator(".number")).to_have_text("3")
    commonest.get_by_role("link").click()
    expect(page.get_by_text("Show every fault")).to_be_visible()
    page.get_by_role("searchbox").fill("SN")
    expect(listed(page)).to_have_text(["SN2", "SN1", "SN0"])


def test_a_failed_board_is_drawn_against_the_good_ones_with_its_worst_place_marked(page, amp):
    page.goto(amp.link(circuit="amp", id="SN3"))
    plots = page.get_by_role("img", name="Response against the good boards")
    expect(page.locator(".chosen h3 .name")).to_have_text([*NODES, NODES[1]])
    expect(plots.locator(".band.good")).to_have_count(2)
    expect(plots.first.locator(".mark")).to_have_count(0)
    points = plots.last.locator(".line.bad").get_attribute("d")[1:].split("L")
    marked = float(plots.last.locator(".mark path").get_attribute("d")[1:].split()[0])
    assert np.abs([float(point.split()[0]) - marked for point in points]).argmin() == pytest.approx(
        GLITCH, abs=1
    )


def test_an_old_board_is_found_and_each_of_its_tests_opens_its_own_capture(page, amp):
    page.goto(amp.link(circuit="amp"))
    page.get_by_role("searchbox").fill("sn0")
    rows = page.locator(".side tbody tr")
    expect(rows).to_have_text([re.compile("SN0 test 2.*12:00pass"), re.compile("SN0.*12:00failC1_down")])
    rows.last.get_by_role("link").click()
    expect(fact(page, "Fault")).to_contain_text("C1_down")
    expect(fact(page, "lot")).to_have_text("L0<b>")
    failed = page.locator(".chosen .line.bad").first.get_attribute("d")
    fact(page, "Its tests").get_by_role("link", name="2 (pass)").click()
    assert page.locator(".chosen .line.actual").first.get_attribute("d") != failed
    expect(page.locator(".chosen .mark")).to_have_count(0)
    page.get_by_role("searchbox").fill("L2<b>")
    expect(listed(page)).to_have_text(["SN8", "SN7", "SN6"])


def test_older_records_follow_page_by_page(page, amp):
    page.goto(amp.link(circuit="amp"))
    expect(listed(page).last).to_have_text("SN75")
    page.get_by_role("link", name="Older").click()
    expect(listed(page).first).to_have_text("SN74")


def test_an_escape_is_traced_from_the_first_screen_to_its_capture(page, amp):
    page.goto(amp.url)
    page.locator(".needs li", has_text="escapes").get_by_role("link").click()
    page.get_by_role("searchbox").fill("SN")
    expect(listed(page)).to_have_text(["SN10"])
    expect(page.locator(".chosen h2")).to_have_text("SN10passescape")
    expect(fact(page, "Labelled")).to_contain_text("R3_up")
    expect(page.locator(".chosen .mark").first).to_be_visible()


def test_good_labels_on_failed_boards_are_counted_and_listed(page, amp):
    overruled = amp.api("circuit", circuit="amp")["stats"]["overruled"]
    page.goto(amp.link(circuit="amp"))
    page.get_by_role("link", name=re.compile(f"^{overruled} good labels? on failed boards")).click()
    expect(listed(page).first).to_have_text("SN1")
    expect(page.locator(".chosen h2")).to_contain_text("labelled good")


def test_a_circuit_that_can_pass_nothing_needs_someone(page, site):
    rig = Rig()
    sent = [
        {"id": f"e{n}", "samples": samples, "label": "OK"}
        for n, (samples, _) in enumerate(boards(20, 1, "NF"))
    ]
    rig.send("streamfesn/response/amp", *sent)
    page.goto(site.serve(rig).url)
    expect(page.locator(".needs li")).to_contain_text("No board can pass: no example has the good label NF")


def test_the_circuits_are_listed_and_each_has_its_confusion_table(page, busy):
    page.goto(busy.link(view="circuits"))
    page.get_by_role("link", name="filter").click()
    expect(page.locator(".side tbody tr").first).to_contain_text(re.compile("flat.*bad capture"))
    confusion = busy.api("circuit", circuit="filter")["stats"]["confusion"]
    expected = [str(row[truth]) for truth, row in sorted(confusion.items()) if row.get(truth)]
    expect(page.locator(".confusion .right")).to_have_text(expected)


def test_hostile_circuit_class_and_board_names_stay_text(page, busy):
    page.set_viewport_size(PHONE)
    for name in HOSTILE:
        page.goto(busy.link(circuit="__proto__", id=name))
        expect(page.locator("h2 .name")).to_have_text(name)
        assert_only_text(page)
    assert set(HOSTILE) <= set(page.locator(".confusion tbody th").all_text_contents())
