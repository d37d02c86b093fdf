"""The kinds of random generator that an env may hold: NumPy's two, Python's and torch's."""

import pickle
import random
import sys
import types
import zlib
from typing import Any, Protocol, TypeAlias, TypeGuard

import numpy as np

from garage_lite.envs.simulators.base import is_instance

_METHODS = (types.MethodType, types.BuiltinMethodType)


class _TorchGenerator(Protocol):
    def get_state(self) -> object: ...

    def set_state(self, state: Any, /) -> object: ...

    def manual_seed(self, seed: int, /) -> object: ...


Generator: TypeAlias = np.random.Generator | np.random.RandomState | random.Random | _TorchGenerator


def is_generator(value: object) -> TypeGuard[Generator]:
    """Whether a value is a generator, other than the global ones that the run seeds and saves."""
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
        return not (is_global(value) or isinstance(value, random.SystemRandom))
    return is_instance(value, "torch", "Generator") and not is_global(value)


def is_global(value: object) -> bool:
    """Whether a value is the global generator of NumPy, Python or torch."""
    # The functions of these two modules are methods of their global generators.
    for function in (np.random.normal, random.random):
        if isinstance(function, _METHODS) and value is function.__self__:
            return True
    of_torch = getattr(sys.modules.get("torch"), "default_generator", None)
    return of_torch is not None and value is of_torch


def get_state(generator: Generator) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def set_state(generator: Generator, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def checksum(generator: Generator) -> int:
    """A number that is equal, in any process, for generators that will draw the same numbers."""
    state = get_state(generator)
    data = pickle.dumps(state) if isinstance(state, dict | tuple) else state.numpy().tobytes()
    return zlib.crc32(data)


def reseed(generator: Generator, seeds: np.random.SeedSequence) -> None:
    """Seed a generator in place, so that everything that refers to it is affected."""
    if isinstance(generator, np.random.Generator):
        set_state(generator, type(generator.bit_generator)(seeds).state)
    elif isinstance(generator, np.random.RandomState):
        kind = getattr(np.random, generator.get_state(legacy=False)["bit_generator"])
        set_state(generator, np.random.RandomState(kind(seeds)).get_state(legacy=False))
    else:
        seed = generator.seed if isinstance(generator, random.Random) else generator.manual_seed
        seed(int(seeds.generate_state(1)[0]))
