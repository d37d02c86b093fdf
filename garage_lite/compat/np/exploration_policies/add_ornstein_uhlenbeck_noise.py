"""Noise that drifts from step to step."""

import math
from typing import ClassVar

import numpy as np

from garage_lite.compat._attributes import AttributeTable, Refusal
from garage_lite.compat._types import Agent
from garage_lite.compat.np.exploration_policies._noises import DriftingNoise, PerAction
from garage_lite.compat.np.exploration_policies._translated import TranslatedExploration
from garage_lite.compat.np.policies.policy import ResetFlags
from garage_lite.core import EnvSpec
from garage_lite.sampler import Exploration


class AddOrnsteinUhlenbeckNoise(TranslatedExploration):
    """Adds x to each action, and clips the sum to the bounds.

    Each env has its own x. It begins an episode at `x0`, by default 0, and with z standard normal,

        x ← x + theta (mu - x) dt + sigma √dt z
    """

    _garage_attributes: ClassVar[AttributeTable] = {
        "_state": Refusal("is kept by the sampler, for each env. _x0 says where it begins."),
        "_action_dim": Refusal("follows from the action space: use _action_space.flat_dim."),
        "_simulate": Refusal("is never called here. Override get_action and get_actions."),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: Agent,
        *,
        mu: PerAction = 0,
        sigma: PerAction = 0.3,
        theta: PerAction = 0.15,
        dt: float = 1e-2,
        x0: PerAction | None = None,
    ) -> None:
        super().__init__(env_spec, policy)
        self._require_box()
        self._mu = mu
        self._sigma = sigma
        self._theta = theta
        self._dt = dt
        self._x0 = x0
        self._memory: np.ndarray = np.zeros(0)

    def reset(self, dones: ResetFlags | None = None) -> None:
        super().reset(dones)
        if dones is not None and len(dones) == len(self._memory):
            self._memory[np.asarray(dones, bool)] = 0
        else:
            self._memory.fill(0)

    def _core_exploration(self) -> Exploration:
        return DriftingNoise(
            std=np.multiply(self._sigma, math.sqrt(self._dt)),
            pull=np.multiply(self._theta, self._dt),
            mean=np.asarray(self._mu),
            start=np.asarray(0.0 if self._x0 is None else self._x0),
        )

    def _disturb(self, actions: np.ndarray) -> np.ndarray:
        if self._memory.shape != actions.shape:
            self._memory = np.zeros(actions.shape)
        return self._core_exploration()(actions, self._action_space, self._rng, memory=self._memory)
