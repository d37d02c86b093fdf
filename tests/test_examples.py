import csv
import subprocess
import sys
from pathlib import Path

import pytest

import garage_lite

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(script, *arguments, cwd):
    subprocess.run([sys.executable, EXAMPLES / script, *arguments], cwd=cwd, check=True)
    (folder,) = (cwd / "runs").iterdir()
    return folder


def returns(folder):
    rows = csv.DictReader((folder / "progress.csv").read_text().splitlines())
    return [float(row["AverageReturn"]) for row in rows]


def test_own_algorithm_learns_and_resumes(tmp_path, backend_name):
    folder = run("own_algorithm.py", backend_name, "5", cwd=tmp_path)
    garage_lite.resume(folder, steps=20_000, console=False)
    curve = returns(folder)
    assert len(curve) == 10
    assert curve[-1] > 2 * curve[0]


@pytest.mark.torch
def test_ppo_from_parts(tmp_path):
    pytest.importorskip("mujoco")
    assert len(returns(run("ppo_from_parts.py", "1", cwd=tmp_path))) == 1
