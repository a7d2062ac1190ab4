"""The manual's commands and examples, taken from its pages, and its links."""

import json
import os
import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from streamfesn.cli import build_app
from streamfesn.files.waveforms.reader import read_waveforms
from tests.cli.test_circuit_commands import rows_of, run
from tests.daemon.test_line_end_to_end import as_a_scope_saves_it
from tests.support.live import ROOT, STREAMFESN, Process, free_port, wait_for

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
DIVIDER = """* A divider with a capacitor on its output
V1 in 0 PULSE(0 1 100u 2u 2u 900u 10m)
R3 in out 1k
R4 out 0 2k
C1 out 0 100n
.tran 16u 2m
.end
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def follow(tmp_path, monkeypatch, broker):
    """Runs a guide's commands in order, and gives the output of the last of each name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMFESN_BROKER", broker.url)
    monkeypatch.setenv("STREAMFESN_HTTP", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("STREAMFESN_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for client in ("mosquitto_pub", "mosquitto_sub"):
        Path(client).write_text(f"-h 127.0.0.1\n-p {broker.port}\n")

    def execute(line):
        program, *arguments = shlex.split(line)
        if program != "streamfesn":
            done = subprocess.run(line, shell=True, capture_output=True, text=True, timeout=60, check=True)
            return program, done.stdout
        if arguments[-1] == "&":
            daemon = stack.enter_context(Process([*STREAMFESN, *arguments[:-1]], tmp_path / "log")).spawn()
            wait_for(lambda: "ready" in daemon.log or daemon.process.poll(), "ready", seconds=240)
            return arguments[0], daemon.log
        result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
        assert result.exit_code == (arguments[0] == "test"), result.output  # the tested board is faulty
        return arguments[0], result.stdout

    with ExitStack() as stack:
        yield lambda page: dict(map(execute, "".join(blocks(page, "sh")).splitlines()))


def test_the_radio_guide_finds_the_cell_that_congests_and_the_night_in_which_one_can_sleep(follow):
    start, end = pl.datetime(2025, 5, 5), pl.datetime(2025, 6, 8, 23)
    local = pl.datetime_range(start, end, "1h", eager=True)
    day = 550 - 450 * np.cos((local.dt.hour().to_numpy() - 4) * np.pi / 12)  # 100 at 04:00, 1,000 at 16:00
    noise = np.random.default_rng(0).lognormal(0, 0.05, (2, len(local)))
    cells = [
        pl.DataFrame({"cell": cell, "ts": local, "value": day * noise[row]})
        for row, cell in enumerate(("busy", "roomy"))
    ]
    pl.concat(cells).write_csv("history.csv")
    Path("capacities.csv").write_text("busy,900\nroomy,1500\n")

    shown = follow("docs/guide-radio.md")

    assert {"cells", "span", "skipped", "first_hours"} <= json.loads(shown["inspect"]).keys()
    assert float(re.search(r'"same hour yesterday": ([\d.]+)', shown["backtest"])[1]) < 1
    assert Path("backtest.html").exists() and len(pl.read_excel("tomorrow.xlsx")) == 2 * 24
    for sheet in ("outlook.csv", "current.csv"):
        outlooks = {row["cell"]: row for row in rows_of(Path(sheet).read_text())}
        busy, roomy = outlooks["busy"], outlooks["roomy"]
        assert float(roomy["congestion"]) < 0.1 and float(busy["congestion"]) > 0.9
        assert "2025-06-09T15" < busy["peak_ts"] < "2025-06-09T18"
        assert (
            roomy["quiet_start"] < "2025-06-09T02" and "2025-06-09T07" < roomy["quiet_end"] < "2025-06-09T11"
        )
    assert len(json.loads(shown["mosquitto_sub"])["yhat"]) == 24


def test_the_board_guide_fails_a_faulty_board_and_names_its_part(follow):
    Path("amp.net").write_text(DIVIDER)
    Path("amp.faults").write_text("R3_high R3=+20%..+200%\nC1_open C1=open\n")
    run("simulate", "amp.net", "--node", "out", "--tolerance", "R=1%", "--tolerance", "C=5%",
        "--fault", "worn R3=+50%", "--count", 1, "--seed", 1, "-o", "new.csv")  # fmt: skip
    as_a_scope_saves_it(
        Path("capture.csv"), next(b for b in read_waveforms(Path("new.csv")) if b.label == "worn")
    )

    shown = follow("docs/guide-boards.md")

    assert "faulty boards passed" in shown["crossval"] and "good boards not passed" in shown["crossval"]
    (row,) = rows_of(shown["classify"])
    assert (row["pass"], row["verdict"], row["part"]) == ("false", "known", "R3")
    assert float(row["size"]) == pytest.approx(1.5, rel=0.15)
    assert json.loads(shown["test"])["label"] == rows_of(shown["results"])[0]["label"] == "R3_high"
    wait_for(lambda: rows_of(run("results", "amp", "--id", "SN1041"))[0]["truth"] == "R3_high", "the label")


def test_the_examples_of_the_python_page_run_in_order(tmp_path, monkeypatch):
    examples = blocks("docs/python.md", "python")
    assert examples
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, example in enumerate(examples, 1):
        exec(compile(example, f"example {number} of python.md", "exec"), names)


def test_every_link_to_a_file_or_a_heading_leads_to_one():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text("utf-8"))
    ]
    for folder in ("streamfesn", "benchmarks", "deploy", "systemd"):
        for file in (ROOT / folder).rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                found = re.findall(r"docs/[\w-]+\.md[#\w-]*", file.read_text("utf-8"))
                links += [(file, os.path.relpath(ROOT / link, file.parent)) for link in found]
    assert links
    for source, link in links:
        path, _, anchor = link.partition("#")
        target = source.parent / path if path else source
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{source}: {link}"
