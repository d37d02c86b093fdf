"""Runs of users' own algorithms go on as they did under the version that wrote them.

Each has two epochs of 64 steps on Pendulum. `weights.json` has the policy's weights after that
version resumed it to 192 steps, and then to 256.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import garage_lite

RUNS = Path(__file__).parent / "plain_runs"
WEIGHTS = json.loads((RUNS / "weights.json").read_text())


@pytest.mark.torch
@pytest.mark.parametrize("name", WEIGHTS)
def test_it_resumes_twice_to_the_same_weights(tmp_path, name):
    folder = shutil.copytree(RUNS / name, tmp_path / name)
    garage_lite.resume(folder, steps=192, console=False)
    policy = garage_lite.resume(folder, steps=256, console=False).policy
    np.testing.assert_allclose(policy.get_param_values(), WEIGHTS[name], atol=1e-4)
