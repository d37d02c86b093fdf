"""Keeps arrays that share memory together, where a pickle or a deep copy would separate them.

Such an array is stored as its *place* in a block of bytes that is stored once, or in a *landmark*.
A landmark is an array that is restored by other means, such as a simulator's or an inner layer's.
"""

import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeGuard

import gymnasium
import numpy as np

from garage_lite.envs import code, contents
from garage_lite.envs.contents import Route

#: Arrays outside a pickle, each with a route that finds it again.
Landmarks: TypeAlias = Iterable[tuple[Route, np.ndarray]]
_Sizes: TypeAlias = tuple[int, ...]
#: What holds an array's memory: a block of bytes, or a landmark's route, shape and strides.
_Home: TypeAlias = np.ndarray | tuple[Route, _Sizes, _Sizes]
#: An array's home, offset, shape, strides, dtype and writeable flag. Last come its values, in case
#: its landmark is gone. Stored pickles hold these tuples, so their layout must stay.
Place: TypeAlias = tuple[_Home, int, _Sizes, _Sizes, np.dtype, bool, np.ndarray | None]

_ALIGNMENT = 16


class Span(NamedTuple):
    """The range of memory addresses that an array covers. `end` is not part of it."""

    start: int
    end: int

    @classmethod
    def of(cls, array: np.ndarray) -> "Span":
        start = end = _address(array)
        for size, stride in zip(array.shape, array.strides, strict=True):
            reach = (size - 1) * stride
            start, end = start + min(reach, 0), end + max(reach, 0)
        return cls(start, end + array.itemsize)


def can_be_placed(value: object) -> TypeGuard[np.ndarray]:
    return type(value) is np.ndarray and value.size > 0 and not value.dtype.hasobject


def arrays_in(layers: Iterable[object], top: object = None) -> Iterator[tuple[Route, np.ndarray]]:
    """The arrays that layers hold, apart from the bounds of spaces."""
    found = contents.of_layers(layers, lambda value: isinstance(value, gymnasium.Space), top)
    return ((route, value) for route, value in found if isinstance(value, np.ndarray))


def sharing(arrays: Iterable[np.ndarray]) -> Iterator[tuple[Span, list[np.ndarray]]]:
    """Groups of two or more arrays whose memory overlaps, each with the span of them all."""
    spans = sorted(((Span.of(a), a) for a in arrays if a.size), key=lambda pair: pair[0])
    groups: list[tuple[Span, list[np.ndarray]]] = []
    for span, array in spans:
        if groups and span.start < groups[-1][0].end:
            whole, members = groups[-1]
            members.append(array)
            groups[-1] = Span(whole.start, max(whole.end, span.end)), members
        else:
            groups.append((span, [array]))
    return (group for group in groups if len(group[1]) > 1)


def places(arrays: Sequence[np.ndarray], landmarks: Landmarks = ()) -> dict[int, Place]:
    """By id, the place of each array that shares memory with another or with a landmark."""
    found = dict(in_landmarks(arrays, landmarks))
    for span, members in sharing(array for array in arrays if id(array) not in found):
        start = span.start - span.start % _ALIGNMENT
        block = np.zeros(span.end - start, np.uint8)
        for array in members:
            found[id(array)] = place = _place(array, block, start)
            _view(block, *place[1:5])[...] = array
    return found


def array_at(place: Place, find_landmark: Callable[[Route], object] | None = None) -> np.ndarray:
    """Rebuild an array at its place. If its landmark is gone or resized, it gets its own memory."""
    home, offset, shape, strides, dtype, is_writeable, values = place
    if not isinstance(home, np.ndarray):
        route, layout = home[0], list(home[1:])
        landmark = find_landmark(route) if find_landmark else None
        if not (can_be_placed(landmark) and [landmark.shape, landmark.strides] == layout):
            return np.asarray(values)
        is_whole = offset == 0 and [shape, strides] == layout and dtype == landmark.dtype
        if is_whole and is_writeable == landmark.flags.writeable:
            return landmark
        home = landmark.ravel("K")
    array = _view(home, offset, shape, strides, dtype)
    if not is_writeable:
        array.flags.writeable = False
    return array


def is_native(array: np.ndarray) -> bool:
    """Whether an array's memory belongs to something other than NumPy or a pickle."""
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return not isinstance(owner, bytes | bytearray | None)


def of_struct(struct: object) -> Iterator[tuple[Route, np.ndarray]]:
    """The arrays of MuJoCo's model, options or data. They are properties, so `vars` lacks them."""
    if code.package_of(type(struct)) != "mujoco":
        return
    for name in dir(struct):
        if name == "opt":
            options = getattr(struct, name)
            yield from (((name, *route), array) for route, array in of_struct(options))
        elif not name.startswith("_") and can_be_placed(value := getattr(struct, name, None)):
            yield (name,), value


def in_landmarks(arrays: Sequence[np.ndarray], landmarks: Landmarks) -> Iterator[tuple[int, Place]]:
    """The id and the place of each array that lies wholly inside a contiguous landmark."""
    solid = [(Span.of(a), route, a) for route, a in landmarks if can_be_placed(a) and a.flags.forc]
    widest: list[tuple[Span, Route, np.ndarray]] = []
    for each in sorted(solid, key=lambda each: (each[0].start, -each[0].end)):
        if not widest or each[0].end > widest[-1][0].end:
            widest.append(each)
    if not widest:
        return
    starts = [span.start for span, _, _ in widest]
    for array in arrays:
        span = Span.of(array)
        around, route, landmark = widest[bisect.bisect_right(starts, span.start) - 1]
        if around.start <= span.start and span.end <= around.end:
            home = route, landmark.shape, landmark.strides
            yield id(array), _place(array, home, around.start, array.copy())


def _place(array: np.ndarray, home: _Home, start: int, values: np.ndarray | None = None) -> Place:
    layout = _address(array) - start, array.shape, array.strides, array.dtype
    return home, *layout, array.flags.writeable, values


def _view(
    memory: np.ndarray, offset: int, shape: _Sizes, strides: _Sizes, dtype: np.dtype
) -> np.ndarray:
    return np.ndarray(shape, dtype, memory.view(np.uint8), offset, strides)


def _address(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])
