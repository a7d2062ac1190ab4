import csv
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from streamfesn.errors import InputError
from streamfesn.simulate.circuits import simulated_responses
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.web.document import report_page
from streamfesn.web.reports import check_destination
from tests.support.engine import readings
from tests.support.live import cli
from tests.web.support import HOSTILE, assert_only_text, fact, traffic_plot


def report_of(page, command, folder, rows, *flags):
    """Opens the report, which must load nothing else, and gives the command's JSON."""
    table, report, asked = folder / "<img src=x>.csv", folder / "report.html", []
    with table.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    done = cli(command, table, "--json", "--report", report, *flags)
    assert done.returncode == 0, done.stderr
    assert str(folder) not in report.read_text(encoding="utf-8")
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_contain_text(table.name)
    assert asked == [report.as_uri()]
    assert_only_text(page)
    return json.loads(done.stdout)


def traffic_rows(hours):
    sent = readings(simulated_traffic(len(HOSTILE), hours), START, HOSTILE)
    return [["cell", "ts", "value"], *(reading.values() for reading in sent)]


def test_a_backtest_report_concludes_marks_the_weak_spots_and_opens_any_cell(page, tmp_path):
    names, made = [*HOSTILE, *(f"c{n}" for n in range(10)), "flat", "wild"], tmp_path / "made.csv"
    traffic = simulated_traffic(len(names), 240)
    traffic[:, -2], traffic[-47:, -1] = 7, 30 * traffic[-47:, -1] * 1.1 ** np.arange(47)
    rows = [["cell", "ts", "value"], *(sent.values() for sent in readings(traffic, START, names))]
    result = report_of(page, "backtest", tmp_path, rows, "--last", 48, "--forecasts", made, "--country", "IT")
    expect(fact(page, "Holidays")).to_have_text("those of IT")
    gain = 1 - result["overall"]["vs_daily"]
    expect(page.locator("main > :first-child .conclusion")).to_contain_text(f"error was {gain:.0%} below")
    expect(page.get_by_text("is exact in 1 of 22 cells")).to_be_visible()
    expect(page.locator("tbody .name")).to_have_text([cell["cell"] for cell in result["cells"]])
    expect(page.locator("tbody tr", has_text="wild")).to_contain_text("poor coverage")
    for name in names[:-2]:
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("h2 .name")).to_have_text(name)
    assert_only_text(page)

    page.reload()
    plot = traffic_plot(page)
    expect(plot).to_be_in_viewport()
    plot.press("ArrowLeft")
    with made.open(encoding="utf-8") as file:
        last = [row for row in csv.DictReader(file) if row["cell"] == "c9" and row["h"] == "24"][-24]
    shown = [float(text.replace(",", "")) for text in plot.locator(".tip div b").all_inner_texts()[:2]]
    assert shown == pytest.approx([traffic[-1, -3], float(last["yhat"])], rel=1e-3)
    page.get_by_role("searchbox").fill("PROTO")
    expect(page.locator("tbody .name, h2 .name")).to_have_text(["__proto__"] * 2)


def test_a_backtest_with_nothing_to_score_says_so(page, tmp_path):
    report_of(page, "backtest", tmp_path, traffic_rows(5))
    expect(page.get_by_text("Nothing to score")).to_be_visible()


def test_a_crossval_report_concludes_and_marks_the_faults_that_escape(page, tmp_path):
    samples, labels, _ = simulated_responses(160, seed=2, classes=["NF", "NF", "C1_down", "R3_up"])
    unseen = np.flatnonzero(np.array(labels) == "NF")[:10]
    rows = [["hidden" if i in unseen else labels[i], *wave] for i, wave in enumerate(samples.tolist())]
    header = ["label", *(f"s{i}" for i in range(samples.shape[1]))]
    result = report_of(page, "crossval", tmp_path, [header, *rows], "--repeats", 1)
    escaped = round(90 * result["escape_rate"])
    assert escaped
    expect(page.locator("main > :first-child .conclusion")).to_contain_text(
        f"passed as good in {escaped} of 90 tests"
    )
    expect(page.locator(".needs li").first).to_have_text(f"escapeshidden ({escaped / 10:.1%})")
    expect(page.locator(".confusion tr:has(.as-good) th")).to_have_text(["hidden"])
    expect(page.locator(".card", has_text="10 responses").locator(".badge")).to_have_text(
        f"{escaped} escapes"
    )


def test_a_crossval_report_shows_the_confusion_and_each_class(page, tmp_path):
    samples, labels, _ = simulated_responses(130, seed=2)
    renamed = dict(zip(sorted(set(labels) - {"NF"}), HOSTILE, strict=False))
    rows = [[renamed.get(label, label), *wave] for label, wave in zip(labels, samples.tolist(), strict=True)]
    header = ["label", *(f"s{i}" for i in range(samples.shape[1]))]
    result = report_of(page, "crossval", tmp_path, [header, *rows], "--repeats", 1)
    assert set(HOSTILE) <= set(result["classes"])
    expect(page.locator(".tile .value").first).to_have_text(f"{result['error']:.2%}")
    expect(page.locator(".confusion tbody th")).to_have_text(result["classes"])
    counts = [str(n or "·") for row in result["confusion"] for n in row]
    expect(page.locator(".confusion tbody td:not(.recall)")).to_have_text(counts)
    expect(page.get_by_role("img", name="Response against").locator(".band.good")).to_have_count(
        len(result["classes"])
    )


@given(st.lists(st.sampled_from(["</script>", "<!--", "$script", "\\", '"']) | st.text()).map("".join))
def test_any_text_stays_inside_a_reports_data(text):
    html = report_page("backtest.js", {text: text}).html.decode()
    assert json.loads(re.search('type="application/json">([^<]*)</script>', html)[1]) == {text: text}


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        ("in.csv", "this command's"),
        ("out.csv", "this command's"),
        ("a.csv", "not named"),
        ("no/r.html", "folder"),
    ],
)
def test_a_report_that_would_destroy_a_file_or_fail_is_refused_first(tmp_path, report, cause):
    for name in ("in.csv", "a.csv", "old.html"):
        (tmp_path / name).touch()
    others = [tmp_path / "in.csv", tmp_path / "out.csv", None]
    check_destination(tmp_path / "old.html", others)
    with pytest.raises(InputError, match=cause):
        check_destination(tmp_path / report, others)
