"""One seed for a run, from which every part draws a generator of its own."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np

from garage_lite.core.framework import loaded_frameworks
from garage_lite.core.settings import Natural, check
from garage_lite.core.state import State

_root = np.random.default_rng()
_seed: int | None = None


def set_seed(seed: int) -> None:
    """Seed every part built from now on.

    For users' own code, this also seeds `random`, `np.random` and any framework that is loaded.
    """
    global _root, _seed
    _seed = check("seed", seed, Natural)
    _root = np.random.default_rng(_seed)
    seed_global_generators(_seed)


def seed_global_generators(seed: int) -> None:
    """Seed `random`, `np.random` and each framework that is loaded."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for backend in loaded_frameworks():
        backend.seed_framework(seed % 2**31)


def get_seed() -> int | None:
    """The seed last given to `set_seed`."""
    return _seed


def new_generator() -> np.random.Generator:
    """An independent generator, fixed by the run's seed and by how many were made before it."""
    return np.random.default_rng(_root.integers(2**63, size=2))


def draw_seed(generator: np.random.Generator) -> int:
    """Draw a seed that every simulator accepts: a plain `int` below 2**31."""
    return int(generator.integers(2**30))


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Parts built in this scope do not change the generators of parts built after it."""
    state = _root.bit_generator.state
    try:
        yield
    finally:
        _root.bit_generator.state = state


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """Undo, at the end of this scope, any `set_seed` and all draws from the global generators."""
    global _seed
    seed, state = _seed, get_global_state()
    try:
        yield
    finally:
        _seed = seed
        set_global_state(state)


@contextlib.contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Parts built in this scope depend on this seed alone. With None, the scope does nothing."""
    if seed is None:
        yield
        return
    with isolated():
        _root.bit_generator.state = np.random.default_rng(seed).bit_generator.state
        yield


def get_global_state() -> State:
    """The state of the root generator, `random`, `np.random` and the loaded frameworks."""
    version, words, gaussian = random.getstate()
    return {
        "root": _root.bit_generator.state,
        "python": {"version": version, "words": np.array(words), "gaussian": gaussian},
        "numpy": np.random.get_state(legacy=False),
        "frameworks": {b.name: b.get_framework_random_state() for b in loaded_frameworks()},
    }


def set_global_state(state: State) -> None:
    """Restore a state from `get_global_state`."""
    _root.bit_generator.state = state["root"]
    python = state["python"]
    random.setstate((python["version"], tuple(python["words"].tolist()), python["gaussian"]))
    np.random.set_state(state["numpy"])
    for backend in loaded_frameworks():
        if state["frameworks"].get(backend.name) is not None:
            backend.set_framework_random_state(state["frameworks"][backend.name])
