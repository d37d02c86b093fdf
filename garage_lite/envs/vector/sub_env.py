"""One env of a `SyncVectorEnv` or an `AsyncVectorEnv`, in the process where it runs."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.envs import protocol
from garage_lite.envs.observation_check import ObservationCheck
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.scores import RewardTap
from garage_lite.envs.vector.kept_chain import KeptChain

_STEP, _RESET = "The step of an env in the vector env", "The reset of an env in the vector env"


class SubEnv(KeptChain):
    """Checks what one env of a vector env returns, and saves that env's state.

    While attached, it replaces the env's `step` and `reset`. Only there can it see the env's own
    rewards, and an observation before Gymnasium casts it.
    """

    def __init__(self, env: Any, make_another: Callable[[], object] | None) -> None:
        super().__init__(env, RewardTap.find(env), make_another)
        self._check: Callable[..., None] = _check_nothing
        self._dtype = None
        with contextlib.suppress(TypeError, ValueError):  # A vector wrapper may replace the space.
            space = spaces.from_gym(env.observation_space)
            self._check = ObservationCheck(space)
            self._dtype = space.dtype if isinstance(space, spaces.Box) else None
        self._attributes = vars(env)
        self._stand_ins = {"step": self._checked_step, "reset": self._checked_reset}
        self.read_methods()

    def read_methods(self) -> None:
        """Look up the env's `step` and `reset`. Call this after any code that may replace them."""
        self._overridden = {
            n: self._attributes[n] for n in self._stand_ins if n in self._attributes
        }
        self._step, self._reset = self.env.step, self.env.reset
        if self.tap is not None:
            self._step = functools.partial(self.tap.run, self._step)

    def attach(self) -> None:
        self._attributes.update(self._stand_ins)

    def detach(self) -> None:
        del self._attributes["step"], self._attributes["reset"]
        if self._overridden:
            self._attributes.update(self._overridden)

    def pretend(self, is_ended: bool | None) -> None:
        """From the next `attach` on, fake the env's steps and resets without calling the env.

        `is_ended` is the terminal flag of the fake steps. None goes back to real ones.
        """
        self._stand_ins = {"step": self._checked_step, "reset": self._checked_reset}
        if is_ended is not None:
            blank = spaces.from_gym(self.env.observation_space).zeros()
            self._stand_ins = {
                "step": lambda action: (blank, 0.0, is_ended, False, {}),
                "reset": lambda: (blank, {}),
            }

    def _checked_step(self, action: Action) -> StepValues:
        result = self._step(action)
        if type(result[-1]) is not dict:
            protocol.check_info(result[-1], "step")
        if type(observation := result[0]) is not np.ndarray or observation.dtype is not self._dtype:
            self._check(observation, _STEP)
        return result

    def _checked_reset(self, **options: object) -> tuple[Observation, Info]:
        reset = functools.partial(self._reset, **options)
        observation, info = reset() if self.tap is None else self.tap.run(reset)
        protocol.check_info(info, "reset")
        self._check(observation, _RESET)
        return observation, info


def _check_nothing(observation: Observation, source: str) -> None:
    pass
