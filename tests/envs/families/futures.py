"""Checks that a state, taken in mid-episode, gives another env the same future."""

import copy

import numpy as np

from garage_lite.envs import GymEnv


def future(env, n_steps):
    """Some random steps, a reset, and one more step."""
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    record = []
    for count in range(n_steps + 1):
        *values, terminal, timeout, _ = env.step_values(actions.sample())
        record.append(copy.deepcopy((values, terminal, timeout)))
        if terminal or timeout or count == n_steps - 1:
            record.append(copy.deepcopy(env.reset()[0]))
    return record


def check_state_continues(source, n_steps=5):
    env, twin = GymEnv(source), GymEnv(source)
    env.reset(seed=1)
    future(env, n_steps)
    twin.set_state(env.get_state())
    np.testing.assert_equal(future(twin, n_steps), future(env, n_steps))
    return env
