"""Envs whose every step can be predicted."""

from dataclasses import field
from typing import Self

import numpy as np

from garage_lite.core import Configurable, configurable, new_generator
from garage_lite.core.protocols import Action, Info
from garage_lite.spaces import Box, Discrete

_SHAPE = (100, 100, 3)
_LIVES = 5
_FIRE = 1


@configurable
class DummyDiscretePixelEnv(Configurable):
    """Looks like an Atari game that speaks the old gym protocol.

    It has five lives and loses one a step. It is done at no lives, or when FIRE (action 1) follows
    action 2, even across a reset. Reset gives a frame of ones, and FIRE one of twos.

    Args:
        random: Whether the other actions give noise. If not, their frames hold `action + 1`.

    Attributes:
        step_called: The number of steps since the last reset.
    """

    random: bool = field(default=True, kw_only=False)

    state_fields = ("step_called", "_last_action", "_generator")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.observation_space = Box(0, 255, _SHAPE, np.uint8)
        self.action_space = Discrete(5)
        self.step_called = 0
        self._last_action: int | None = None
        self._generator = new_generator()

    @property
    def unwrapped(self) -> Self:
        return self

    @property
    def ale(self) -> Self:
        """Wrappers ask an Atari game for `ale.lives()`."""
        return self

    def lives(self) -> int:
        return max(_LIVES - self.step_called, 0)

    def get_action_meanings(self) -> list[str]:
        return ["NOOP", "FIRE", "UP", "RIGHT", "LEFT"]

    def seed(self, seed: int | None = None) -> None:
        self._generator = np.random.default_rng(seed)

    def reset(self) -> np.ndarray:
        self.step_called = 0
        return np.ones(_SHAPE, np.uint8)

    def step(self, action: Action) -> tuple[np.ndarray, float, bool, Info]:
        action = int(np.asarray(action).item())
        if self.random and action != _FIRE:
            frame = self._generator.integers(256, size=_SHAPE, dtype=np.uint8)
        else:
            frame = np.full(_SHAPE, action + 1, np.uint8)
        self.step_called += 1
        done = self.lives() == 0 or (action == _FIRE and self._last_action == 2)
        self._last_action = action
        return frame, 0.0, done, {"ale.lives": self.lives()}

    def close(self) -> None:
        """There is nothing to release."""
