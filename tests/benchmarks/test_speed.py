"""The speed benchmark's command line. What it measures is not judged here."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "speed.py"


def speed(*arguments):
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=env)


def line(library, round, rate, *, start_up=1.0, warm=False, seconds=5.0):
    conditions = {"mode": "speed", "device": "cpu", "n_cores": 1, "seconds": seconds}
    measured = {"megabytes": 300.0, "rate": rate, "start_up": start_up}
    fields = {"round": round, "row": "ppo-cartpole", "library": library, "has_warm_cache": warm}
    return json.dumps({"conditions": conditions, "measured": measured, **fields}) + "\n"


def tables(folder, *parts):
    files = [folder / f"{number}.jsonl" for number in range(len(parts))]
    for file, lines in zip(files, parts, strict=True):
        file.write_text("".join(lines))
    return speed("--tables", *files).stdout


def test_a_ratio_is_the_median_of_the_rounds_ratios_over_all_parts(tmp_path):
    rounds = [
        [line("sb3", name, sb3), line("torch", name, torch), line("tf", name, 6 * sb3)]
        for name, sb3, torch in [("a", 100, 900), ("b", 200, 400), ("c", 300, 900)]
    ]
    # The ratio of torch's median to the baseline's would be 4.5, and meet the target.
    row = "| ppo-cartpole | 200 | 900 (3.00x, MISSES 4) | 1,200 (6.00x, meets 5.5) |"
    assert row in tables(tmp_path, *rounds)


def test_short_runs_get_tables_of_their_own_without_targets(tmp_path):
    usual = [line("sb3", "a", 100), line("torch", "a", 300)]
    short = [line("sb3", "b", 100, seconds=1.0), line("torch", "b", 900, seconds=1.0)]
    printed = tables(tmp_path, usual + short)
    assert "| 300 (3.00x, MISSES 4) |" in printed
    assert "| 900 (9.00x) |" in printed


def test_start_up_is_given_for_an_empty_and_a_warm_cache(tmp_path):
    runs = [("a", 30.0, False), ("b", 5.0, True), ("c", 7.0, True)]
    lines = [line("torch-compile", name, 1, start_up=s, warm=warm) for name, s, warm in runs]
    assert "| 30.0 (6.0 with a warm cache) |" in tables(tmp_path, lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pong", "unknown workloads"),
        ("--repeats 0", "--repeats must be a positive number"),
        ("--solve --seconds 1", "leave out --seconds"),
        ("--first-core 100000", "--first-core"),
        ("--device cuda --cores 2", "not pinned"),
        ("--device cuda --libraries rltools", "not run on cuda"),
        ("--peers-python no/such/python", "names no program"),
        ("--tables some.jsonl --solve", "takes no other options"),
        ("ppo-pong --libraries rejax", "can run any of"),
        ("--device cuda --libraries torch", "needs an NVIDIA GPU"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(arguments, message):
    result = speed(*arguments.split())
    assert result.returncode
    assert message in result.stderr.splitlines()[-1]


def test_another_kind_of_file_is_not_added_to(tmp_path):
    (file := tmp_path / "notes.txt").write_text("mine\n")
    assert "line 1 of" in speed("--record", file).stderr
    assert file.read_text() == "mine\n"


@pytest.mark.torch
def test_a_record_gives_the_same_tables_again(tmp_path):
    file = tmp_path / "speed.jsonl"
    options = ["--libraries", "torch", "--repeats", "1", "--seconds", "0.1", "--record", file]
    result = speed("ppo-tensor-cartpole", *options)
    assert result.returncode == 0, result.stderr
    assert "| ppo-tensor-cartpole | " in result.stdout
    assert speed("--tables", file).stdout == result.stdout
