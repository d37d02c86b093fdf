"""Policies that have no more than `get_action`."""

import copy

import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.algos import BC
from garage_lite.components import Policy
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, evaluate, load_policy, save_policy
from garage_lite.sampler import LocalSampler, MultiprocessingSampler
from tests.components.helpers import class_of
from tests.sampler.helpers import Counter

BOX = spaces.Box(-9, 9, (1,))
SPEC = GymEnv(Counter(action_space=BOX)).spec


class Plain:
    def __init__(self):
        self.table = {"offset": 1.0}

    def get_action(self, observation):
        return observation + self.table["offset"]


class WithItsSpec(Policy):
    def __init__(self):
        super().__init__(SPEC)
        self.table = {"offset": 1.0}

    def get_action(self, observation, deterministic=False):
        return observation + self.table["offset"], {"seen": observation}


class WithoutSuper(Policy):
    __init__, get_action = Plain.__init__, Plain.get_action


class OnlyTheMethod(Policy):
    table = {"offset": 1.0}  # noqa: RUF012
    get_action = Plain.get_action


EXPERTS = [Plain, WithItsSpec, WithoutSuper, lambda: OnlyTheMethod(SPEC)]


def offsets(sampler, policy):
    steps = sampler.obtain_steps(policy, 4)
    return set((steps.actions - steps.observations).ravel().tolist())


def test_it_acts_in_samplers_and_workers_as_it_is_now():
    env = Counter(action_space=BOX)
    with LocalSampler(env, n_envs=2) as local, MultiprocessingSampler(env, n_workers=1) as workers:
        for make in EXPERTS:
            expert = make()
            assert offsets(local, expert) == offsets(workers, expert) == {1}
            expert.table = {"offset": 2.0}
            assert offsets(local, expert) == offsets(workers, expert) == {2}
            assert evaluate(expert, env, 2).tolist() == [3, 3]


@pytest.mark.parametrize("make", EXPERTS)
def test_its_copies_and_files_are_whole(make, tmp_path):
    expert = make()
    expert.table = {"offset": 2.0}
    save_policy(expert, tmp_path / "policy.safetensors")
    for twin in (copy.deepcopy(expert), load_policy(tmp_path, allow_pickle=True)):
        assert offsets(LocalSampler(Counter(action_space=BOX)), twin) == {2}


@pytest.mark.parametrize("make", EXPERTS)
def test_it_is_cloned_by_a_run_that_resumes(backend, make, tmp_path):
    policy = class_of(backend, "GaussianMLPPolicy")(SPEC, hidden_sizes=())
    expert, runner = make(), LocalRunner(tmp_path, console=False)
    expert.table = {"offset": 2.0}
    algo = BC(SPEC, policy, expert, loss="mse", lr=0.1, update_epochs=150)
    runner.setup(algo, Counter(action_space=BOX))
    runner.train(1, 6)
    runner = LocalRunner(tmp_path, console=False)
    runner.restore(tmp_path)
    runner.resume(n_epochs=2)
    assert runner.algo.policy.get_action([1], True)[0] == pytest.approx([3], abs=0.1)


def test_it_may_hold_a_network(backend):
    class Wrapping(Policy):
        def __init__(self):
            super().__init__(SPEC)
            self.network = class_of(backend, "MLP")(1, 1, hidden_sizes=())

        def get_action(self, observation):
            return self.network.infer("__call__", observation[None])[0]

    expert = Wrapping()
    expert.network.set_param_values([1, 2])
    assert offsets(LocalSampler(Counter(action_space=BOX)), expert.clone()) == {2}


def test_get_actions_asks_for_each_observation():
    actions, info = WithItsSpec().get_actions([[0], [2]], deterministic=True)
    assert (actions.tolist(), info["seen"].tolist()) == ([[1], [3]], [[0], [2]])
    assert OnlyTheMethod(SPEC).get_actions([[0], [2]])[0].tolist() == [[1], [3]]


def test_a_tuple_action_needs_no_info():
    class Pair:
        def get_action(self, observation):
            return 1, 0

    env = Counter(action_space=spaces.Tuple([spaces.Discrete(2)] * 2))
    assert LocalSampler(env).obtain_steps(Pair(), 2).actions[0].tolist() == [[1], [1]]


def test_what_it_lacks_is_named():
    class Empty(Policy):
        pass

    with pytest.raises(ConfigError, match="To act it needs get_action"):
        evaluate(Empty(SPEC), Counter(action_space=BOX), 1)
    with pytest.raises(ConfigError, match="to be trained it needs forward"):
        WithItsSpec()(np.zeros((1, 1)))
    with pytest.raises(TypeError, match="abstract"):
        Policy(SPEC)
