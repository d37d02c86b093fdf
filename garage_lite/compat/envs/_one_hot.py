"""A task's number as a one-hot vector at the end of a flat observation."""

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError
from garage_lite.core.protocols import Observation, SpaceLike


def one_hot_space(n_tasks: int) -> spaces.Box:
    return spaces.Box(0.0, 1.0, (n_tasks,))


def flat_box(owner: str, space: SpaceLike) -> spaces.Box:
    """The space as a `Box` with one axis. `owner` is the class that the error names otherwise."""
    box = spaces.from_gym(space)
    if not (isinstance(box, spaces.Box) and len(box.shape) == 1):
        raise ConfigError(
            f"{owner} keeps the task's one-hot id at the end of a vector, but the observations "
            f"are of {box}. Flatten them first, or use garage_lite.envs.MultiTaskEnv."
        )
    return box


def space_with_one_hot(owner: str, space: SpaceLike, n_tasks: int) -> spaces.Box:
    joined = flat_box(owner, space).concat(one_hot_space(n_tasks))
    return spaces.Box(joined.low, joined.high)


def with_one_hot(observation: Observation, task: int, n_tasks: int) -> np.ndarray:
    size = len(observation)
    joined = np.zeros(size + n_tasks, np.float32)
    joined[:size] = observation
    joined[size + task] = 1.0
    return joined
