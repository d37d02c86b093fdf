"""Runs the code of the pages that are whole programs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FEW_EPOCHS = """
from garage_lite.experiment import LocalRunner
train = LocalRunner.train
LocalRunner.train = lambda self, n_epochs, batch_size: train(self, min(n_epochs, 2), batch_size)
"""


@pytest.mark.torch
@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("README.md", ["runs/b/policy.safetensors"]),
        ("docs/tutorial.md", ["runs/own/policy.safetensors", "curves.png", "policy.onnx"]),
        ("docs/model-based.md", ["runs/pendulum/policy.safetensors"]),
    ],
)
def test_a_page_runs(tmp_path, page, made):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join([FEW_EPOCHS, *blocks]), "utf-8")
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)
    assert all((tmp_path / file).exists() for file in made)
