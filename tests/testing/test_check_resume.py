"""`check_resume` passes sound runs, and names what is wrong with others."""

import random

import numpy as np
import pytest

from garage_lite.algos import CEM
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.testing import check_resume
from tests.envs.helpers import Walk


class Drawing(Walk):
    def step(self, action):
        observation, _, *rest = super().step(action + 1)
        return observation, self.pay(), *rest

    def pay(self):
        return np.random.rand() + random.random()


class Forgetful(Drawing):
    fuel = 0

    def __init__(self):
        self.fuel = 0

    def pay(self):
        self.fuel += 1
        return self.fuel

    def __getstate__(self):
        return {**vars(self), "fuel": 0}


class Unseeded(Drawing):
    def pay(self):
        return np.random.default_rng().random()


class Bonus:
    def __init__(self):
        self.weights = np.zeros(2)

    def __getstate__(self):
        return {"weights": np.zeros(2)}


class Curious:
    def __init__(self, spec):
        self.policy, self.bonus = CategoricalMLPPolicy(spec), Bonus()

    def train(self, runner):
        for _ in runner.step_epochs():
            self.bonus.weights += runner.obtain_steps().rewards.sum()
            self.policy.set_param_values(self.policy.get_param_values() + self.bonus.weights[0])


def cem(spec):
    return CEM(spec, CategoricalMLPPolicy(spec, hidden_sizes=(4,)), population_size=4)


def check(env, make_algorithm=cem, **options):
    def set_up(runner):
        runner.setup(make_algorithm(GymEnv(env).spec), env, check_resume=False)

    return check_resume(set_up, batch_size=32, **options)


def test_an_env_that_draws_from_the_global_generators_resumes_exactly():
    report = check(Drawing)
    assert (report.is_exact, report.untested) == (True, ())
    assert str(report).startswith("The run resumes exactly: restored after epoch 1")


def test_a_lost_attribute_of_the_env_is_named():
    assert check(Forgetful).difference == "the env's attribute Forgetful.fuel"


def test_a_lost_attribute_of_the_algorithm_is_named():
    assert check(Drawing, Curious).difference == "algo.bonus.weights"


def test_a_column_is_named_if_nothing_else_differs():
    class Still(Curious):
        def train(self, runner):
            for _ in runner.step_epochs():
                runner.obtain_steps()

    report = check(Unseeded, Still)
    assert report.difference.startswith("the log's column AverageReturn at epoch 2")
    assert "policy did not change" in str(report)


@pytest.mark.torch
def test_it_gets_past_the_warm_up_and_the_end_of_an_episode(tmp_path):
    config = {"hidden_sizes": [8], "minibatch_size": 8, "gradient_steps": 1, "train_every": 50}
    report = check_resume("td3", "Pendulum-v1", config=config, out=tmp_path, seed=1)
    assert (report.is_exact, report.untested, report.restored_at) == (True, (), 2)
    assert (tmp_path / "resumed" / "progress.csv").exists()


def test_a_new_process_shows_what_this_one_would_hide(tmp_path, monkeypatch):
    (tmp_path / "warming.py").write_text(
        "import os\n"
        "from tests.envs.helpers import Walk\n"
        "class Warming(Walk):\n"
        "    def step(self, action):\n"
        "        observation, _, *rest = super().step(action + 1)\n"
        "        return observation, os.getpid(), *rest\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from warming import Warming

    assert check(Warming).is_exact
    assert not check(Warming, new_process=True).is_exact


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({}, "with batch_size"), ({"batch_size": 32, "steps": 32}, "at least 64 steps")],
)
def test_what_cannot_be_checked_is_refused(arguments, message):
    with pytest.raises(ConfigError, match=message):
        check_resume(lambda runner: runner.setup(cem(GymEnv(Walk).spec), Walk), **arguments)
