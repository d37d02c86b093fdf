"""Spaces made of other spaces, and conversion from gym, Gymnasium and akro."""

import abc
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from garage_lite.spaces._akro import akro, gym_spaces
from garage_lite.spaces.base import Space, to_array
from garage_lite.spaces.box import Box, Image, is_raw_picture
from garage_lite.spaces.discrete import Discrete, MultiBinary, MultiDiscrete


class NestedSpace(Space):
    """What `Dict` and `Tuple` share."""

    _container: type

    @abc.abstractmethod
    def parts(self) -> list[tuple[Any, Space]]:
        """Each key or position with its space, in the order of flattening."""

    @abc.abstractmethod
    def pack(self, values: Iterable[Any]) -> Any:
        """Join one value for each part."""

    @property
    def flat_dim(self) -> int:
        return sum(space.flat_dim for _, space in self.parts())

    @property
    def _has_arrays(self) -> bool:
        return any(space._has_arrays for _, space in self.parts())

    def split_flat(self, rows: Any) -> Any:
        """Cut the last axis of flattened values, arrays or tensors, into the parts."""
        if tuple(rows.shape[-1:]) != (self.flat_dim,):
            raise ValueError(
                f"Flattened values of {self} have length {self.flat_dim}, "
                f"but these have shape {tuple(rows.shape)}."
            )
        pieces, start = [], 0
        for _, space in self.parts():
            pieces.append(rows[..., start : start + space.flat_dim])
            start += space.flat_dim
        return self.pack(pieces)

    def batch(self, values: Any) -> Any:
        """As for any space. A dict or tuple holds batched parts; a list holds whole values."""
        try:
            if isinstance(values, self._container):
                columns: Any = values
            elif isinstance(values[0], self._container | list):
                columns = self.pack([value[key] for value in values] for key, _ in self.parts())
            else:
                columns = self.split_flat(to_array(values))
            return self.pack([space.batch(columns[key]) for key, space in self.parts()])
        except (LookupError, TypeError) as error:
            raise ValueError(f"These values lack a part of {self}: {error!r}.") from error

    def unbatch(self, batch: Any) -> list[Any]:
        return self._join(lambda key, space: space.unbatch(batch[key]))

    def zeros(self, *leading: int) -> Any:
        return self.pack(space.zeros(*leading) for _, space in self.parts())

    def clip(self, value: Any) -> Any:
        return self.pack(space.clip(value[key]) for key, space in self.parts())

    def flatten_n(self, xs: Any) -> np.ndarray:
        batch = self.batch(xs)
        rows = [space.flatten_n(batch[key]) for key, space in self.parts() if space._has_arrays]
        return np.concatenate(rows, axis=1)

    def unflatten_n(self, xs: Any) -> list[Any]:
        pieces = self.split_flat(to_array(xs))
        return self._join(lambda key, space: space.unflatten_n(pieces[key]))

    def _join(self, column_of: Callable[[Any, Space], Sequence[Any]]) -> list[Any]:
        """Whole values, from the values of each part."""
        parts = self.parts()
        columns = {key: column_of(key, space) for key, space in parts if space._has_arrays}
        if not columns:
            raise ValueError(f"{self} is empty, so it has no batches: give it a part.")
        n_values = len(next(iter(columns.values())))
        filled = [columns[k] if k in columns else [s.zeros()] * n_values for k, s in parts]
        return [self.pack(row) for row in zip(*filled, strict=True)]

    def to_tf_placeholder(self, name: str, batch_dims: int) -> Any:
        """TensorFlow 1 placeholders, for code written against akro."""
        parts: Any = self.parts()
        return self.pack(
            space.to_tf_placeholder(f"{name}-{key}", batch_dims) for key, space in parts
        )


class Dict(NestedSpace, gymnasium.spaces.Dict):
    """Named spaces. Keys are always sorted, so their order of arrival never matters."""

    _container = Mapping
    spaces: Any

    def __init__(self, spaces: Any = None, seed: Any = None, **named: Any) -> None:
        given = dict(spaces or {}, **named)
        super().__init__([(key, from_gym(given[key])) for key in sorted(given, key=str)], seed)

    def parts(self) -> list[tuple[Any, Space]]:
        return list(self.spaces.items())

    def pack(self, values: Iterable[Any]) -> dict[str, Any]:
        return dict(zip(self.spaces, values, strict=True))

    def arguments(self) -> dict[str, Any]:
        return {"spaces": dict(self.spaces)}

    def concat(self, other: Any) -> "Dict":
        """All keys of both. Spaces under the same key are concatenated."""
        shared = {
            k: space.concat(other[k]) for k, space in self.spaces.items() if k in other.spaces
        }
        return Dict({**self.spaces, **other.spaces, **shared})

    def flat_dim_with_keys(self, keys: Iterable[str]) -> int:
        return self._subset(keys).flat_dim

    def flatten_with_keys(self, x: Any, keys: Iterable[str]) -> np.ndarray:
        return self._subset(keys).flatten(x)

    def unflatten_with_keys(self, x: Any, keys: Iterable[str]) -> Any:
        return self._subset(keys).unflatten(x)

    def _subset(self, keys: Iterable[str]) -> "Dict":
        return Dict({key: self.spaces[key] for key in keys})

    def __hash__(self) -> int:
        return hash(tuple(self.parts()))


class Tuple(NestedSpace, gymnasium.spaces.Tuple):
    """Spaces in a row."""

    _container = tuple
    spaces: Any

    def __init__(self, spaces: Iterable[Any], seed: Any = None) -> None:
        converted: Any = [from_gym(space) for space in spaces]
        super().__init__(converted, seed)

    def parts(self) -> list[tuple[Any, Space]]:
        return list(enumerate(self.spaces))

    def pack(self, values: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(values)

    def arguments(self) -> dict[str, Any]:
        return {"spaces": self.spaces}

    def concat(self, other: Any) -> "Tuple":
        return Tuple([*self.spaces, *other.spaces])

    def __hash__(self) -> int:
        return hash(self.spaces)


akro.Dict.register(Dict)
akro.Tuple.register(Tuple)


def map_spaces(function: Callable[[Any], Any], space: Space) -> Any:
    """Apply a function to each space that is not nested, keeping the structure of the values."""
    if isinstance(space, NestedSpace):
        return space.pack([map_spaces(function, part) for _, part in space.parts()])
    return function(space)


def from_gym(space: Any, is_image: bool = False) -> Any:
    """Convert a Gymnasium, gym or akro space, keeping its dtype and `start`.

    With `is_image`, a box becomes an `Image`. Inside a `Dict` or `Tuple` that applies to the
    uint8 boxes with bounds 0 and 255 and two or three axes, or if there are none, with four.
    """
    if not isinstance(space, Space):
        space = _convert(space)
    if not is_image:
        return space
    marked, found = _mark_images(space, max_axes=3)
    if not found:  # Beside other pictures, stored networks take a stack of frames as plain numbers.
        marked, found = _mark_images(space, max_axes=4)
    if not found:
        raise ValueError(
            f"is_image=True needs a Box with bounds 0 and 255, but the space is {space}. "
            "Leave is_image out if the observations are not raw pixels."
        )
    return marked


def _convert(space: Any) -> Space:
    def is_a(kind: str) -> bool:
        return isinstance(space, getattr(gymnasium.spaces, kind) | getattr(gym_spaces, kind))

    if isinstance(space, akro.Image):
        return Image(space.shape)
    if is_a("Box"):
        return Box(space.low, space.high, dtype=space.dtype)
    if is_a("Discrete"):
        return Discrete(int(space.n), start=int(getattr(space, "start", 0)), dtype=space.dtype)
    if is_a("MultiDiscrete"):
        return MultiDiscrete(space.nvec, dtype=space.dtype, start=getattr(space, "start", None))
    if is_a("MultiBinary"):
        return MultiBinary(space.n)
    if is_a("Dict"):
        return Dict(space.spaces)
    if is_a("Tuple"):
        return Tuple(space.spaces)
    raise TypeError(
        f"{space!r} is not a supported space. Use Box, Discrete, MultiDiscrete, MultiBinary, "
        "or a Dict or Tuple of them."
    )


def _mark_images(space: Any, max_axes: int, *, nested: bool = False) -> tuple[Space, bool]:
    if isinstance(space, NestedSpace):
        results = [_mark_images(part, max_axes, nested=True) for _, part in space.parts()]
        kind: Any = type(space)
        return kind(space.pack(part for part, _ in results)), any(found for _, found in results)
    if isinstance(space, Image):
        return space, True
    if not (isinstance(space, Box) and np.all(space.low == 0) and np.all(space.high == 255)):
        return space, False
    if nested and not (is_raw_picture(space) and len(space.shape) <= max_axes):
        return space, False
    image = Image(space.shape, image_format=space.image_format, stacked_frames=space.stacked_frames)
    return image, True
