"""A wrapper that repeats each action for several frames."""

import math
from dataclasses import field

import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from garage_lite.core import ConfigError, configurable
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.settings import Count
from garage_lite.envs import chain
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.simulators import ale
from garage_lite.envs.wrappers.base import Wrapper
from garage_lite.envs.wrappers.episodes import Noop

#: Wrappers that neither change nor count steps. `gymnasium.make` adds the last two.
_PASSIVE_WRAPPERS = (Noop, OrderEnforcing, PassiveEnvChecker)


@configurable
class MaxAndSkip(Wrapper):
    """Repeats each action `skip` times and adds up the rewards.

    The observation is the maximum of the last `n_pooled` frames, since Atari games draw some
    objects only on every other frame. If the episode ends before those, it is the last frame.
    """

    skip: Count = field(default=4, kw_only=False)
    n_pooled: Count = 2

    def _set_up(self) -> None:
        if self.n_pooled > max(self.skip, 2):  # The default suits any skip.
            raise ConfigError(
                f"n_pooled ({self.n_pooled}) exceeds skip ({self.skip}), the number of frames that "
                "a step has: lower n_pooled, or raise skip."
            )
        self._shape = self._box(self.observation_space, "observations").shape
        if self._steps_per_episode is not None:
            self._steps_per_episode = math.ceil(self._steps_per_episode / self.skip)
        if self.skip > 1:
            self._forget_stacking()
        # If only passive wrappers lie above an Atari game, skipped frames go straight to the
        # emulator, which saves fetching their screens.
        self._game = next(
            each for each in chain.layers(self.env) if type(each) not in _PASSIVE_WRAPPERS
        )
        self._game_actions = ale.single_frame_actions(self._game)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        observation, info = self._reset_inner(seed, options)
        return self._fitting(observation, self._shape).copy(), info

    def _step(self, action: Action) -> StepValues:
        total, remaining, pooled = 0.0, self.skip, None
        # This loop need not check for the game's end, after which the emulator ignores actions.
        while self._game_actions and remaining > self.n_pooled:
            total += self._game.ale.act(self._game_actions[action])
            remaining -= 1
        while True:
            observation, reward, terminal, timeout, info = self._step_inner(action)
            total += reward
            remaining -= 1
            if terminal or timeout or not remaining:
                break
            if remaining < self.n_pooled:
                pooled = self._pool(pooled, observation)
        return self._pool(pooled, observation), total, terminal, timeout, info

    def _pool(self, pooled: np.ndarray | None, observation: Observation) -> np.ndarray:
        """The maximum of the frames so far. The first is copied, as the env may reuse its array."""
        frame = self._fitting(observation, self._shape)
        if pooled is None:
            return frame.copy()
        return np.maximum(pooled, frame, out=pooled if pooled.dtype == frame.dtype else None)
