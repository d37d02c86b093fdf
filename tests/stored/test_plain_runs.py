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
from garage_lite.core import StateError
from garage_lite.experiment import LocalRunner

RUNS = Path(__file__).parent / "plain_runs"
WEIGHTS = json.loads((RUNS / "weights.json").read_text())


@pytest.mark.torch
@pytest.mark.parametrize("name", WEIGHTS)
def test_it_resumes_twice_to_the_same_weights(tmp_path, name):
    folder = shutil.copytree(RUNS / name, tmp_path / name)
    garage_lite.resume(folder, steps=192, console=False)
    policy = garage_lite.resume(folder, steps=256, console=False).policy
    np.testing.assert_allclose(policy.get_param_values(), WEIGHTS[name], atol=1e-4)


def lose_the_target(algo):
    del algo.target


def share_weights(algo):
    algo.target[0].weight = algo.value[0].weight


def lose_a_layer(algo):
    del algo.value[1]


@pytest.mark.torch
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lose_the_target, r"stored InTorch had \['target'\], which this one lacks"),
        (share_weights, "do not share weights as the stored ones did"),
        (lose_a_layer, "stored Sequential is not like this one"),
    ],
)
def test_an_algorithm_that_is_built_otherwise_is_refused(edit, cause):
    from tests.stored.plain_algorithms import InTorch

    edit(algo := InTorch(garage_lite.load_policy(RUNS / "InTorch")))
    with LocalRunner(console=False) as runner:
        runner.setup(algo, "Pendulum-v1", check_resume=False)
        with pytest.raises(StateError, match=cause):
            runner.restore(RUNS / "InTorch")
