import csv
import subprocess
import sys

import pytest

import garage_lite
from tests.docs.helpers import ROOT, run_briefly

EXAMPLES = ROOT / "examples"
#: What each prints, or a file that it writes.
OUTCOMES = {
    "atari": "policy.safetensors",
    "copy_a_policy": "zeroed original [0.]",
    "meta_learning": "First move",
    "model_based": "policy.safetensors",
    "own_env": "policy.safetensors",
    "own_network": "Last average return",
    "plot_play_export": "policy.onnx",
    "ppo_from_parts": "Last average return",
    "self_play": "random:",
    "step_wise_agent": "Last return",
    "suite_and_sweep": "curves.png",
    "train_and_resume": "Return:",
}


def test_every_example_is_tested_and_shown():
    names = {path.stem for path in EXAMPLES.glob("*.py")}
    assert names == {*OUTCOMES, "own_algorithm"}
    page = (ROOT / "docs/examples.md").read_text("utf-8")
    assert [name for name in names if f'--8<-- "examples/{name}.py"' not in page] == []


@pytest.mark.torch
@pytest.mark.parametrize("name", OUTCOMES)
def test_an_example_runs(tmp_path, name):
    printed = run_briefly((EXAMPLES / f"{name}.py").read_text("utf-8"), tmp_path)
    assert OUTCOMES[name] in printed or list(tmp_path.rglob(OUTCOMES[name]))


def test_own_algorithm_learns_and_resumes(tmp_path, backend_name):
    command = [sys.executable, EXAMPLES / "own_algorithm.py", backend_name, "5"]
    subprocess.run(command, cwd=tmp_path, check=True)
    (folder,) = (tmp_path / "runs").iterdir()
    garage_lite.resume(folder, steps=20_000, console=False)
    rows = csv.DictReader((folder / "progress.csv").read_text().splitlines())
    curve = [float(row["AverageReturn"]) for row in rows]
    assert len(curve) == 10
    assert curve[-1] > 2 * curve[0]
