"""Box2D, whose worlds cannot be saved: an episode is restored by playing it again."""

import copy
from typing import Any

import gymnasium
import numpy as np

from garage_lite.core import StateError
from garage_lite.envs import chain
from garage_lite.envs.simulators.base import Simulator, is_instance

_RECORDER = "_episode_recorder"
_REUSE_THEIR_WORLD = {"BipedalWalker", "CarRacing"}


class _Recorder:
    """Takes the place of an env's `reset` and `step`, so that no wrapper can hide a call."""

    def __init__(self, env: Any) -> None:
        self.env, self._reset, self._step = env, env.reset, env.step
        self.start: Any = None
        self.steps: list[Any] = []
        self.observation: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        start = self._generator_state(), seed, copy.deepcopy(options)
        self._renew_world()
        result = self._reset(seed=seed, options=options)
        self.start, self.steps = start, []  # Only now, since these envs step while they reset.
        self.observation = np.array(result[0])
        return result

    def step(self, action: Any) -> Any:
        # Wrappers may draw from the env's generator between steps.
        step = self._generator_state(), copy.copy(action)
        result = self._step(action)
        self.steps.append(step)
        self.observation = np.array(result[0])
        return result

    def replay(self, start: Any, steps: list[Any]) -> None:
        self.env.np_random.bit_generator.state, seed, options = start
        self.reset(seed=seed, options=options)
        for self.env.np_random.bit_generator.state, action in steps:
            self.step(action)

    def _generator_state(self) -> Any:
        return self.env.np_random.bit_generator.state

    def _renew_world(self) -> None:
        """A used world orders its contacts by its past, which a replay does not have."""
        names = {cls.__name__ for cls in type(self.env).__mro__}
        if names & _REUSE_THEIR_WORLD and self.env.world.bodyCount:
            world = self.env.world
            self.env._destroy()
            self.env.world = type(world)(gravity=tuple(world.gravity))


class Box2D(Simulator):
    rebuilds_attributes = True

    @staticmethod
    def runs(env: Any) -> bool:
        world = chain.attributes(env).get("world")
        return isinstance(env, gymnasium.Env) and is_instance(world, "Box2D", "b2World")

    def native_attributes(self) -> list[str]:
        return ["reset", "step", _RECORDER]

    def start_recording(self) -> None:
        if _RECORDER not in vars(self.env):
            recorder = _Recorder(self.env)
            vars(self.env).update({_RECORDER: recorder}, reset=recorder.reset, step=recorder.step)

    def capture(self, *, episode: bool) -> Any:
        if not episode:
            return None
        recorder = vars(self.env)[_RECORDER]
        if recorder.start is not None:
            return recorder.start, recorder.steps, recorder.observation
        if self.env.world.bodyCount:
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
        if not np.array_equal(recorder.observation, observation):
            raise StateError(
                f"Playing the episode of {type(self.env).__name__} again led elsewhere: change "
                "such an env only just before a reset."
            )
