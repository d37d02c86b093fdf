"""Gymnasium's MuJoCo walkers, with a goal or a body that changes from task to task."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from garage_lite.core import ConfigError, configurable
from garage_lite.core.errors import import_extra, unknown_name
from garage_lite.core.protocols import Action, Env
from garage_lite.core.settings import Positive
from garage_lite.envs import registry
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.simulators.mujoco import MuJoCo
from garage_lite.envs.tasks.reading import read_task
from garage_lite.envs.wrappers.base import Wrapper

#: For each key of a task: the name of the model's array, and the number whose random powers scale
#: that array's rows.
_PARAMETERS = {
    "mass": ("body_mass", 1.5),
    "inertia": ("body_inertia", 1.5),
    "damping": ("dof_damping", 1.3),
    "friction": ("geom_friction", 1.5),
}


class _ForwardReward(Wrapper):
    """Replaces the reward for running forward, and keeps the costs and the reward for health."""

    def _step(self, action: Action) -> StepValues:
        observation, reward, terminal, timeout, info = self._step_inner(action)
        if "x_velocity" not in info or "reward_forward" not in info:
            raise ConfigError(
                f"{type(self).__name__} needs x_velocity and reward_forward in the env's info, as "
                "Gymnasium's MuJoCo walkers give them from version 5."
            )
        forward = self._reward_for(float(info["x_velocity"]))
        reward = float(reward - info["reward_forward"] + forward)
        return observation, reward, terminal, timeout, {**info, "reward_forward": forward}

    def _reward_for(self, velocity: float) -> float:
        raise NotImplementedError


class RandomDirection(_ForwardReward):
    """Rewards the velocity times the task's `direction`, which is 1 or -1."""

    state_fields = ("_direction",)

    def sample_tasks(self, n_tasks: int) -> list[dict[str, float]]:
        return [{"direction": x} for x in self.np_random.choice([-1.0, 1.0], n_tasks).tolist()]

    def set_task(self, task: Mapping[str, object]) -> None:
        self._direction = float(read_task(task, "direction", ()))

    def _set_up(self) -> None:
        self._direction = 1.0

    def _reward_for(self, velocity: float) -> float:
        return self._direction * velocity


@configurable
class RandomVelocity(_ForwardReward):
    """Penalises the gap to the task's `velocity`, which is uniform from 0 to `max_velocity`."""

    max_velocity: Positive = 2.0

    state_fields = ("_velocity",)

    def sample_tasks(self, n_tasks: int) -> list[dict[str, float]]:
        velocities = self.np_random.uniform(0, self.max_velocity, n_tasks)
        return [{"velocity": velocity} for velocity in velocities.tolist()]

    def set_task(self, task: Mapping[str, object]) -> None:
        self._velocity = float(read_task(task, "velocity", ()))

    def _set_up(self) -> None:
        self._velocity = self.max_velocity / 2

    def _reward_for(self, velocity: float) -> float:
        return -abs(velocity - self._velocity)


@configurable
class RandomParameters(Wrapper):
    """Scales a MuJoCo model's `mass`, `inertia`, `damping` and `friction`.

    A task holds a factor for each body, joint or geom. It may also hold one number for all of
    them, or leave a key out.

    Args:
        log_scale_limit: A factor is 1.5, or for damping 1.3, to a power uniform within ± this.
    """

    log_scale_limit: Positive = 3.0

    # The unscaled values are state, because a copy is built around a model that is already scaled.
    state_fields = ("_originals",)

    def sample_tasks(self, n_tasks: int) -> list[dict[str, np.ndarray]]:
        def draw(key: str, base: float) -> np.ndarray:
            limit = self.log_scale_limit
            return base ** self.np_random.uniform(-limit, limit, len(self._originals[key]))

        return [
            {key: draw(key, base) for key, (_, base) in _PARAMETERS.items()} for _ in range(n_tasks)
        ]

    def set_task(self, task: Mapping[str, object]) -> None:
        if not isinstance(task, Mapping):
            raise ConfigError(f"A task is a dict of factors such as {{'mass': 2}}, not {task!r}.")
        for key in task.keys() - _PARAMETERS.keys():
            raise ConfigError(unknown_name("physical parameter", key, _PARAMETERS))
        factors = {key: self._read_factors({key: 1.0, **task}, key) for key in _PARAMETERS}
        mujoco, model = import_extra("mujoco", "mujoco"), self.unwrapped.model
        for key, (name, _) in _PARAMETERS.items():
            getattr(model, name)[:] = (self._originals[key].T * factors[key]).T
        # Recompute the sums of masses that the solver keeps. That overwrites the MjData that it
        # is given, so give it a new one.
        mujoco.mj_setConst(model, mujoco.MjData(model))

    def _set_up(self) -> None:
        if not MuJoCo.runs(self.unwrapped):
            raise ConfigError(f"RandomParameters needs a MuJoCo env, not {self.env}.")
        model = self.unwrapped.model
        self._originals = {key: getattr(model, n).copy() for key, (n, _) in _PARAMETERS.items()}

    def _read_factors(self, task: Mapping[str, object], key: str) -> np.ndarray:
        shape = () if np.isscalar(task[key]) else (len(self._originals[key]),)
        factors = read_task(task, key, shape)
        if factors.min() <= 0:
            raise ConfigError(f"The factors of {key} must be above 0, not {task[key]!r}.")
        return factors


def _walker(name: str, **arguments: Any) -> Env:
    return registry.make(f"{name}-v5", max_episode_steps=-1, **arguments)


# Stored envs name these functions, so they must stay here.


def cheetah_direction(**arguments: Any) -> RandomDirection:
    return RandomDirection(_walker("HalfCheetah", **{"ctrl_cost_weight": 0.05, **arguments}))


def cheetah_velocity(**arguments: Any) -> RandomVelocity:
    return RandomVelocity(_walker("HalfCheetah", **{"ctrl_cost_weight": 0.05, **arguments}))


def hopper_parameters(**arguments: Any) -> RandomParameters:
    return RandomParameters(_walker("Hopper", **arguments))


def walker2d_parameters(**arguments: Any) -> RandomParameters:
    return RandomParameters(_walker("Walker2d", **arguments))


for _name, _make in {
    "HalfCheetahRandomDirection": cheetah_direction,
    "HalfCheetahRandomVelocity": cheetah_velocity,
    "HopperRandomParameters": hopper_parameters,
    "Walker2dRandomParameters": walker2d_parameters,
}.items():
    gymnasium.register(
        f"garage_lite/{_name}-v0", f"{__name__}:{_make.__name__}", max_episode_steps=200
    )
