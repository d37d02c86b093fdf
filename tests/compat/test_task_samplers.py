"""Task samplers, the env over Meta-World's benchmarks, and the meta-evaluator."""

import collections
import copy
import functools
import pickle
import warnings
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from garage_lite.compat.envs import GymEnv, MetaWorldSetTaskEnv, TaskNameWrapper, normalize
from garage_lite.compat.experiment import MetaEvaluator
from garage_lite.compat.experiment.task_sampler import (
    ConstructEnvsSampler,
    EnvPoolSampler,
    MetaWorldTaskSampler,
    SetTaskSampler,
)
from garage_lite.compat.np.algos import MetaRLAlgorithm
from garage_lite.compat.sampler import FragmentWorker
from garage_lite.core import ConfigError, EnvError, tabular


class Goal(NamedTuple):
    env_name: str
    value: int


class Reach(gymnasium.Env):
    """As one of Meta-World's: it needs a task, and its bounds leave out the goal that it shows."""

    observation_space = gymnasium.spaces.Box(0, 0, (2,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    max_path_length = 3

    def set_task(self, task):
        self.goal = task

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.array([self.goal.value, 0.0]), {}

    def step(self, action):
        self.time += 1
        return np.array([self.goal.value, self.time], float), 0.0, False, False, {}


class Push(Reach):
    pass


class MT2:
    def __init__(self):
        self.train_classes, self.test_classes = {"reach": Reach, "push": Push}, {"push": Push}
        self.train_tasks = [Goal(name, value) for name in self.train_classes for value in (1, 2, 3)]
        self.test_tasks = [Goal("push", 9)]


class ML2(MT2):
    pass


class Guess(gymnasium.Env):
    """Pays minus the distance from its number, and ends after `n_steps`."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(-9, 9, (1,))
    num_tasks = 3
    is_closed = False

    def __init__(self, number=0, n_steps=99):
        self.number, self.n_steps = number, n_steps

    def sample_tasks(self, n_tasks):
        return list(range(1, n_tasks + 1))

    def set_task(self, task):
        self.number = task

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        reward = -abs(self.number - float(action[0]))
        return np.zeros(1, np.float32), reward, self.time == self.n_steps, False, {}

    def close(self):
        self.is_closed = True


class Constant:
    def __init__(self, action):
        self.action = np.float32([action])

    def reset(self):
        pass

    def get_action(self, observation):
        return self.action, {}


class GoesHalfWay(MetaRLAlgorithm):
    discount = 0.5

    def __init__(self):
        self.lengths = []

    def train(self, trainer):
        pass

    def get_exploration_policy(self):
        return Constant(0)

    def adapt_policy(self, exploration_policy, exploration_episodes):
        self.lengths.append(exploration_episodes.lengths.tolist())
        return Constant(-exploration_episodes.rewards.mean() / 2)


def two_steps(env, task):
    return GymEnv(env, max_episode_length=2)


def evaluated(algo, sampler, **arguments):
    with warnings.catch_warnings():  # Outside of a run, dowel warns that nothing is written.
        warnings.filterwarnings("ignore", message=".*[Nn]o.* output")
        MetaEvaluator(test_task_sampler=sampler, **arguments).evaluate(algo)
    row = dict(tabular.as_dict)
    tabular.mark_all()
    tabular.clear()
    return row


def test_constructors_come_once_each_before_any_comes_again():
    sampler = ConstructEnvsSampler([functools.partial(Guess, number) for number in range(4)])
    numbers = [update().number for update in sampler.sample(10)]
    assert sampler.n_tasks == 4
    assert sorted(numbers[:4]) == sorted(numbers[4:8]) == [0, 1, 2, 3]
    draws = [{each().number for each in sampler.sample(4, with_replacement=True)} for _ in range(9)]
    assert min(map(len, draws)) < 4


def test_a_pool_hands_out_its_own_envs_and_grows_evenly():
    envs = [Guess(1), Guess(2)]
    pool = EnvPoolSampler(envs)
    assert {id(update()) for update in pool.sample(2)} == set(map(id, envs))
    with pytest.raises(ValueError, match=r"grow_pool\(3\)"):
        pool.sample(3)
    with pytest.raises(ValueError, match="with_replacement"):
        pool.sample(1, with_replacement=True)
    pool.grow_pool(6)
    grown = [update() for update in pool.sample(6)]
    assert sorted(env.number for env in grown) == [1, 1, 1, 2, 2, 2]
    assert len(set(map(id, grown))) == 6


def test_set_task_updates_wrap_a_new_env_and_reuse_an_old_one():
    sampler = SetTaskSampler(Guess, wrapper=two_steps)
    first, second = sampler.sample(2)
    env = first()
    assert (sampler.n_tasks, env.number, env.spec.max_episode_length) == (3, 1, 2)
    assert second(env) is env
    assert env.number == 2


def test_metaworld_tasks_come_env_by_env_with_names_and_one_hots():
    sampler = MetaWorldTaskSampler(MT2(), "train", lambda env, _: normalize(env), True)
    updates = [update for _ in range(3) for update in sampler.sample(2)]
    seen = collections.defaultdict(list)
    for env in (update() for update in updates):
        observation, _ = env.reset()
        assert env.observation_space.contains(observation)
        info = env.step(np.zeros(1)).env_info
        seen[info["task_name"], info["task_id"], *observation[2:]].append(observation[0])
    assert {key: sorted(goals) for key, goals in seen.items()} == {
        ("reach", 0, 1, 0): [1, 2, 3],
        ("push", 1, 0, 1): [1, 2, 3],
    }
    assert (sampler.n_tasks, env.spec.max_episode_length) == (6, 3)
    with pytest.raises(ValueError, match="multiple of 2"):
        sampler.sample(3)


@pytest.mark.parametrize("cls", [MetaWorldTaskSampler, MetaWorldSetTaskEnv])
def test_a_wrong_side_and_a_one_hot_for_meta_learning_are_refused(cls):
    with pytest.raises(ValueError, match="'train' or 'test'"):
        cls(MT2(), "valid")
    for benchmark, kind in ((ML2(), "train"), (MT2(), "test")):
        with pytest.raises(ValueError, match="add_env_onehot"):
            cls(benchmark, kind, add_env_onehot=True)


def test_an_empty_metaworld_env_takes_the_tasks_of_another():
    source, env = MetaWorldSetTaskEnv(MT2(), "train", add_env_onehot=True), MetaWorldSetTaskEnv()
    with pytest.raises(EnvError, match="set_task"):
        env.reset()
    seen = []
    for task in source.sample_tasks(1) + source.sample_tasks(5):
        env.set_task(task)
        step = env.step(np.zeros(1))
        assert_array_equal(step.observation[2:], np.eye(2)[len(seen) % 2])
        seen.append(Goal(step.env_info["task_name"], step.observation[0]))
    assert sorted(seen) == sorted(MT2().train_tasks)
    assert source.num_tasks == 6
    with pytest.raises(ConfigError, match="for train tasks"):
        source.set_task(MetaWorldSetTaskEnv(MT2(), "test").sample_tasks(1)[0])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_of_a_metaworld_env_goes_on_with_its_episode(clone):
    env = MetaWorldSetTaskEnv(MT2(), "train")
    env.set_task(env.sample_tasks(2)[1])
    env.step(np.zeros(1))
    twin = clone(env)
    assert_array_equal(twin.step(np.zeros(1)).observation, env.step(np.zeros(1)).observation)
    assert twin.sample_tasks(2) == env.sample_tasks(2)


@pytest.mark.robots
def test_real_metaworld_envs_show_the_goal_of_their_task(monkeypatch):
    import metaworld

    monkeypatch.setattr(metaworld, "_N_GOALS", 2)
    benchmark = metaworld.MT1("reach-v3", seed=0)
    first, second = MetaWorldTaskSampler(benchmark, "train").sample(2)
    env = first()
    goals = {tuple(env.reset()[0][-3:]), tuple(second(env).reset()[0][-3:])}
    assert env.step(np.zeros(4)).env_info["task_name"] == "reach-v3"
    assert env.spec.max_episode_length == 500

    other = MetaWorldSetTaskEnv(benchmark, "train")
    for task in other.sample_tasks(2):
        other.set_task(task)
        goals.remove(tuple(other.step(np.ones(4)).observation[-3:]))
    twin = pickle.loads(pickle.dumps(other))
    assert_array_equal(twin.step(np.ones(4)).observation, other.step(np.ones(4)).observation)


def test_the_evaluator_logs_the_adapted_policy_of_every_task():
    algo = GoesHalfWay()
    row = evaluated(algo, SetTaskSampler(Guess, wrapper=two_steps), n_exploration_eps=4)
    assert algo.lengths == [[2, 2, 2, 2]] * 3
    # Half way to 1, 2 and 3, two steps lose 1, 2 and 3.
    assert row["MetaTest/Average/AverageReturn"] == -2
    assert row["MetaTest/Average/AverageDiscountedReturn"] == -1.5
    assert row["MetaTest/__unnamed_task__/MinReturn"] == -3
    assert row["MetaTest/Average/NumEpisodes"] == 3


def test_the_evaluator_fills_up_short_episodes_and_names_tasks_by_id():
    envs = [Guess(2, n_steps=1), Guess(4)]
    pool = EnvPoolSampler(
        [TaskNameWrapper(two_steps(env, None), task_id=i) for i, env in enumerate(envs)]
    )
    row = evaluated(GoesHalfWay(), pool, n_test_episodes=2, prefix="T", test_task_names=["a", "b"])
    assert (row["T/a/NumEpisodes"], row["T/a/AverageReturn"]) == (4, -1)
    assert (row["T/b/NumEpisodes"], row["T/b/AverageReturn"]) == (2, -4)
    assert not any(env.is_closed for env in envs)


def test_the_evaluator_refuses_what_it_cannot_obey():
    source = Guess()
    source.num_tasks = None
    sampler = SetTaskSampler(Guess, env=source)
    for arguments, message in (
        ({}, "n_test_tasks"),
        ({"n_test_tasks": 1, "worker_class": FragmentWorker}, "worker_class"),
        ({"n_test_tasks": 1, "worker_args": {"deterministic": True}}, "deterministic"),
    ):
        with pytest.raises(ConfigError, match=message):
            MetaEvaluator(test_task_sampler=sampler, **arguments)
