"""The kinds of random generator that an env may hold: NumPy's two, Python's and torch's."""

import pickle
import random
import sys
import zlib
from typing import Any

import numpy as np

from garage_lite.envs.simulators.base import is_instance


def is_generator(value: object) -> bool:
    """False for the global ones, which are seeded and saved with the run."""
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
        return not (is_global(value) or isinstance(value, random.SystemRandom))
    return is_instance(value, "torch", "Generator") and not is_global(value)


def is_global(value: object) -> bool:
    functions: Any = np.random.normal, random.random
    if any(value is function.__self__ for function in functions):
        return True
    return value is getattr(sys.modules.get("torch"), "default_generator", is_global)


def get_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def checksum(generator: Any) -> int:
    """The same for generators that will give the same numbers, in any process."""
    state = get_state(generator)
    data = pickle.dumps(state) if isinstance(state, dict | tuple) else state.numpy().tobytes()
    return zlib.crc32(data)


def reseed(generator: Any, seeds: np.random.SeedSequence) -> None:
    """In place, so that all that refer to it follow."""
    if isinstance(generator, np.random.Generator):
        set_state(generator, type(generator.bit_generator)(seeds).state)
    elif isinstance(generator, np.random.RandomState):
        kind = getattr(np.random, generator.get_state(legacy=False)["bit_generator"])
        set_state(generator, np.random.RandomState(kind(seeds)).get_state(legacy=False))
    else:
        seed = generator.seed if isinstance(generator, random.Random) else generator.manual_seed
        seed(int(seeds.generate_state(1)[0]))
