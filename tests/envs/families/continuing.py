"""Checks that a new env goes on from another's state, through a reset too."""

import copy

import numpy as np
from numpy.testing import assert_equal

from garage_lite.envs import as_gym_env


def assert_continues(make, n_steps=5):
    """Gives the state."""
    env, twin = as_gym_env(make()), as_gym_env(make())
    env.reset(seed=1)
    _play(env, n_steps)
    twin.set_state(state := env.get_state())
    assert_equal(*([_play(each, 3), each.reset()[0], _play(each, 3)] for each in (twin, env)))
    return state


def _play(env, n_steps):
    actions = np.random.default_rng(0).uniform(-1, 1, (n_steps, *env.action_space.shape))
    return [copy.deepcopy(env.step_values(action)[:4]) for action in actions.astype(np.float32)]
