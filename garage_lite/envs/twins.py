"""Makes a *twin* of an env, to learn what its code gives today and what it leaves to chance."""

import contextlib
import copy
import inspect
import time
import warnings
import weakref
from collections.abc import Callable
from typing import TypeVar

from garage_lite.core import ConfigError, seeding, stored_code
from garage_lite.core.fingerprint import fingerprint
from garage_lite.envs import chain, parameters
from garage_lite.envs.parameters import Parameter, Path

_E = TypeVar("_E")

#: To tell chance from a change, twins are made until one of these limits, but at least two.
_MOST_TWINS, _SECONDS_FOR_TWINS = 16, 1.0

#: The base envs that a sampler has reset or restored, by their ids.
_sampled: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()


def note_sampled(env: object) -> None:
    base = chain.base_env(env)
    with contextlib.suppress(TypeError):  # Some envs allow no weak references.
        _sampled[id(base)] = base


def is_sampled(env: object) -> bool:
    return id(chain.base_env(env)) in _sampled


def differing_by_chance(
    env: _E, paths: frozenset[Path], remake: Callable[[_E], object]
) -> set[Path]:
    """Find which of these parameters differ between envs that are made in the same way."""
    chance: set[Path] = set()
    base_position = len(list(chain.layers(env))) - 1
    for make, position in ((remake, 0), (_construct_if_random, base_position)):
        first, deadline = None, time.monotonic() + _SECONDS_FOR_TWINS
        with seeding.preserved():
            for count in range(_MOST_TWINS):
                if chance == paths or (count >= 2 and time.monotonic() > deadline):
                    break
                if (twin := _read_twin(env, make, position)) is None:
                    break
                texts = {path: twin[path].text for path in paths & twin.keys()}
                first = texts if first is None else first
                chance |= {path for path in paths if texts.get(path) != first.get(path)}
    return chance


def refuse_new_spaces(env: object) -> None:
    """Refuse an env from a snapshot if its constructor would now give it other spaces."""
    base, changed = chain.base_env(env), stored_code.current_reading().changed_constructors
    if changed.isdisjoint(type(base).__mro__):
        return
    changed.difference_update(type(base).__mro__)  # Its copies need no check.
    arguments = _likely_arguments(base)
    if arguments.keys() != inspect.signature(type(base)).parameters.keys():
        return  # Without all of the run's arguments, a twin's spaces could differ anyway.
    with seeding.preserved():
        twin = _read_twin(env, lambda _: type(base)(**copy.deepcopy(arguments)), 0) or {}
    for kind in ("observation_space", "action_space"):
        today, then = twin.get(("0", type(base).__name__, kind)), getattr(base, kind, None)
        if today is not None and today.text != fingerprint(then):
            raise ConfigError(
                f"The run's {kind} was {then}, but {type(base).__name__} now makes {today.value}. "
                "Give the env its old spaces back, or start a new run."
            )


def _read_twin(
    env: _E, make: Callable[[_E], object], position: int
) -> dict[Path, Parameter] | None:
    """Make a twin and read its parameters. None if that fails, as some envs can exist only once."""
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        seeding.new_generator()  # So that each twin has other generators.
        twin = make(env)
        # A function may hand out an env that it made earlier, which must not be closed.
        if twin is None or is_sampled(twin) or chain.base_env(twin) is chain.base_env(env):
            return None
        found = parameters.read(twin, position)
        with contextlib.suppress(Exception):
            if hasattr(twin, "close"):
                twin.close()
        return found
    return None


def _construct_if_random(env: object) -> object:
    """A new base env, if its constructor may draw at random. A copy would repeat the draws."""
    base = chain.base_env(env)
    if not parameters.may_draw_when_made(type(base)):
        return None
    known = inspect.signature(type(base)).parameters
    # With a default of None, a constructor often draws the value.
    given = {k: v for k, v in _likely_arguments(base).items() if known[k].default is not None}
    return type(base)(**copy.deepcopy(given))


def _likely_arguments(base: object) -> dict[str, object]:
    """The constructor's arguments that the env keeps in attributes of the same names."""
    own = {name.lstrip("_"): value for name, value in chain.attributes(base).items()}
    return {name: own[name] for name in inspect.signature(type(base)).parameters if name in own}
