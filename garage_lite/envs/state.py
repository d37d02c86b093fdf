"""Saves, restores and copies a chain of layers, whether they are ours or other people's."""

import contextlib
import contextvars
import copy
import functools
import inspect
from collections.abc import Iterator
from typing import Any, Self, TypeGuard, TypeVar, cast

import numpy as np

from garage_lite.core import Configurable, State, StateError, Stateful
from garage_lite.core.pickling import dumps, loads
from garage_lite.core.state import HasState, capture, is_stateful
from garage_lite.envs import chain, contents, pickling, views
from garage_lite.envs.contents import Route
from garage_lite.envs.simulators import find_simulator
from garage_lite.envs.simulators.base import is_instance

_E = TypeVar("_E")

_episode_needed = contextvars.ContextVar("episode_needed", default=True)


class OwnStateError(StateError):
    """A layer's own `get_state` or `__getstate__` failed, as it may before the first reset."""


@contextlib.contextmanager
def leaving_out_episodes() -> Iterator[None]:
    """Copies made in this scope will be reset before use, so they may omit what cannot be saved."""
    token = _episode_needed.set(False)
    try:
        yield
    finally:
        _episode_needed.reset(token)


def is_episode_needed() -> bool:
    return _episode_needed.get()


class StatefulLayer(Configurable):
    """One of our layers. Its state includes that of `env`, the rest of the chain."""

    env: Any

    def get_state(self) -> State:
        """The state of the whole chain. Raises `StateError` if a layer cannot be saved."""
        return {**super().get_state(), "env": Segment(self.env).get_state()}

    def set_state(self, state: State) -> None:
        if "env" not in state:
            raise StateError(f"This is no state of a {type(self).__name__}: it lacks ['env'].")
        if state["env"] is not None:
            Segment(self.env).set_state(state["env"])
        super().set_state(state)

    def _get_pickled_state(self) -> State:
        # An env that is an argument brings its own state, so each layer's is stored once.
        if any(value is self.env for value in self.arguments().values()):
            return {**super().get_state(), "env": None}
        return self.get_state()

    def __reduce__(self) -> tuple[object, ...]:
        function, call, state = super().__reduce__()
        version, cls, arguments = cast(tuple[int, object, dict[str, object]], call)
        arguments = {
            name: _Cloudpickled(value) if _is_foreign(value) else value
            for name, value in arguments.items()
        }
        return function, (version, cls, arguments), state

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        for value in self.arguments().values():
            if _is_foreign(value):
                deep_copy(value, memo)  # The base class then finds this copy in `memo`.
        return super().__deepcopy__(memo)


class Segment:
    """Saves and restores other people's layers, from the top of a chain to the first layer of ours.

    Attributes:
        layers: Those layers, outermost first.
        ours: The layer below them, which saves itself and the rest of the chain. None if the
            segment reaches the base env.
        simulator: What saves the native state of the base env, if the segment ends in one.
    """

    def __init__(self, env: object) -> None:
        self.layers: list[object] = []
        self.ours: Stateful | None = None
        for layer in chain.layers(env):
            is_base = chain.inner_env(layer) is None
            if isinstance(layer, StatefulLayer) or (is_base and isinstance(layer, Stateful)):
                self.ours = layer
                break
            self.layers.append(layer)
        ends_in_simulator = self.ours is None and not has_hook(self.layers[-1])
        self.simulator = find_simulator(self.layers[-1]) if ends_in_simulator else None
        if self.simulator:
            self.simulator.start_recording()

    def get_state(self) -> State:
        below = None if self.ours is None else self.ours.get_state()
        return {**self._capture(self.layers), "below": below}

    def get_lost_state(self) -> State:
        """The part of the state that a pickle or a deep copy of these layers may lose."""
        lossy = [layer for layer in self.layers if self._is_lossy(layer)]
        may_lose = self.ours is not None and not isinstance(self.ours, Configurable)
        return {**self._capture(lossy), "below": capture(self.ours) if may_lose else None}

    def set_state(self, state: State) -> None:
        names = self._names()
        # Older states saved this wrapper of PettingZoo's whole, and list no layer below it.
        if state["layers"][-1] == "aec_to_parallel_wrapper":
            names = names[: len(state["layers"])]
        if state["layers"] != names:
            raise StateError(
                f"This state is of an env with the layers {state['layers']}, not {self._names()}: "
                "build the env as it was built."
            )
        if state["below"] is not None and self.ours is not None:
            self.ours.set_state(state["below"])
        if state["pickle"] is None:
            return
        if self.simulator and state["simulator"] is not None:
            if self.simulator.rebuilds_attributes:  # It rebuilds them from the layers' settings.
                self._set_layers(state)
            self.simulator.restore(pickling.load(state["simulator"]))
        self._set_layers(state)

    def _names(self) -> list[str]:
        return [type(layer).__name__ for layer in (*self.layers, self.ours) if layer is not None]

    def _is_simulated(self, layer: object) -> bool:
        return self.simulator is not None and layer is self.simulator.env

    def _is_lossy(self, layer: object) -> bool:
        """Whether a pickle or a deep copy of this layer may lose some of its state."""
        if self._is_simulated(layer) or has_hook(layer) or pickling.loses_state(layer):
            return True
        if self._holds_views and pickling.can_dump(self._saved_attributes(layer), self._anchors):
            return True  # Every layer counts then, so that the layers keep sharing other objects.
        if not is_episode_needed() or _pickles_itself(layer):
            return False
        return pickling.holds_lossy_part(chain.attributes(layer), self._anchors)

    @functools.cached_property
    def _anchors(self) -> list[object]:
        """The layers and native objects. A restored reference must be to these, not to copies."""
        layers = list(chain.layers(self.layers[0]))
        base = chain.attributes(layers[-1])
        natives = [base.get(name) for name in ("model", "data", "ale")]
        simulator = find_simulator(layers[-1])
        return [*layers, *natives, *simulator.anchors()] if simulator else layers

    @functools.cached_property
    def _holds_views(self) -> bool:
        arrays = [array for _, array in views.arrays_in(self.layers) if views.can_be_placed(array)]
        return any(views.sharing(arrays)) or any(
            views.in_landmarks(arrays, self._landmarks(arrays))
        )

    def _landmarks(self, arrays: list[np.ndarray]) -> Iterator[tuple[Route, np.ndarray]]:
        """The arrays that are restored before these layers are. A route begins at an anchor."""
        layers = list(chain.layers(self.layers[0])) if arrays else []
        for position, layer in list(enumerate(layers))[len(self.layers) :]:
            if not has_hook(layer):  # This also skips our own layers.
                for route, array in views.arrays_in([layer], layers[0]):
                    yield (str(position), *route[1:]), array
        # If the base env has its own `get_state`, we do not restore its simulator's arrays.
        if any(map(views.is_native, arrays)) and (self.simulator or self.ours):
            for position, struct in list(enumerate(self._anchors))[len(layers) :]:
                for route, array in views.of_struct(struct):
                    yield (str(position), *route), array

    def _find_landmark(self, route: Route) -> object:
        anchor, steps = self._anchors[int(route[0])], route[1:]
        if chain.is_env(anchor):
            return contents.follow(anchor, steps)
        return functools.reduce(lambda struct, name: getattr(struct, name, None), steps, anchor)

    def _capture(self, chosen: list[object]) -> State:
        state: State = {"layers": self._names(), "pickle": None, "simulator": None}
        if not chosen:
            return state
        anchors, parts, wanted = self._anchors, {}, {id(layer) for layer in chosen}
        for position, layer in enumerate(self.layers):
            if id(layer) not in wanted:
                continue
            # `kind` is the error to raise if the next statement fails.
            kind = OwnStateError if has_hook(layer) or _pickles_itself(layer) else StateError
            try:
                part = self._get_layer(layer, anchors)
                kind = StateError
                pickling.dump(part, anchors)
                parts[position] = part
            except Exception as error:  # A layer's own code may raise anything.
                if is_episode_needed():
                    kind = StateError if pickling.loses_state(layer) else kind
                    raise kind(_cannot_save(layer, error)) from error
        # All layers go into one pickle, so that they keep sharing objects such as a generator.
        state["pickle"] = pickling.dump(parts, anchors, self._landmarks)
        if self.simulator:
            state["simulator"] = pickling.dump(self.simulator.capture(episode=is_episode_needed()))
        return state

    def _get_layer(self, layer: object, anchors: list[object]) -> object:
        if has_hook(layer):
            return layer.get_state()
        own = self._saved_attributes(layer)
        if self.simulator and self._is_simulated(layer):
            if self.simulator.rebuilds_attributes:
                return {name: v for name, v in own.items() if pickling.can_dump(v, anchors)}
            return own
        if pickling.loses_state(layer):
            is_adapter = self.simulator is not None and self.simulator.is_adapter(layer)
            if is_episode_needed() and not (is_adapter or _is_of_pettingzoo(layer)):
                raise TypeError("its pickle holds only its constructor's arguments")
            return own
        return layer.__getstate__() if _pickles_itself(layer) else own

    def _set_layers(self, state: State) -> None:
        parts = pickling.load(state["pickle"], self._anchors, self._find_landmark)
        for position, part in parts.items():
            layer = self.layers[position]
            if has_hook(layer):
                layer.set_state(part)
            elif self._is_simulated(layer) or pickling.loses_state(layer):
                vars(layer).update(part)
            elif _pickles_itself(layer):
                _set_pickled(layer, part)
            else:
                for name in self._saved_names(layer):
                    del vars(layer)[name]
                vars(layer).update({**part, **vars(layer)})

    def _saved_attributes(self, layer: object) -> dict[str, object]:
        return {name: vars(layer)[name] for name in self._saved_names(layer)}

    def _saved_names(self, layer: object) -> list[str]:
        """The attributes to save. The simulator's and those for drawing belong to one process."""
        kept = ["render_mode"]
        if self.simulator and self._is_simulated(layer):
            own = vars(layer)
            native = {name: own.get(name) for name in self.simulator.native_attributes()}
            arrays = list(filter(views.can_be_placed, native.values()))
            placed = dict(views.in_landmarks(arrays, self._landmarks(arrays)))
            # A view that is made at reset is missing from a new env, so it is saved if it can be.
            kept += [name for name, value in native.items() if id(value) not in placed]
        return [
            name
            for name, value in chain.attributes(layer).items()
            if name not in kept and not type(value).__module__.startswith("pygame")
        ]


def deep_copy(env: _E, memo: dict[int, object] | None = None) -> _E:
    """A deep copy of an env or a factory, with the state that `copy.deepcopy` loses."""
    with _explaining_failure(env):
        twin = copy.deepcopy(env, memo)
    return _with_state(twin, _lost_state(env))


def unpickle(data: bytes, lost_state: State | None) -> object:
    """Stored pickles call this by its full name, so it must stay here."""
    return _with_state(loads(data), lost_state)


class _Cloudpickled:
    """Lets plain pickle store an env or a factory whole, lambdas and simulator included."""

    def __init__(self, env: object) -> None:
        self.env = env

    def __reduce__(self) -> tuple[object, ...]:
        with _explaining_failure(self.env):
            data = dumps(self.env)
        return unpickle, (data, _lost_state(self.env))


def _lost_state(env: object) -> State | None:
    return Segment(env).get_lost_state() if chain.is_env(env) else None


def _with_state(env: _E, lost_state: State | None) -> _E:
    if lost_state is not None:
        Segment(env).set_state(lost_state)
    return env


def _is_foreign(argument: object) -> bool:
    """Whether a layer's argument is another library's or the user's env, or a factory."""
    is_env_or_factory = chain.is_env(argument) or callable(argument)
    return is_env_or_factory and not isinstance(argument, StatefulLayer)


def has_hook(layer: object) -> TypeGuard[HasState]:
    """Whether a layer saves itself, with the methods `get_state()` and `set_state(state)`."""
    if not is_stateful(layer):
        return False
    try:
        inspect.signature(layer.set_state).bind(None)
    except TypeError:  # Such as MuJoCo's set_state(qpos, qvel).
        return False
    return True


def _is_of_pettingzoo(layer: object) -> bool:
    """Whether a layer is PettingZoo's, whose attributes are its state although it has `EzPickle`.

    If a native simulator is among those attributes, pickling them still fails, as it should.
    """
    return any(is_instance(layer, "pettingzoo", kind) for kind in ("AECEnv", "ParallelEnv"))


def _pickles_itself(layer: object) -> bool:
    has_slots = any(vars(base).get("__slots__") for base in type(layer).__mro__)
    return has_slots or type(layer).__getstate__ is not object.__getstate__


def _set_pickled(layer: Any, state: Any) -> None:
    """Apply the result of a layer's `__getstate__`, as pickle would."""
    if hasattr(type(layer), "__setstate__"):
        layer.__setstate__(state)
        return
    own, slots = state if isinstance(state, tuple) else (state, {})
    chain.attributes(layer).update(own or {})
    for name, value in slots.items():
        setattr(layer, name, value)


def _cannot_save(layer: object, error: Exception) -> str:
    return (
        f"The state of {type(layer).__name__} cannot be saved ({error}): give it the methods "
        "get_state() and set_state(state)."
    )


@contextlib.contextmanager
def _explaining_failure(env: object) -> Iterator[None]:
    try:
        yield
    except StateError:
        raise
    except Exception as error:
        raise StateError(
            f"{type(env).__name__} cannot be copied ({error}): pass a function that makes the env "
            "and all that it needs."
        ) from error
