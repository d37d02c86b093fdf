"""Simulators that cannot be saved: an episode is restored by playing it again."""

import abc
import copy
from typing import Any, ClassVar

import numpy as np

from garage_lite.core import StateError, tree
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.envs.simulators.base import Simulator

_RECORDER = "_episode_recorder"


class Recorder(abc.ABC):
    """Records an episode by replacing the env's `reset` and `step`, so no wrapper hides a call."""

    def __init__(self, env: Any) -> None:
        self.env, self._reset, self._step = env, env.reset, env.step
        self.start: Any = None
        self.steps: list[Any] = []
        self.observation: Observation = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Any:
        start = self.get_generator_state(), seed, copy.deepcopy(options)
        result = self.reset_env(seed, options)
        self.start, self.steps = start, []  # Only now, since some envs step while they reset.
        self.observation = self.copy_observation(result)
        return result

    def step(self, action: Action) -> Any:
        # Wrappers may draw from the env's generator between steps.
        step = self.get_generator_state(), copy.copy(action)
        result = self._step(action)
        self.steps.append(step)
        self.observation = self.copy_observation(result)
        return result

    def replay(self, start: Any, steps: list[Any]) -> None:
        generator_state, seed, options = start
        self.set_generator_state(generator_state)
        self.reset(seed=seed, options=options)
        for generator_state, action in steps:
            self.set_generator_state(generator_state)
            self.step(action)

    @abc.abstractmethod
    def reset_env(self, seed: int | None, options: Info | None) -> Any: ...

    @abc.abstractmethod
    def get_generator_state(self) -> Any: ...

    @abc.abstractmethod
    def set_generator_state(self, state: Any) -> None: ...

    @abc.abstractmethod
    def copy_observation(self, result: Any) -> Any:
        """A copy of the observation in what `reset` or `step` returned."""


class ReplayedSimulator(Simulator):
    """A simulator whose saved state is the episode's start and the actions since."""

    rebuilds_attributes = True
    recorder_class: ClassVar[type[Recorder]]

    @abc.abstractmethod
    def is_in_episode(self) -> bool: ...

    def native_attributes(self) -> list[str]:
        return ["reset", "step", _RECORDER]

    def start_recording(self) -> None:
        if _RECORDER not in vars(self.env):
            recorder = self.recorder_class(self.env)
            vars(self.env).update({_RECORDER: recorder}, reset=recorder.reset, step=recorder.step)

    def capture(self, *, episode: bool) -> Any:
        if not episode:
            return None
        recorder = vars(self.env)[_RECORDER]
        if recorder.start is not None:
            return recorder.start, recorder.steps, recorder.observation
        if self.is_in_episode():
            raise StateError(
                f"This {type(self.env).__name__} was wrapped in mid-episode, so the episode cannot "
                "be played again: reset it first."
            )
        return None

    def restore(self, state: Any) -> None:
        if state is None:
            return
        start, steps, observation = state
        recorder = vars(self.env)[_RECORDER]
        recorder.replay(start, steps)
        pairs = zip(tree.leaves(recorder.observation), tree.leaves(observation), strict=True)
        if not all(np.array_equal(again, first) for again, first in pairs):
            raise StateError(
                f"Playing the episode of {type(self.env).__name__} again led elsewhere: change "
                "such an env only just before a reset."
            )
