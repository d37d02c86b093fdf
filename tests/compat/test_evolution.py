import csv

import gymnasium
import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.compat import Trainer
from garage_lite.compat.envs import GymEnv
from garage_lite.compat.experiment import SnapshotConfig
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.np.algos import CEM, CMAES
from garage_lite.compat.np.policies import Policy
from garage_lite.compat.sampler import LocalSampler
from garage_lite.core import ConfigError
from tests.algos.evolution.test_search import needs_cma

BEST = np.array([1.0, -0.5])
SEARCHES = [CEM, pytest.param(CMAES, marks=needs_cma)]


class Bowl(gymnasium.Env):
    """One step, which is best at `BEST`."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-9, 9, (2,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), -np.sum((action - BEST) ** 2), True, False, {}


class Constant(Policy):
    """Its parameters are its action."""

    def __init__(self, values=(0.0, 0.0)):
        self.values = np.array(values)

    def get_action(self, observation):
        return self.values, {}

    def get_actions(self, observations):
        return [self.values] * len(observations), {}

    def get_param_values(self):
        return self.values

    def set_param_values(self, values):
        self.values = np.array(values)


def trainer_for(folder, cls, policy, **settings):
    set_seed(1)
    env = GymEnv(Bowl(), max_episode_length=5)
    sampler = LocalSampler(policy, env, max_episode_length=5, n_workers=1)
    settings |= {"best_frac": 0.25, "extra_decay_time": 8} if cls is CEM else {}
    trainer = Trainer(SnapshotConfig(str(folder), "last", 1))
    trainer.setup(cls(env.spec, policy, sampler, 12, **settings), env)
    return trainer


@pytest.mark.parametrize("cls", SEARCHES)
def test_an_epoch_is_a_generation_and_the_search_finds_the_optimum(tmp_path, cls):
    policy = Constant()
    best_return = trainer_for(tmp_path, cls, policy).train(15, batch_size=2)
    assert policy.values == pytest.approx(BEST, abs=0.15)
    assert best_return > -0.05
    with open(tmp_path / "progress.csv") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["TotalEnvSteps"]) for row in rows[:2]] == [24, 48]
    assert [float(row["Evaluation/Iteration"]) for row in rows[:2]] == [11, 23]
    assert float(rows[-1]["Extras/BestCandidateReturn"]) == best_return


def test_cem_first_tries_the_policy_as_it_was_given(tmp_path):
    assert trainer_for(tmp_path, CEM, Constant(BEST)).train(1, batch_size=1) == 0


@pytest.mark.parametrize("cls", SEARCHES)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, cls):
    policy = Constant()
    expected = trainer_for(tmp_path / "a", cls, policy).train(3, batch_size=1)
    trainer_for(tmp_path / "b", cls, Constant()).train(1, batch_size=1)
    resumed = Trainer(SnapshotConfig(str(tmp_path / "b"), "last", 1))
    resumed.restore(tmp_path / "b")
    assert resumed.resume(n_epochs=3) == expected


def test_cem_starts_with_both_variances_and_rounds_the_elite_down():
    spec = GymEnv(Bowl()).spec
    search = CEM(spec, Constant(), n_samples=5, init_std=3, extra_std=4, best_frac=0.5).to_core()
    assert search.std.tolist() == [5, 5]
    search.tell(np.arange(10.0).reshape(5, 2), np.arange(5.0))
    assert search.mean.tolist() == [7, 8]


def test_cem_needs_one_best_candidate():
    with pytest.raises(ConfigError, match=r"best_frac=0\.05.*n_samples=19"):
        CEM(GymEnv(Bowl()).spec, Constant(), n_samples=19)
