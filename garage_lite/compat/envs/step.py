"""The result of a step, as envs written for garage built it until 2020."""

from typing import Any, NamedTuple


class _Step(NamedTuple):
    observation: Any
    reward: float
    done: bool
    info: dict[str, Any]


def Step(observation: Any, reward: float, done: bool, **kwargs: Any) -> _Step:
    """Old gym's four values as a named tuple. The keywords become its `info`."""
    return _Step(observation=observation, reward=reward, done=done, info=kwargs)
