"""Spaces made of other spaces, and conversion from gym, Gymnasium and akro."""

import abc
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from garage_lite.spaces._akro import akro, gym_spaces
from garage_lite.spaces.base import Space, to_array
from garage_lite.spaces.box import Box, Image, is_raw_picture
from garage_lite.spaces.discrete import Discrete, MultiBinary, MultiDiscrete


class NestedSpace(Space):
    """The base of `Dict` and `Tuple`, whose values hold one value for each part."""

    #: The type of a value or a batch of this space.
    _container: type

    @abc.abstractmethod
    def parts(self) -> list[tuple[Any, Space]]:
        """Each key or position with its space, in the order of flattening."""

    @abc.abstractmethod
    def pack(self, values: Iterable[object]) -> Any:
        """Make a dict or a tuple from one value for each part, in the order of `parts`."""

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
        """Make a batch from a list of values, from flattened rows, or from batched parts."""
        try:
            columns = self._by_part(values)
            return self.pack([space.batch(columns[key]) for key, space in self.parts()])
        except (LookupError, TypeError) as error:
            raise ValueError(f"These values lack a part of {self}: {error!r}.") from error

    def _by_part(self, values: Any) -> Any:
        """Any form that `batch` takes, as a dict or a tuple with all the values of each part."""
        if isinstance(values, self._container):
            return values
        if isinstance(values[0], self._container | list):
            return self.pack([value[key] for value in values] for key, _ in self.parts())
        return self.split_flat(to_array(values))

    def unbatch(self, batch: Any) -> list[Any]:
        return self._join(lambda key, space: space.unbatch(batch[key]))

    def zeros(self, *leading: int) -> Any:
        return self.pack(space.zeros(*leading) for _, space in self.parts())

    def clip(self, value: Any) -> Any:
        return self.pack(space.clip(value[key]) for key, space in self.parts())

    def flatten_n(self, xs: object) -> np.ndarray:
        batch = self.batch(xs)
        rows = [space.flatten_n(batch[key]) for key, space in self.parts() if space._has_arrays]
        return np.concatenate(rows, axis=1)

    def unflatten_n(self, xs: ArrayLike | Sequence[ArrayLike]) -> list[Any]:
        pieces = self.split_flat(to_array(xs))
        return self._join(lambda key, space: space.unflatten_n(pieces[key]))

    def _join(self, column_of: Callable[[Any, Space], Sequence[object]]) -> list[Any]:
        """A list of whole values. `column_of(key, space)` gives the values of one part."""
        parts = self.parts()
        columns = {key: column_of(key, space) for key, space in parts if space._has_arrays}
        if not columns:
            raise ValueError(f"{self} is empty, so it has no batches: give it a part.")
        n_values = len(next(iter(columns.values())))
        filled = [columns[k] if k in columns else [s.zeros()] * n_values for k, s in parts]
        return [self.pack(row) for row in zip(*filled, strict=True)]

    def to_tf_placeholder(self, name: str, batch_dims: int) -> Any:
        """TensorFlow 1 placeholders, for code written against akro."""
        return self.pack(
            space.to_tf_placeholder(f"{name}-{key}", batch_dims) for key, space in self.parts()
        )


class Dict(NestedSpace, gymnasium.spaces.Dict):
    """Spaces by name. The keys are always sorted, whatever order you give them in."""

    _container = Mapping
    spaces: dict[str, Any]  # Each is a `Space`, of a class that depends on its key.

    if TYPE_CHECKING:

        def __getitem__(self, key: str) -> Space: ...

    def __init__(
        self,
        spaces: Mapping[Any, object] | Iterable[tuple[str, object]] | None = None,
        seed: dict[str, int] | int | np.random.Generator | None = None,
        **named: object,
    ) -> None:
        given = dict(spaces or {}, **named)
        super().__init__([(key, from_gym(given[key])) for key in sorted(given, key=str)], seed)

    def parts(self) -> list[tuple[str, Space]]:
        return list(self.spaces.items())

    def pack(self, values: Iterable[object]) -> dict[str, Any]:
        return dict(zip(self.spaces, values, strict=True))

    def arguments(self) -> dict[str, Any]:
        return {"spaces": dict(self.spaces)}

    def concat(self, other: gymnasium.spaces.Dict) -> "Dict":
        """A `Dict` with the keys of both. Spaces under the same key are concatenated."""
        shared = {
            k: space.concat(other[k]) for k, space in self.spaces.items() if k in other.spaces
        }
        return Dict({**self.spaces, **other.spaces, **shared})

    def flat_dim_with_keys(self, keys: Iterable[str]) -> int:
        return self._subset(keys).flat_dim

    def flatten_with_keys(self, x: Mapping[str, object], keys: Iterable[str]) -> np.ndarray:
        return self._subset(keys).flatten(x)

    def unflatten_with_keys(self, x: ArrayLike, keys: Iterable[str]) -> dict[str, Any]:
        return self._subset(keys).unflatten(x)

    def _subset(self, keys: Iterable[str]) -> "Dict":
        return Dict({key: self.spaces[key] for key in keys})

    def __hash__(self) -> int:
        return hash(tuple(self.parts()))


class Tuple(NestedSpace, gymnasium.spaces.Tuple):
    """Spaces by position."""

    _container = tuple
    spaces: tuple[Any, ...]  # Each is a `Space`, of a class that depends on its position.

    def __init__(
        self, spaces: Iterable[object], seed: int | np.random.Generator | None = None
    ) -> None:
        super().__init__([from_gym(space) for space in spaces], seed)

    def parts(self) -> list[tuple[int, Space]]:
        return list(enumerate(self.spaces))

    def pack(self, values: Iterable[object]) -> tuple[Any, ...]:
        return tuple(values)

    def arguments(self) -> dict[str, Any]:
        return {"spaces": self.spaces}

    def concat(self, other: gymnasium.spaces.Tuple) -> "Tuple":
        return Tuple([*self.spaces, *other.spaces])

    def __hash__(self) -> int:
        return hash(self.spaces)


akro.Dict.register(Dict)
akro.Tuple.register(Tuple)


def map_spaces(function: Callable[[Any], object], space: Space) -> Any:
    """Apply a function to each innermost space. The results are nested like the space's values."""
    if isinstance(space, NestedSpace):
        return space.pack([map_spaces(function, part) for _, part in space.parts()])
    return function(space)


def from_gym(space: object, is_image: bool = False) -> Space:
    """Convert a Gymnasium, gym or akro space, keeping its dtype and `start`.

    With `is_image`, a box becomes an `Image`. Inside a `Dict` or `Tuple`, only the uint8 boxes with
    bounds 0 and 255 and two or three axes do. If there are none, those with four axes do.
    """
    if not isinstance(space, Space):
        space = _convert(space)
    if not is_image:
        return space
    marked, found = _mark_images(space, max_axes=3)
    # Stored networks treat a stack of frames beside other pictures as plain numbers.
    if not found:
        marked, found = _mark_images(space, max_axes=4)
    if not found:
        raise ValueError(
            f"is_image=True needs a Box with bounds 0 and 255, but the space is {space}. "
            "Leave is_image out if the observations are not raw pixels."
        )
    return marked


def _convert(space: Any) -> Space:
    """Our space for one of Gymnasium, gym or akro. Old gym's spaces have no `start`."""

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
    advice = "Use Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them."
    if type(space).__name__.endswith("MissionSpace"):
        advice = (
            "No network can read MiniGrid's mission as text. Drop it with a last wrapper such as "
            "minigrid.wrappers:ImgObsWrapper, or encode it."
        )
    raise TypeError(f"{space!r} is not a supported space. {advice}")


def _mark_images(space: Space, max_axes: int, *, nested: bool = False) -> tuple[Space, bool]:
    """The space with its boxes of pixels turned into `Image`s, and whether it has any image."""
    if isinstance(space, Dict | Tuple):
        results = [_mark_images(part, max_axes, nested=True) for _, part in space.parts()]
        parts = space.pack(part for part, _ in results)
        return type(space)(parts), any(found for _, found in results)
    if isinstance(space, Image):
        return space, True
    if not (isinstance(space, Box) and np.all(space.low == 0) and np.all(space.high == 255)):
        return space, False
    if nested and not (is_raw_picture(space) and len(space.shape) <= max_axes):
        return space, False
    image = Image(space.shape, image_format=space.image_format, stacked_frames=space.stacked_frames)
    return image, True
