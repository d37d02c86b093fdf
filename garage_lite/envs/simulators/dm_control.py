"""dm_control's two kinds of env, below Shimmy's adapter or a user's own."""

import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from garage_lite.core import StateError
from garage_lite.core.protocols import Info
from garage_lite.envs import chain
from garage_lite.envs.simulators.base import Simulator, is_instance
from garage_lite.envs.simulators.mujoco import MuJoCo
from garage_lite.envs.simulators.replaying import Recorder, ReplayedSimulator


class ControlSuite(Simulator):
    """An env of the Control Suite: a MuJoCo model that stays, and a task that pickles."""

    @staticmethod
    def runs(env: object) -> bool:
        physics = chain.attributes(env).get("_physics")
        return is_instance(env, "dm_control.rl.control", "Environment") and is_instance(
            physics, "dm_control.mujoco.engine", "Physics"
        )

    def native_attributes(self) -> list[str]:
        return ["_physics"]

    def anchors(self) -> list[object]:
        return [self.env.physics]

    def is_adapter(self, layer: object) -> bool:
        return _is_shimmy(layer)

    def parameters(self) -> Iterable[tuple[str, Any]]:
        return self._mujoco().parameters() if self._is_open() else ()

    def set_parameter(self, name: str, value: object) -> None:
        self._mujoco().set_parameter(name, value)

    def capture(self, *, episode: bool) -> Any:
        # A pickle of the physics forgets which of its two ways to step it uses.
        return self._mujoco().capture(episode=episode), self.env.physics.legacy_step

    def restore(self, state: Any) -> None:
        physics = self.env.physics
        native, physics.legacy_step = state
        self._mujoco().restore(native)
        if physics.model.nhfield and physics._contexts:  # They hold a copy of the old terrain.
            physics._free_rendering_contexts()

    def _is_open(self) -> bool:
        return "_data" in vars(self.env.physics)

    def _mujoco(self) -> MuJoCo:
        if not self._is_open():
            raise StateError("This dm_control env is closed, which frees its physics.")
        physics = self.env.physics
        return MuJoCo(types.SimpleNamespace(model=physics.model.ptr, data=physics.data.ptr))


class _ComposerRecorder(Recorder):
    _last_state: Any = None

    def reset_env(self, seed: int | None, options: Info | None) -> Any:
        return self._reset()

    def get_generator_state(self) -> Any:
        # A state takes 2.5 kB, so steps share one for as long as nothing is drawn.
        state, last = self.env.random_state.get_state(), self._last_state
        if last is None or state[2:] != last[2:] or not np.array_equal(state[1], last[1]):
            self._last_state = state
        return self._last_state

    def set_generator_state(self, state: Any) -> None:
        self.env.random_state.set_state(state)

    def copy_observation(self, result: Any) -> dict[str, np.ndarray]:
        return {name: np.array(value) for name, value in result.observation.items()}


class Composer(ReplayedSimulator):
    """A manipulation or locomotion task, which builds a new model for each episode."""

    recorder_class = _ComposerRecorder

    @staticmethod
    def runs(env: object) -> bool:
        return is_instance(env, "dm_control.composer.environment", "Environment")

    def native_attributes(self) -> list[str]:
        return list(vars(self.env))

    def anchors(self) -> list[object]:
        return [self.env.task, self.env.random_state]

    def is_adapter(self, layer: object) -> bool:
        return _is_shimmy(layer)

    def is_in_episode(self) -> bool:
        return not self.env._reset_next_step

    def capture(self, *, episode: bool) -> Any:
        return super().capture(episode=episode), self.env.random_state.get_state()

    def restore(self, state: Any) -> None:
        episode, generator_state = state
        super().restore(episode)
        self.env.random_state.set_state(generator_state)  # In place, as sensors share it.


def _is_shimmy(layer: object) -> bool:
    return is_instance(layer, "shimmy.dm_control_compatibility", "DmControlCompatibilityV0")
