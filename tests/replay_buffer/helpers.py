"""Batches of steps, spelled out."""

import numpy as np

from garage_lite import EnvSpec, spaces
from garage_lite.core import StepBatch, tree

SCALAR = spaces.Box(-np.inf, np.inf, (1,))
SPEC = EnvSpec(SCALAR, spaces.Discrete(2))


def steps_of(observations, actions, rewards, next_observations, *, terminal=False, timeout=False):
    """Steps of one env. `terminal` and `timeout` say how the last of them ends."""
    times = np.arange(len(rewards))
    columns = {
        "observations": observations,
        "actions": actions,
        "rewards": np.array(rewards, float),
        "next_observations": next_observations,
        "terminals": (times == times[-1]) & terminal,
        "timeouts": (times == times[-1]) & timeout,
        "timesteps": times,
    }
    return StepBatch.from_transitions(**tree.index(columns, np.s_[:, None]))


def episode(rewards, *, first=0, actions=None, **ending):
    """For `SPEC`. Its observations count up from `first`."""
    seen = first + np.arange(len(rewards) + 1, dtype=np.float32)[:, None]
    actions = np.zeros(len(rewards), int) if actions is None else np.array(actions)
    return steps_of(seen[:-1], actions, rewards, seen[1:], **ending)
