"""Box2D, whose worlds cannot be saved: an episode is restored by playing it again."""

from typing import Any

import gymnasium
import numpy as np

from garage_lite.core.protocols import Info
from garage_lite.envs import chain
from garage_lite.envs.simulators.base import is_instance
from garage_lite.envs.simulators.replaying import Recorder, ReplayedSimulator

_REUSE_THEIR_WORLD = {"BipedalWalker", "CarRacing"}


class _Recorder(Recorder):
    def reset_env(self, seed: int | None, options: Info | None) -> Any:
        self._renew_world()
        return self._reset(seed=seed, options=options)

    def get_generator_state(self) -> Any:
        return self.env.np_random.bit_generator.state

    def set_generator_state(self, state: Any) -> None:
        self.env.np_random.bit_generator.state = state

    def copy_observation(self, result: Any) -> np.ndarray:
        return np.array(result[0])

    def _renew_world(self) -> None:
        """Use a new world, since an old one orders contacts by its past, which a replay lacks."""
        if _class_names(self.env) & _REUSE_THEIR_WORLD and self.env.world.bodyCount:
            world = self.env.world
            self.env._destroy()
            self.env.world = type(world)(gravity=tuple(world.gravity))


class Box2D(ReplayedSimulator):
    recorder_class = _Recorder

    @staticmethod
    def runs(env: object) -> bool:
        world = chain.attributes(env).get("world")
        return isinstance(env, gymnasium.Env) and is_instance(world, "Box2D", "b2World")

    def native_attributes(self) -> list[str]:
        # CarRacing draws the very colour arrays that its tiles change when the car touches them.
        shared_with_bodies = ["road_poly"] if "CarRacing" in _class_names(self.env) else []
        return [*super().native_attributes(), *shared_with_bodies]

    def is_in_episode(self) -> bool:
        return bool(self.env.world.bodyCount)


def _class_names(env: object) -> set[str]:
    return {cls.__name__ for cls in type(env).__mro__}
