from unittest import mock

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from numpy.testing import assert_array_equal, assert_equal

from garage_lite import EpisodeBatch
from garage_lite.algos import BC
from garage_lite.core import set_seed
from garage_lite.core.backend import backend_module
from garage_lite.experiment import ExperimentContext, LocalRunner, tabular
from garage_lite.np.policies import UniformRandomPolicy
from garage_lite.sampler import LocalSampler, MultiprocessingSampler


class Labelled(gymnasium.Env):
    """Each episode shows a random label, which its reset tells in a dict that it uses again."""

    observation_space = gymnasium.spaces.Box(0, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, longest=3):
        self.longest, self.info = longest, {"label": np.zeros(2, np.float32)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.label = self.np_random.random(2, np.float32)
        self.n_left = int(self.np_random.integers(self.longest)) + 1
        self.info["label"][:] = self.label
        self.info.update(length=self.n_left, name="text")
        return self.label, self.info

    def step(self, action):
        self.n_left -= 1
        self.info["label"][:] = -1
        return self.label, 1.0, not self.n_left, False, {"length": -1}


def vector(mode, longest):
    return SyncVectorEnv([lambda: Labelled(longest)] * 3, autoreset_mode=mode)


SAMPLERS = {
    "list": lambda n: LocalSampler(Labelled(n), n_envs=3),
    **{mode.name: lambda n, mode=mode: LocalSampler(vector(mode, n)) for mode in AutoresetMode},
    "late": lambda n: LocalSampler(VectorWrapper(vector(AutoresetMode.NEXT_STEP, n))),
}
each_sampler = pytest.mark.parametrize("make", SAMPLERS.values(), ids=SAMPLERS)


def episodes_with_their_infos(sampler):
    batch = sampler.obtain_episodes(UniformRandomPolicy(sampler.spec), n_episodes=7)
    assert batch.episode_infos.keys() == {"label", "length"}
    assert_array_equal(batch.episode_infos["label"], batch.last_observations)
    assert_array_equal(batch.episode_infos["length"], batch.lengths)
    return batch


@each_sampler
@pytest.mark.parametrize("longest", [1, 3])
def test_each_episode_has_the_info_of_its_own_reset(make, longest):
    sampler = make(longest)
    for _ in range(3):
        episodes_with_their_infos(sampler)
        episodes_with_their_infos(sampler)
        sampler.obtain_steps(UniformRandomPolicy(sampler.spec), 6)


def test_workers_send_them():
    with MultiprocessingSampler(Labelled, n_envs=3, n_workers=2) as sampler:
        episodes_with_their_infos(sampler)


@each_sampler
def test_a_state_keeps_those_of_episodes_that_are_about_to_start(make):
    sampler, twin = make(1), make(1)
    episodes_with_their_infos(sampler)
    episodes_with_their_infos(twin)
    twin.set_state(sampler.get_state())
    assert_equal(*(episodes_with_their_infos(each).episode_infos for each in (sampler, twin)))


class Summing:
    def __init__(self, spec):
        self.policy, self.total = UniformRandomPolicy(spec), 0.0

    def train(self, runner):
        for _ in runner.step_epochs():
            self.total += runner.obtain_episodes().episode_infos["label"].sum()
            tabular.record("Total", self.total)


def test_an_algorithm_that_reads_them_resumes_exactly(tmp_path):
    first = LocalRunner(ExperimentContext(tmp_path / "a", snapshot_mode="all"), console=False)
    sampler = SAMPLERS["list"](3)
    first.setup(Summing(sampler.spec), sampler=sampler)
    first.train(3, 10)
    second = LocalRunner(tmp_path / "b", console=False)
    second.restore(tmp_path / "a", 1)
    second.resume()
    assert second.algo.total == first.algo.total


@pytest.mark.torch
def test_a_run_whose_stored_episodes_have_none_is_requeued(tmp_path):
    sampler = SAMPLERS["list"](3)
    episodes = episodes_with_their_infos(sampler)

    def script():
        set_seed(1)
        policy = backend_module("torch", "policies").CategoricalMLPPolicy(sampler.spec)
        algo = BC(sampler.spec, policy, episodes, compile=False)
        runner = LocalRunner(ExperimentContext(tmp_path, resume=True), console=False)
        runner.setup(algo, Labelled())
        runner.train(1, 8)
        return runner

    def former_arguments(batch):
        return {name: value for name, value in vars(batch).items() if name != "episode_infos"}

    with mock.patch.object(EpisodeBatch, "arguments", former_arguments):
        script()
    assert "episode_infos" not in (tmp_path / "config.json").read_text()
    assert script().epoch == 1
