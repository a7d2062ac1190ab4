import re

from playwright.sync_api import expect

from tests.web.support import HOSTILE, PHONE, assert_only_text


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


def test_hostile_circuit_class_and_board_names_stay_text(page, busy):
    page.set_viewport_size(PHONE)
    for name in HOSTILE:
        page.goto(busy.link(circuit="__proto__", id=name))
        expect(page.locator("h2 .name")).to_have_text(name)
        assert_only_text(page)
    assert set(HOSTILE) <= set(page.locator(".confusion tbody th").all_text_contents())
