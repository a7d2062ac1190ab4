import csv
import json
import re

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
from tests.web.support import HOSTILE, assert_only_text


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


def test_a_backtest_report_shows_the_scores_and_each_cell(page, tmp_path):
    result = report_of(page, "backtest", tmp_path, traffic_rows(120), "--last", 48)
    expect(page.locator(".tile .value").first).to_have_text(f"{result['overall']['vs_daily']:.2f}")
    expect(page.locator("tbody .name")).to_have_text([cell["cell"] for cell in result["cells"]])
    expect(page.locator(".plot .band")).to_have_count(len(HOSTILE))
    page.get_by_role("searchbox").fill("PROTO")
    expect(page.locator("tbody .name")).to_have_text(["__proto__"])


def test_a_backtest_with_nothing_to_score_says_so(page, tmp_path):
    report_of(page, "backtest", tmp_path, traffic_rows(5))
    expect(page.get_by_text("Nothing to score")).to_be_visible()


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
    expect(page.locator(".plot .band")).to_have_count(len(result["classes"]))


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
