"""Repeating actions."""

import math
from dataclasses import field
from typing import Any

import numpy as np

from garage_lite.core import configurable
from garage_lite.core.settings import Count
from garage_lite.envs import chain
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.envs.simulators import ale
from garage_lite.envs.wrappers.base import Wrapper
from garage_lite.envs.wrappers.episodes import Noop


@configurable
class MaxAndSkip(Wrapper):
    """Repeats each action `skip` times and adds up the rewards.

    The observation is the maximum of the last two frames, since Atari games draw some objects only
    on every other frame. If the episode ends sooner, it is the last frame.
    """

    skip: Count = field(default=4, kw_only=False)

    def _set_up(self) -> None:
        self._shape = self._box(self.observation_space, "observations").shape
        if self._steps_per_episode is not None:
            self._steps_per_episode = math.ceil(self._steps_per_episode / self.skip)
        if self.skip > 1:
            self._forget_stacking()
        # If no layer in between looks at steps, Atari frames that are skipped need not be fetched.
        self._game = next(layer for layer in chain.layers(self.env) if type(layer) is not Noop)
        self._game_actions = ale.single_frame_actions(self._game)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Any, Info]:
        observation, info = self._reset_inner(seed, options)
        return self._fitting(observation, self._shape).copy(), info

    def _step(self, action: Any) -> StepValues:
        total, remaining, previous = 0.0, self.skip, None
        while self._game_actions and remaining > 2:  # After the game's end, acting does nothing.
            total += self._game.ale.act(self._game_actions[action])
            remaining -= 1
        while True:
            observation, reward, terminal, timeout, info = self._step_inner(action)
            total += reward
            remaining -= 1
            if terminal or timeout or not remaining:
                break
            if remaining == 1:  # A copy, since the env may draw the next frame into the same array.
                previous = self._fitting(observation, self._shape).copy()
        frame = self._fitting(observation, self._shape)
        frame = frame.copy() if previous is None else np.maximum(previous, frame, out=previous)
        return frame, total, terminal, timeout, info
