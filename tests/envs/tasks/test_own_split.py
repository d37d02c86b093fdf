"""An env that says itself which of its tasks are held out."""

import pytest

from garage_lite.core import ConfigError
from garage_lite.envs import PointEnv, TaskDistribution


class Split(PointEnv):
    def split_tasks(self):
        return tasks(1, 2, 3), tasks(4, 5)


def tasks(*numbers):
    return [{"goal": [number, 0]} for number in numbers]


@pytest.mark.parametrize(
    ("arguments", "train", "test"),
    [
        ({}, (1, 2, 3), (4, 5)),
        ({"test_tasks": 1, "train_tasks": 2}, (1, 2), (4,)),
        ({"test_tasks": 0}, (1, 2, 3), ()),
        ({"test_tasks": tasks(2)}, (1, 3), (2,)),
        ({"train_tasks": tasks(4, 0)}, (4, 0), (5,)),
    ],
)
def test_the_split_is_the_envs_own_unless_tasks_are_given(arguments, train, test):
    split = TaskDistribution(Split, **arguments)
    assert (split.train_tasks, split.test_tasks) == (tasks(*train), tasks(*test))


def test_more_tasks_than_it_has_are_refused():
    with pytest.raises(ConfigError, match="test_tasks is 3, but the env's own split has 2"):
        TaskDistribution(Split, test_tasks=3)
