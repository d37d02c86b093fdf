"""Refuses an observation that would be altered by storing it in its space's shape and dtype."""

import numbers
import operator
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from garage_lite import spaces
from garage_lite.core import EnvError
from garage_lite.core.action_masks import observed_mask
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.protocols import Observation
from garage_lite.spaces.base import to_array
from garage_lite.spaces.nested import NestedSpace

#: Up to this many values, plain Python compares them faster than NumPy does.
_FEW = 32


class ObservationCheck:
    """Checks the shape and the values of an observation, or of a batch of them.

    Rounding to a narrower float is harmless, and so is a value beyond the bounds of a `Box`. NaN
    and infinity in a float space are left to the samplers and agents, which report them.

    Args:
        action_space: If given, an action mask in the observation is checked against it.
    """

    __slots__ = ("_mask", "_root")

    def __init__(self, space: spaces.Space, action_space: spaces.Space | None = None) -> None:
        self._root = _check_for(space, "observation")
        self._mask = observed_mask(space, action_space)

    def __call__(
        self,
        value: Observation,
        source: str,
        leading: tuple[int, ...] = (),
        needs_action: ArrayLike = True,
    ) -> None:
        """Raise an `EnvError` that names the cause, if the observation does not fit its space.

        Args:
            source: Begins the message, as in "The env's step".
            leading: The batch axes that each array has before the axes of its space.
            needs_action: False at an episode's end. For a batch it may have a flag for each row.
        """
        self._root.check(value, source, leading)
        if self._mask is not None:
            name = f"{source} gave an {ACTION_MASK} that"
            self._mask.check(value[ACTION_MASK], name, needs_action)


class _Nested:
    def __init__(self, space: NestedSpace, name: str) -> None:
        self._space, self._name = space, name
        self._parts = [(key, _check_for(part, f"{name}[{key!r}]")) for key, part in space.parts()]
        self._is_tuple = isinstance(space, spaces.Tuple)

    def check(self, value: Observation, source: str, leading: tuple[int, ...]) -> None:
        if self._is_tuple and hasattr(value, "__len__") and len(value) > len(self._parts):
            raise EnvError(
                f"{source} gave an {self._name} of {len(value)} parts, but its space declares "
                f"{len(self._parts)}: correct one of them."
            )
        for key, part in self._parts:
            try:
                item = value[key]
            except (LookupError, TypeError):
                raise EnvError(
                    f"{source} gave no {self._name}[{key!r}], but its space {self._space} declares "
                    "one: correct one of them."
                ) from None
            part.check(item, source, leading)


class _Limits(NamedTuple):
    """The lowest and highest allowed value, and the words of the error for a value beyond them."""

    low: int | np.ndarray
    high: int | np.ndarray
    problem: str
    fix: str


class _Array:
    """The base of the checks of one array."""

    def __init__(self, space: spaces.Space, name: str) -> None:
        self._space, self._name = space, name
        self._shape, self._dtype = space.shape, space.dtype

    def check(self, value: Observation, source: str, leading: tuple[int, ...]) -> None:
        if type(value) is not np.ndarray or value.shape != leading + self._shape:
            value = self._as_array(value, source, leading + self._shape)
        if not self._surely_fits(value):
            self._check_values(self._as_reals(value, source), source)

    def _surely_fits(self, array: np.ndarray) -> bool:
        """A quick test for the usual cases. If it fails, `_check_values` decides."""
        raise NotImplementedError

    def _check_values(self, array: np.ndarray, source: str) -> None:
        raise NotImplementedError

    def _as_array(self, value: Observation, source: str, wanted: tuple[int, ...]) -> np.ndarray:
        shape: object = None
        if value is not None:
            try:
                value = to_array(value)
                shape = value.shape
            except ValueError:
                shape = "(ragged)"
            except TypeError as error:  # Such as a tensor of a dtype that NumPy lacks.
                raise EnvError(
                    f"{source} gave an {self._name} that NumPy cannot read ({error}): give an "
                    f"array of {self._dtype}."
                ) from None
        if shape != wanted:
            raise EnvError(
                f"{source} gave an {self._name} of shape {shape}, but its space declares "
                f"{wanted}: correct one of them."
            )
        return np.asarray(value)

    def _as_reals(self, array: np.ndarray, source: str) -> np.ndarray:
        """Refuse all but real numbers. Python integers that fit no dtype stay objects."""
        if array.dtype.kind == "c":
            fix = "give the real and the imaginary parts as entries of their own"
            self._refuse_any(array.imag != 0, array, source, "holds no complex numbers", fix)
            return array.real
        if array.dtype.kind not in "biuf":
            for item in array.ravel().tolist():
                if not isinstance(item, numbers.Real | np.bool_):
                    self._refuse(item, source, "holds only real numbers", "encode it as numbers")
        return array

    def _refuse_any(
        self, is_bad: ArrayLike, array: np.ndarray, source: str, problem: str, fix: str
    ) -> None:
        if np.any(is_bad):
            self._refuse(array[np.asarray(is_bad, bool)].tolist()[0], source, problem, fix)

    def _refuse(self, item: object, source: str, problem: str, fix: str) -> NoReturn:
        raise EnvError(
            f"{source} gave an {self._name} with the value {item!r}, but its space {self._space} "
            f"{problem}: {fix}."
        )


class _Floats(_Array):
    def __init__(self, space: spaces.Space, name: str) -> None:
        super().__init__(space, name)
        self._largest = float(np.finfo(self._dtype).max)

    def _surely_fits(self, array: np.ndarray) -> bool:
        dtype = array.dtype
        if dtype.kind == "f" and dtype.itemsize <= self._dtype.itemsize:
            return True
        if dtype.char == "d":  # For float64, the norm is the fastest bound on the entries.
            return bool(float(np.vdot(array, array)) ** 0.5 <= self._largest)
        return dtype.kind in "biu" and self._dtype.itemsize >= 4

    def _check_values(self, array: np.ndarray, source: str) -> None:
        sizes = abs(array if array.dtype == object else array.astype(np.longdouble))
        self._refuse_any(
            (sizes > self._largest) & (sizes != np.inf),
            array,
            source,
            f"would make it infinite, as {self._dtype} ends at {self._largest:.3g}",
            "scale the observation down",
        )


class _Integers(_Array):
    """A `Box` of integers or flags, and the base of the spaces of categories."""

    def _limits(self) -> _Limits:
        is_flags = self._dtype.kind == "b"
        low, high = (0, 1) if is_flags else (np.iinfo(self._dtype).min, np.iinfo(self._dtype).max)
        problem = f"would change it, as {self._dtype} holds only {low} to {high}"
        fix = "give the space a wider dtype, or correct the observation"
        return _Limits(low, high, problem, fix)

    def _surely_fits(self, array: np.ndarray) -> bool:
        return array.dtype is self._dtype or np.can_cast(array.dtype, self._dtype)

    def _check_values(self, array: np.ndarray, source: str) -> None:
        if array.dtype.kind in "fO":
            with np.errstate(invalid="ignore"):
                is_cut = array % 1 != 0 if array.dtype == object else np.rint(array) != array
            problem = f"holds only whole numbers, of dtype {self._dtype}"
            fix = "declare a Box of float32 (also in a wrapper that rescales), or round the values"
            self._refuse_any(is_cut, array, source, problem, fix)
        low, high, problem, fix = self._limits()
        if isinstance(low, int) and isinstance(high, int):
            # Python compares exactly, whereas NumPy may round 2**63 - 1 up to a float.
            for item in np.array([array.min(), array.max()]).tolist() if array.size else ():
                if not low <= item <= high:
                    self._refuse(item, source, problem, fix)
        else:
            self._refuse_any((array < low) | (array > high), array, source, problem, fix)


class _Binary(_Integers):
    def _limits(self) -> _Limits:
        fix = "correct the observation, or declare another space"
        return _Limits(0, 1, "holds only 0 and 1", fix)

    def _surely_fits(self, array: np.ndarray) -> bool:
        # For bool, int8 and uint8: no byte may be left once the 0s and 1s are deleted.
        return array.dtype.char in "?bB" and not array.tobytes().translate(None, b"\0\1")


class _Category(_Integers):
    def __init__(self, space: spaces.Discrete, name: str) -> None:
        super().__init__(space, name)
        self._low, self._high = int(space.start), int(space.start) + int(space.n) - 1

    def check(self, value: Observation, source: str, leading: tuple[int, ...]) -> None:
        is_integer = type(value) is int or isinstance(value, np.integer)
        if leading or not (is_integer and self._low <= int(value) <= self._high):
            super().check(value, source, leading)

    def _limits(self) -> _Limits:
        problem = f"holds only {self._low} to {self._high}"
        fix = "correct the observation, or the space's n or start"
        return _Limits(self._low, self._high, problem, fix)

    def _surely_fits(self, array: np.ndarray) -> bool:
        if array.dtype.kind not in "iu" or not 0 < array.size <= _FEW:
            return False
        values = array.ravel().tolist()
        return bool(self._low <= min(values) and max(values) <= self._high)


class _Categories(_Integers):
    def __init__(self, space: spaces.MultiDiscrete, name: str) -> None:
        super().__init__(space, name)
        self._low = space.start.astype(np.int64)
        self._high = self._low + space.nvec.astype(np.int64) - 1
        self._ranges = [*map(range, self._low.flat, (self._high + 1).flat)]

    def _limits(self) -> _Limits:
        problem = "holds only start to start + nvec - 1 in each entry"
        fix = "correct the observation, or the nvec or start"
        return _Limits(self._low, self._high, problem, fix)

    def _surely_fits(self, array: np.ndarray) -> bool:
        if array.dtype.kind not in "iu":
            return False
        if array.size == len(self._ranges) <= _FEW:
            return all(map(operator.contains, self._ranges, array.ravel().tolist()))
        return not np.count_nonzero((array < self._low) | (array > self._high))


def _check_for(space: spaces.Space, name: str) -> _Nested | _Array:
    if isinstance(space, NestedSpace):
        return _Nested(space, name)
    if isinstance(space, spaces.Discrete):
        return _Category(space, name)
    if isinstance(space, spaces.MultiDiscrete):
        return _Categories(space, name)
    if isinstance(space, spaces.MultiBinary):
        return _Binary(space, name)
    return _Floats(space, name) if space.dtype.kind == "f" else _Integers(space, name)
