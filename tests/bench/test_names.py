"""Users' names stay text in reports, plots and the console."""

import csv
import html
import json
import os
import re
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from garage_lite import plot
from garage_lite.bench import write_report
from garage_lite.bench.folder import BenchFolder
from garage_lite.bench.jobs import Job, Result
from garage_lite.cli.app import app
from garage_lite.experiment.curves import Curve
from garage_lite.multiagent import RandomGameAgent, generate_task, plot_winrate_matrix
from garage_lite.multiagent.ranking.tournament import hold_tournament

matplotlib = pytest.importorskip("matplotlib")

NAMES = [
    *("a_$1_$", "$x$", r"$\no$", "_old", "__a__", "*a*", "a|b", r"a\|b", "`a`", "~~a~~", "a #"),
    *(
        "<b>x</b>",
        "&amp;",
        "<http://a.b>",
        "![a](b)",
        "[x] a",
        "a\nb",
        "=1+1",
        "- a",
        "1. a",
        "> a",
    ),
]


def write_suite(path, names):
    folder = BenchFolder(path)
    folder.about.update(name=names[0], reference_source=names[0])
    for name in names:
        done, failed = (
            Job(algorithm="ppo", env=names[0], label=name, backend="np", seed=seed)
            for seed in (1, 2)
        )
        folder.plan([done, failed])
        folder.store(Result(job=done, status="finished", score=1.0, curve=Curve([1, 2], [1, 2])))
        folder.store(Result(job=failed, status="failed", error="<i>"))


def contents(page, tag):
    """The texts of these elements, none of which may hold markup but for line breaks."""
    found = [text.replace("<br>", "\n") for text in re.findall(rf"<{tag}>(.*?)</{tag}>", page)]
    assert not any("<" in text for text in found)
    return [html.unescape(text) for text in found]


def texts_in(svg):
    return {html.unescape(text) for text in re.findall(r">([^<>]+)</text>", svg.read_text("utf-8"))}


def test_a_report_renders_each_name_as_it_is(tmp_path):
    write_suite(tmp_path, NAMES)
    page = MarkdownIt().enable(["table", "strikethrough"]).render(write_report(tmp_path))
    assert contents(page, "h1") == NAMES[:1]
    assert contents(page, "td")[1::7] == NAMES
    assert contents(page, "li") == [f"{n} on {NAMES[0]} (np, seed 2): failed. <i>" for n in NAMES]
    rows = json.loads((tmp_path / "report.json").read_text())["scores"]
    assert [row["label"] for row in rows] == NAMES
    assert (tmp_path / "curves.png").exists()


def test_the_console_has_no_markdown_and_no_control_codes(tmp_path):
    write_suite(tmp_path, ["<b>_a_$", "a\nb\x1b[2J"])
    shown = CliRunner().invoke(app, ["bench", "report", str(tmp_path)], color=True).stdout
    assert r"| <b>_a_$ | a\nb\x1b[2J |" in shown


def test_a_console_that_lacks_a_letter_shows_its_code(tmp_path):
    write_suite(tmp_path, ["caf\xe9"])
    command = [sys.executable, "-c", "from garage_lite.cli import main; main()", "bench", "report"]
    env = {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert rb"| caf\xe9 |" in subprocess.check_output([*command, tmp_path], env=env)


def test_plots_draw_each_name_as_it_is(tmp_path):
    for number, name in enumerate(NAMES):
        (run := tmp_path / str(number)).mkdir()
        (run / "progress.csv").write_text("TotalEnvSteps,$x^$,$y^$\n1,2,3\n")
        (run / "config.json").write_text(json.dumps({"algo": name, "env": "$env^$"}))
    with matplotlib.rc_context({"svg.fonttype": "none", "legend.labelspacing": 0}):
        plot(tmp_path, tmp_path / "curves.svg", columns="$y^$", x="$x^$")
        rates = [[0.5] * len(NAMES)] * len(NAMES)
        plot_winrate_matrix(rates, NAMES, path=tmp_path / "rates.svg")
    lines = "\n".join(NAMES).split("\n")
    assert texts_in(tmp_path / "curves.svg") >= {*lines, "$env^$", "$x^$", "$y^$"}
    assert texts_in(tmp_path / "rates.svg") >= {name.replace("\n", r"\n") for name in NAMES}


def test_a_tournament_writes_no_formula_and_no_name_twice(tmp_path):
    names = ["=1+1", "a,\n$b^$", "x", "x", "x (2)"]
    with generate_task("TicTacToe-v0") as task:
        agents = [RandomGameAgent(name=name) for name in names]
        hold_tournament(task, agents, 2, tmp_path, n_workers=1)
    with (tmp_path / "winrates.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    written = ["'=1+1", "a,\n$b^$", "x", "x (3)", "x (2)"]
    assert header[1:] == [row[0] for row in rows] == written
