"""Gives each copy of an env random numbers of its own.

`reset(seed=...)` reaches only `np_random`. Any other generator is copied with its state, so that
all copies would draw the same numbers from it.
"""

import contextlib
import os
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import gymnasium
import numpy as np

from garage_lite.core.errors import warn_caller
from garage_lite.envs import chain, contents, generators, shared
from garage_lite.envs.generators import Generator
from garage_lite.envs.gym_env import _Adapter


class _Copied(NamedTuple):
    """The generators that an env got by being copied, by name.

    `stands_for_original` is true for a copy that takes the place of the user's env in a worker.
    """

    generators: dict[str, Generator]
    stands_for_original: bool


class Stream(NamedTuple):
    """A generator that an env has drawn from, with its checksum after the first reset."""

    name: str
    checksum: int
    identity: tuple[int, int]


#: The copies that no sampler has started yet, by the id of their outermost layer.
_copies: dict[int, _Copied] = {}


def note_copy(twin: object, original: object = None, *, stands_for_original: bool = False) -> None:
    """Remember which generators a copy has got from its original."""
    if not chain.is_env(twin):
        return
    found = _generators(twin, only_copied=True)
    # A deep copy shares the generators in closures, and the original still draws from those.
    kept = set(map(id, _generators(original).values())) if found and original is not None else ()
    own = {name: each for name, each in found.items() if id(each) not in kept}
    with contextlib.suppress(TypeError):  # Some envs allow no weak references.
        weakref.finalize(twin, _copies.pop, id(twin), None)
        _copies[id(twin)] = _Copied(own, stands_for_original)


def is_unstarted_copy(env: object) -> bool:
    marks = (_copies.get(id(layer)) for layer in chain.layers(env))
    return any(mark and not mark.stands_for_original for mark in marks)


def separate(env: object, seed: int, index: int) -> None:
    """Seed the generators that an env got by being copied, once.

    Args:
        index: The env's position among the sampler's envs. In a worker, env 0 takes the place of
            the user's own env, so it keeps its generators' states, as it would in a local sampler.
    """
    for layer in chain.layers(env):
        copied = _copies.pop(id(layer), None)
        if copied and (index or not copied.stands_for_original):
            _reseed(copied.generators, seed, index)


class Watch:
    """Finds the generators that envs draw from.

    Make it just before the envs' first reset, and call `note_reset` just after that reset.
    """

    def __init__(self, envs: Sequence[object]) -> None:
        self._envs = envs
        self._before = {id(each): (each, generators.checksum(each)) for _, each in self._all()}
        self._after: list[tuple[str, Generator, int]] = []

    def note_reset(self) -> None:
        self._after = [(name, each, generators.checksum(each)) for name, each in self._all()]

    def streams(self) -> list[Stream]:
        """The generators that have been drawn from. The others may be equal without harm."""
        return [
            Stream(name, checksum, (os.getpid(), id(each)))
            for name, each, checksum in self._after
            if generators.checksum(each) != self._before.get(id(each), (each, checksum))[1]
        ]

    def _all(self) -> Iterator[tuple[str, Generator]]:
        for env in self._envs:
            yield from _generators(env).items()
        parts = shared.parts_of(self._envs[:1]).items()
        yield from ((name, each) for name, each in parts if generators.is_generator(each))


def warn_if_alike(streams: Iterable[Stream]) -> bool:
    """Warn if several envs draw the same numbers, each from a generator of its own."""
    holders: dict[tuple[str, int], set[tuple[int, int]]] = {}
    for stream in streams:
        holders.setdefault((stream.name, stream.checksum), set()).add(stream.identity)
    names = sorted({name.lstrip("^") for (name, _), each in holders.items() if len(each) > 1})
    if names:
        warn_caller(
            f"Several envs draw the same random numbers from {', '.join(names)}, which each seeds "
            "alike, so they repeat each other's episodes. Draw from self.np_random, or seed the "
            "generator from the seed that reset is given."
        )
    return bool(names)


@contextlib.contextmanager
def own_shared_generators(envs: Sequence[object], seed: int) -> Iterator[None]:
    """Seed the generators on the envs' classes and in their modules, for this scope only."""
    parts = shared.parts_of(envs[:1])
    found = {name: each for name, each in parts.items() if generators.is_generator(each)}
    states = [(each, generators.get_state(each)) for each in found.values()]
    # Seeding a space replaces its generator, so the space's attributes must be restored too.
    spaces = [(vars(s), dict(vars(s))) for s in parts.values() if isinstance(s, gymnasium.Space)]
    _reseed(found, seed)
    try:
        yield
    finally:
        for generator, state in states:
            generators.set_state(generator, state)
        for attributes, before in spaces:
            shared.refill(attributes, before)


def _reseed(found: dict[str, Generator], *key: int) -> None:
    for name, generator in found.items():
        generators.reseed(generator, np.random.SeedSequence([*key, zlib.crc32(name.encode())]))


def is_from_factory(layer: object) -> bool:
    """Whether a copy of this layer calls a factory again to make the layers below it."""
    return isinstance(layer, _Adapter) and layer._is_from_factory()


def _generators(env: object, *, only_copied: bool = False) -> dict[str, Generator]:
    """An env's generators, named from the base env up so that more wrappers change no name."""
    layers = list(chain.layers(env))
    made = [i for i, layer in enumerate(layers) if only_copied and is_from_factory(layer)]
    found: dict[str, Generator] = {}
    for layer in reversed(layers[: min(made, default=len(layers))]):
        is_closed = is_from_factory if only_copied else None
        for route, value in contents.of_layers([layer], is_closed, env):
            if generators.is_generator(value) and not any(value is v for v in found.values()):
                name = "".join(route)
                while name in found:  # The chain has two wrappers of one class.
                    name = f"^{name}"
                found[name] = value
    return found
