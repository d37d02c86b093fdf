"""Lets a test that goes through the registry give algorithms their tasks, or their team."""

import copy

from garage_lite.envs import GymEnv, MultiTaskEnv
from garage_lite.recipes import ALGORITHMS
from garage_lite.recipes.multi_task import MultiTaskRecipe
from garage_lite.testing import NoiseTeam


def is_multi_task(name):
    return isinstance(ALGORITHMS.get(name), MultiTaskRecipe)


def trains_teams(name):
    return name in ALGORITHMS and ALGORITHMS[name].trains_teams


def with_tasks(name, env, n_tasks=3):
    """The env as this algorithm needs it, and the settings that go with that."""
    if trains_teams(name):
        return GymEnv(NoiseTeam(env)), {}
    if not is_multi_task(name):
        return GymEnv(env), {}
    envs = [copy.deepcopy(env) for _ in range(n_tasks)]
    return GymEnv(MultiTaskEnv(envs, one_hot=True, task_order="in_turn")), {"n_tasks": n_tasks}
