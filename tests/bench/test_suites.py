import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from garage_lite.bench import list_suites, load_suite, run_suite, write_report
from garage_lite.core import ConfigError, StorageError
from tests.bench.helpers import ALGO, ENV, TINY

SUITE = {"algorithms": [ALGO], "envs": [ENV], "steps": 8, "settings": TINY, "episodes": 1}
SUITE["backends"] = ["np"]


def test_groups_multiply_out_and_inherit():
    groups = [
        {"algorithms": ["PPO", "trpo"], "settings": {"lr": 1}},
        {"algorithms": "ppo", "label": "{algorithm}-long", "steps": 9, "seeds": [7]},
    ]
    data = {"envs": ["A-v0", "B-v0"], "backends": ["torch", "tf"], "settings": {"n_envs": 2}}
    jobs = load_suite({**data, "groups": groups}).jobs
    assert len(jobs) == len({job.path for job in jobs}) == 2 * 2 * 2 * 3 + 2 * 2
    assert (jobs[0].algorithm, jobs[0].settings) == ("ppo", {"n_envs": 2, "lr": 1})
    assert (jobs[-1].label, jobs[-1].steps, jobs[-1].seed) == ("ppo-long", 9, 7)
    (job,) = load_suite("classic", algorithms="sac", backends="tf", seeds=5, steps=10).jobs
    assert str(job) == "sac on Pendulum-v1 (tf, seed 5)"


def test_the_shipped_suites():
    sizes = {suite.name: len(suite.jobs) for suite in list_suites()}
    assert sizes.keys() == {
        "smoke",
        "classic",
        "untuned",
        "mujoco-1m",
        "atari-10m",
        "model-based",
        "meta",
        "mt10",
        "ml10",
        "teams",
    }
    classic = load_suite("classic")
    assert all(job.algorithm in classic.references[job.env] for job in classic.jobs)


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ("clasic", "Did you mean 'classic'"),
        ({**SUITE, "seed": [1]}, "Did you mean 'seeds'"),
        ({**SUITE, "groups": [{"env": []}]}, "Did you mean 'envs'"),
        ({**SUITE, "envs": []}, "no envs"),
        ({**SUITE, "seeds": [1, 1]}, "twice"),
        ({**SUITE, "algorithms": ["absent:make"]}, "No module named 'absent'"),
        ({**SUITE, "envs": ["CartPol-v1"]}, "Did you mean 'CartPole-v1'"),
        ({**SUITE, "algorithms": ["dqn"], "backends": ["tf"]}, "dqn needs Discrete"),
        ({**SUITE, "references": {"Other-v0": {"ppo": 1}}}, "Unknown env with a reference"),
        ({**SUITE, "scales": {ENV: [1, 0]}}, "a poor score and a good one"),
        ({**SUITE, "settings": {"lr": len}}, "plain data"),
    ],
)
def test_a_faulty_suite_is_refused_before_any_run(tmp_path, suite, message):
    with pytest.raises(ConfigError, match=message):
        run_suite(suite, tmp_path)
    assert not (tmp_path / "runs").exists()


def test_failures_stop_nothing_and_a_second_call_finishes_only_them(tmp_path):
    groups = [{"label": "fine", "settings": {"goal": 1.5}}]
    for kind in ("raise", "exit"):
        (tmp_path / kind).write_text(kind)
        groups.append({"label": kind, "settings": {"trouble": str(tmp_path / kind)}})
    suite, out = {**SUITE, "seeds": [1], "groups": groups[::-1]}, tmp_path / "out"
    died, raised, fine = run_suite(suite, out, n_jobs=2, console=False)
    assert (fine.status, fine.score, fine.steps) == ("finished", -1, 8)
    assert "exit code 7" in died.error
    assert "ZeroDivisionError: on purpose" in raised.error
    assert "raise on" in write_report(out).partition("Not finished")[2]

    first_rows = (out / died.job.path / "progress.csv").read_text()
    (out / fine.job.path / "policy.safetensors").unlink()  # It would be missed in a second run.
    assert [result.score for result in run_suite(suite, out, console=False)] == [0, 0, -1]
    assert first_rows.count("\n") == 3
    assert (out / died.job.path / "progress.csv").read_text().startswith(first_rows)
    assert not (out / fine.job.path / "policy.safetensors").exists()
    assert not psutil.Process().children()
    with pytest.raises(ConfigError, match="with steps 8, but now it has 10"):
        run_suite({**suite, "steps": 10}, out)
    assert "Not finished" not in write_report(out)


def test_a_folder_without_a_suite(tmp_path):
    with pytest.raises(StorageError, match="holds no suite"):
        write_report(tmp_path)


@pytest.mark.torch
def test_the_commands(tmp_path):
    def command(*words):
        line = [sys.executable, "-m", "garage_lite", *map(str, words)]
        return subprocess.run(line, capture_output=True, text=True, cwd=Path(__file__).parents[2])

    assert "classic" in command("bench", "list").stdout
    (tmp_path / "mine.yaml").write_text(
        "algorithms: [PPO]\nenvs: [CartPole-v1]\nsteps: 1k\nreferences: {CartPole-v1: {ppo: 500}}"
    )
    out = tmp_path / "out"
    ran = command(
        "bench", "run", tmp_path / "mine.yaml", "--out", out, "--seeds", 4, "--steps", 256
    )
    assert ran.returncode == 0, ran.stderr
    (row,) = json.loads((out / "report.json").read_text())["scores"]
    assert (row["steps"], row["reference"], list(row["by_seed"])) == (256, 500, ["4"])
    assert "| CartPole-v1 | ppo | torch | 256 |" in command("bench", "report", out).stdout

    options = ["--vary", "goal=0.5,2", "--steps", 2, "--backend", "np", "--set", "batch_size=2"]
    swept = command("sweep", ALGO, ENV, *options, "--out", tmp_path / "sweep")
    assert swept.stdout.index("| goal=0.5 ") < swept.stdout.index("| goal=2 "), swept.stderr
    failed = command(
        "sweep", ALGO, ENV, "--vary", "gaol=1", *options[2:], "--out", tmp_path / "misspelt"
    )
    assert (failed.returncode, "Did you mean 'goal'" in failed.stdout) == (1, True)
