import copy
import dataclasses
import functools
import pickle
import random

import numpy as np
import pytest

from garage_lite.core import ConfigError, get_backend, set_seed
from garage_lite.envs import PointEnv, TaskDistribution
from tests.algos.meta.helpers import POINT, Target


class Few(Target):
    """Draws arrays in dicts, from NumPy's global generator."""

    def __init__(self, count):
        self.count = count

    def set_task(self, task):
        self.task = task

    def sample_tasks(self, n):
        return [{"goal": np.array([x])} for x in np.random.randint(self.count, size=n)]


def goals(tasks):
    return [int(task["goal"][0]) for task in tasks]


@pytest.mark.parametrize(("count", "given", "expected"), [(10, None, 2), (4, None, 0), (4, 3, 3)])
def test_training_never_sees_a_test_task(count, given, expected):
    tasks = TaskDistribution(Few(count), test_tasks=given)
    held_out = set(goals(tasks.test_tasks))
    assert len(tasks.test_tasks) == len(held_out) == expected
    assert set(goals(tasks.sample(200))) == set(range(count)) - held_out


@dataclasses.dataclass
class Goal:
    x: float


def training_tasks(make, named):
    class Three(Few):
        def sample_tasks(self, n):
            return [make(x) for x in np.random.choice([0.1, 0.2, 0.3], n)]

    return TaskDistribution(Three(3), test_tasks=[named], seed=1).sample(50)


@pytest.mark.parametrize(
    ("make", "named", "read"),
    [(Goal, Goal(0.1), lambda task: task.x), (np.float32, 0.1, float), (lambda x: {x}, {0.1}, min)],
    ids=["dataclass", "float32", "set"],
)
def test_a_test_task_is_known_however_it_is_written(make, named, read):
    assert {round(read(task), 3) for task in training_tasks(make, named)} == {0.2, 0.3}


def test_a_test_task_that_is_a_tensor_is_held_out(backend_name):
    def make(x):
        return get_backend(backend_name).tensors(np.array([x], np.float32))

    trained = training_tasks(make, make(0.1))
    assert {round(float(task[0]), 3) for task in trained} == {0.2, 0.3}


@pytest.mark.parametrize("draw", [random.sample, lambda tasks, n: tasks[:n]])
def test_an_env_that_cannot_repeat_its_tasks_is_told_to(draw):
    class Finite(Few):
        def sample_tasks(self, n):
            return draw(range(self.count), n)

    with pytest.raises((ValueError, ConfigError), match=r"sample_tasks\(100\).* repeating some"):
        TaskDistribution(Finite(30))


def test_tasks_can_be_named_or_drawn_once():
    tasks = TaskDistribution(Few(5), test_tasks=[{"goal": [0.0]}, {"goal": [4]}], train_tasks=3)
    assert sorted(goals(tasks.sample(6))) == [1, 1, 2, 2, 3, 3]


def test_the_last_envs_of_a_list_are_held_out():
    envs = [functools.partial(Target, target) for target in range(10)]
    assert TaskDistribution(envs).test_tasks == [8, 9]
    assert TaskDistribution(envs, test_tasks=[0, 1, 2, 3, 4, 5]).train_tasks == [6, 7, 8, 9]
    assert TaskDistribution(envs, train_tasks=range(1, 10)).test_tasks == [0]


@pytest.mark.parametrize("env", [POINT, functools.partial(Few, 10**6)])
def test_the_seed_decides_the_tasks_and_leaves_global_generators_alone(env):
    def drawn(seed, run_seed):
        set_seed(run_seed)
        tasks = TaskDistribution(env, seed=seed)
        return str([tasks.test_tasks, tasks.sample(3)]), np.random.random()

    assert drawn(1, 5)[0] == drawn(1, 6)[0] != drawn(2, 5)[0]
    assert drawn(None, 5)[0] == drawn(None, 5)[0] != drawn(None, 6)[0]
    assert drawn(1, 5)[1] == np.random.RandomState(5).random()


@pytest.mark.parametrize("env", [POINT, PointEnv])  # The second keeps a generator of its own.
def test_a_copy_goes_on_with_the_same_tasks(env):
    tasks = TaskDistribution(env)
    first = tasks.sample(2)
    twins = [copy.deepcopy(tasks), pickle.loads(pickle.dumps(tasks))]
    tasks.close()
    following = tasks.sample(2)
    assert (len(tasks.test_tasks), str(first) != str(following)) == (20, True)
    for twin in twins:
        np.testing.assert_equal([twin.test_tasks, twin.sample(2)], [tasks.test_tasks, following])


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Few(2), {"test_tasks": 3}, "gave 2 of 3 test tasks"),
        (Few(2), {"test_tasks": 2}, "gave 0 of 1 training tasks"),
        ([Target, Target], {"test_tasks": 2}, "No task is left"),
        ([Target, Target], {"test_tasks": [5]}, "from 0 to 1"),
        (Few(2), {"test_tasks": [1], "train_tasks": [1, 2]}, "in both"),
        (Few(2), {"test_tasks": 0.2}, "a list of tasks or a count"),
        (POINT, {"train_tasks": [[0, 1]]}, "A task is a dict"),
        ("CartPole-v1", {}, "CartPoleEnv lacks sample_tasks"),
        ([], {}, "at least one env"),
    ],
)
def test_an_impossible_split_is_refused(env, settings, message):
    with pytest.raises(ConfigError, match=message):
        TaskDistribution(env, **settings)
