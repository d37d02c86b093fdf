"""The result of a step, as envs written for garage built it until 2020."""

from typing import NamedTuple

from garage_lite.core.protocols import Info, Observation


class _Step(NamedTuple):
    observation: Observation
    reward: float
    done: bool
    info: Info


def Step(observation: Observation, reward: float, done: bool, **kwargs: object) -> _Step:
    """Old gym's four values as a named tuple. The keywords become its `info`."""
    return _Step(observation=observation, reward=reward, done=done, info=kwargs)
