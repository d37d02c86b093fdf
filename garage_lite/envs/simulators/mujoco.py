"""MuJoCo: the model, and the whole `MjData`, since contacts and warm starts affect a step."""

import functools
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from garage_lite.envs import chain, pickling
from garage_lite.envs.simulators import mujoco_structs
from garage_lite.envs.simulators.base import Simulator, is_instance
from garage_lite.envs.simulators.mujoco_structs import fields
from garage_lite.envs.simulators.mujoco_structs import loading_quietly as loading_quietly


class MuJoCo(Simulator):
    """An env that has a MuJoCo model and data, or holds a robot's env that does, like a maze."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._robot_name = _robot_name(env)
        self._owner = vars(env)[self._robot_name] if self._robot_name else env

    @staticmethod
    def runs(env: object) -> bool:
        return _owns_simulation(env) or _robot_name(env) is not None

    def native_attributes(self) -> list[str]:
        return [*_native_names(self.env), *filter(None, [self._robot_name])]

    def anchors(self) -> list[object]:
        return [self._owner, self._owner.model, self._owner.data] if self._robot_name else []

    def parameters(self) -> Iterator[tuple[str, Any]]:
        for name, value in fields(self._owner.model):
            if isinstance(value, np.ndarray) and value.size and value.flags.writeable:
                yield f"model.{name}", value
        for name, value in fields(self._owner.model.opt):
            yield f"model.opt.{name}", value
        for name, value in self._robot_attributes().items():
            if isinstance(value, numbers.Number) and name != "_np_random_seed":
                yield f"{self._robot_name}.{name}", value

    def set_parameter(self, name: str, value: object) -> None:
        *path, field = name.split(".")
        holder = functools.reduce(getattr, path, self._owner if path[0] == "model" else self.env)
        if isinstance(value, np.ndarray):
            getattr(holder, field)[...] = value
        else:
            setattr(holder, field, value)

    def capture(self, *, episode: bool) -> Any:
        structs = mujoco_structs.save(self._owner.model, self._owner.data, self._path)
        return [structs, self._robot_attributes()] if self._robot_name else structs

    def restore(self, state: Any) -> None:
        structs, attributes = state if isinstance(state, list) else (state, {})
        mujoco_structs.restore(structs, self._owner.model, self._owner.data, self._path)
        # Meta-World renews a cached value by deleting it, so the state may lack one that exists
        # now. Drop them all: those that the state has are set again afterwards.
        for name in list(vars(self._owner)):
            if isinstance(getattr(type(self._owner), name, None), functools.cached_property):
                del vars(self._owner)[name]
        vars(self._owner).update(attributes)

    @property
    def _path(self) -> str | None:
        path = vars(self._owner).get("fullpath")
        return path if isinstance(path, str) else None

    def _robot_attributes(self) -> dict[str, object]:
        if not self._robot_name:
            return {}
        kept = ["render_mode", "fullpath", *_native_names(self._owner)]
        return {name: value for name, value in vars(self._owner).items() if name not in kept}


def _owns_simulation(env: object) -> bool:
    own = chain.attributes(env)
    return "model" in own and is_instance(own.get("data"), "mujoco", "MjData")


def _robot_name(env: object) -> str | None:
    """The name of the attribute that holds the one MuJoCo env inside this env, or None.

    Only an env that cannot pickle its own state is searched.
    """
    if not pickling.loses_state(env):
        return None
    own = chain.attributes(env)
    names = [name for name, value in own.items() if _owns_simulation(value) and value is not env]
    if len(names) != 1 or own.get("data", own[names[0]].data) is not own[names[0]].data:
        return None
    return names[0] if chain.is_env(own[names[0]]) else None


def _native_names(env: object) -> list[str]:
    views = [name for name, value in vars(env).items() if _is_native_view(value)]
    return ["model", "data", "mujoco_renderer", *views]


def _is_native_view(value: object) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    while isinstance(value, np.ndarray):
        value = value.base
    return type(value).__name__ == "PyCapsule" or type(value).__module__.startswith("mujoco")
