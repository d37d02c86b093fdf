"""Hindsight experience replay (Andrychowicz et al. 2017)."""

from dataclasses import field
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, Configurable, EnvSpec, configurable
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Fraction

_STRATEGIES = ("future", "final")


@configurable
class HER(Configurable):
    """Replays transitions as if a goal that was reached later in the episode had been the aim.

    Attributes:
        env: A Gymnasium goal env, or any object with its `compute_reward(achieved_goal,
            desired_goal, info)`, which must take batches and gets empty infos. If it has
            `compute_terminated`, that decides which relabelled steps are terminal.
        ratio: The share of samples that get a new goal. 0.8 is the paper's k = 4.
        strategy: The goal is that of any "future" step of the episode, or of its "final" one.
    """

    env: Any = field(kw_only=False)
    ratio: Fraction = 0.8
    strategy: str = "future"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._task = getattr(self.env, "unwrapped", self.env)
        if not hasattr(self._task, "compute_reward"):
            raise ConfigError(
                f"HER needs a goal env with compute_reward, which a {type(self._task).__name__} "
                "lacks."
            )
        if self.strategy not in _STRATEGIES:
            raise ConfigError(unknown_name("HER strategy", self.strategy, _STRATEGIES))

    def _check_spec(self, spec: EnvSpec) -> None:
        space = spec.observation_space
        if not (isinstance(space, spaces.Dict) and {"achieved_goal", "desired_goal"} <= {*space}):
            raise ConfigError(
                f"HER needs Dict observations with achieved_goal and desired_goal, not {space}."
            )

    def _steps_ahead(self, n_remaining: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """How many steps after each transition its new goal was reached."""
        return n_remaining if self.strategy == "final" else rng.integers(n_remaining + 1)

    def _outcomes(
        self, achieved: np.ndarray, desired: np.ndarray, terminals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rewards and the terminal flags under new goals."""
        infos = np.array([{} for _ in achieved])
        rewards = np.asarray(self._task.compute_reward(achieved, desired, infos))
        if rewards.shape != terminals.shape:
            raise ConfigError(
                f"compute_reward gave shape {rewards.shape} for {len(achieved)} goals: HER needs "
                "it to take batches, and to give one reward for each row."
            )
        if hasattr(self._task, "compute_terminated"):
            is_over = self._task.compute_terminated
            terminals = np.asarray(is_over(achieved, desired, infos), bool)
            if terminals.shape != rewards.shape:  # Many give one flag, whatever they are given.
                terminals = np.fromiter(map(is_over, achieved, desired, infos), bool)
        return rewards, terminals
