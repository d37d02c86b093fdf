"""garage's interface for a dm_control env."""

import importlib
import math
from types import ModuleType
from typing import Self

import numpy as np

from garage_lite import spaces
from garage_lite.compat.envs.gym_env import GymEnv
from garage_lite.core.protocols import Action, Observation
from garage_lite.envs.families.dm_control import DMControl
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.envs.wrappers.base import Wrapper


class DMControlEnv(GymEnv):
    """Joins the parts of each observation into one vector. Each step's info has them by name.

    Args:
        env: A dm_control env, such as `dm_control.suite.load` returns.
    """

    def __init__(self, env: object, name: str | None = None) -> None:
        del name  # It was only the title of a window.
        adapted = _import("shimmy").DmControlCompatibilityV0(env)
        limit = getattr(env, "_step_limit", math.inf)  # Only the suite's envs count steps.
        super().__init__(
            _JoinedObservations(adapted),
            max_episode_length=math.ceil(limit) if limit < math.inf else None,
        )

    @classmethod
    def from_suite(cls, domain_name: str, task_name: str) -> Self:
        """One of the suite's tasks, as in `from_suite("cartpole", "balance")`."""
        return cls(_import("dm_control.suite").load(domain_name, task_name))

    @property
    def render_modes(self) -> list[str]:
        return ["rgb_array"]


class _JoinedObservations(Wrapper):
    """Joins the parts of each observation in dm_control's order. Gymnasium would sort them."""

    def _set_up(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.observation_space.flat_dim,))
        self.action_space = spaces.Box(self.action_space.low, self.action_space.high)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        parts, _ = self._reset_inner(seed, options)
        return _joined(parts), {}

    def _step(self, action: Action) -> StepValues:
        parts, reward, terminal, timeout, _ = self._step_inner(action)
        return _joined(parts), reward, terminal, timeout, dict(parts)


def _joined(parts: dict[str, np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(part) for part in parts.values()])


def _import(module: str) -> ModuleType:
    DMControl().register()  # It chooses a renderer, or says what to install.
    return importlib.import_module(module)
