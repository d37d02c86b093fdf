"""One seed for a run, from which every part draws a generator of its own."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from garage_lite.core.backend import loaded_backends
from garage_lite.core.settings import Natural, check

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
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for backend in loaded_backends():
        backend.seed_framework(seed % 2**31)


def get_seed() -> int | None:
    """The seed last given to `set_seed`."""
    return _seed


def new_generator() -> np.random.Generator:
    """An independent generator, fixed by the run's seed and by how many were made before it."""
    return np.random.default_rng(_root.integers(2**63, size=2))


def draw_seed(generator: np.random.Generator) -> int:
    """A plain `int` below 2**31, which every simulator accepts."""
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
    """A `set_seed` in this scope ends with it."""
    global _seed
    seed, state = _seed, get_global_state()
    try:
        yield
    finally:
        _seed = seed
        set_global_state(state)


@contextlib.contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Parts built in this scope follow from this seed alone. With None it does nothing."""
    with contextlib.nullcontext() if seed is None else isolated():
        if seed is not None:
            _root.bit_generator.state = np.random.default_rng(seed).bit_generator.state
        yield


def get_global_state() -> dict[str, Any]:
    """The state of the generators that no part owns."""
    version, words, gaussian = random.getstate()
    return {
        "root": _root.bit_generator.state,
        "python": {"version": version, "words": np.array(words), "gaussian": gaussian},
        "numpy": np.random.get_state(legacy=False),
        "frameworks": {b.name: b.get_framework_random_state() for b in loaded_backends()},
    }


def set_global_state(state: dict[str, Any]) -> None:
    _root.bit_generator.state = state["root"]
    python = state["python"]
    random.setstate((python["version"], tuple(python["words"].tolist()), python["gaussian"]))
    np.random.set_state(state["numpy"])
    for backend in loaded_backends():
        if state["frameworks"].get(backend.name) is not None:
            backend.set_framework_random_state(state["frameworks"][backend.name])
