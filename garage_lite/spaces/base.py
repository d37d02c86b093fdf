"""What every space offers on top of Gymnasium's interface."""

import abc
import sys
from collections.abc import ItemsView, KeysView, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.spaces._akro import akro

# Each concrete space inherits from its own Gymnasium class. Type checkers learn here that all do.
if TYPE_CHECKING:
    import gymnasium

    _GymnasiumSpace = gymnasium.Space[Any]
else:
    _GymnasiumSpace = object


def to_array(value: object) -> np.ndarray:
    """Convert an array, a tensor on any device, or a list of them to a NumPy array."""
    if isinstance(value, np.ndarray):
        return value
    if hasattr(value, "detach"):
        return np.asarray(value.detach().cpu().numpy())
    if isinstance(value, list | tuple) and value and not np.isscalar(value[0]):
        return np.stack([to_array(item) for item in value])
    return np.asarray(value)


class Space(abc.ABC, _GymnasiumSpace):
    """The base of all spaces.

    A *batch* holds several values. It is an array with one row for each value, or for a nested
    space a dict or tuple of such arrays. A value's type depends on the space, so it is `Any` here.
    """

    # Only the env decides which kind of space a spec holds, so type checkers cannot know. They
    # accept these members of the different kinds on any space, and still catch a misspelt name.
    # At run time each kind has only its own.
    if TYPE_CHECKING:
        low: np.ndarray  # Box
        high: np.ndarray  # Box
        n: Any  # An integer for Discrete. For MultiBinary, an integer or a shape.
        start: Any  # An integer for Discrete, and an array for MultiDiscrete.
        nvec: np.ndarray  # MultiDiscrete
        spaces: Any  # A dict for Dict, and a tuple for Tuple.

        # These two are None for Dict and Tuple. `| Any` spares other callers a check for None.
        dtype: np.dtype[Any] | Any

        @property
        def shape(self) -> tuple[int, ...] | Any: ...

        def __getitem__(self, key: Any) -> Any: ...  # Dict, Tuple and MultiDiscrete

        def keys(self) -> KeysView[str]: ...  # Dict

        def items(self) -> ItemsView[str, Any]: ...  # Dict

    @property
    @abc.abstractmethod
    def flat_dim(self) -> int:
        """The length of a flattened value."""

    @abc.abstractmethod
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that build an equal space."""

    @abc.abstractmethod
    def batch(self, values: object) -> Any:
        """Make a batch from values, which may be flattened. A batch is checked and returned."""

    @abc.abstractmethod
    def unbatch(self, batch: Any) -> Sequence[Any]:
        """Split a batch into its values."""

    @abc.abstractmethod
    def zeros(self, *leading: int) -> Any:
        """Zeros in the shape and dtype of a value, with these axes in front."""

    @abc.abstractmethod
    def flatten_n(self, xs: object) -> np.ndarray:
        """Flatten several values into one row each. Categories become one-hot vectors."""

    @abc.abstractmethod
    def unflatten_n(self, xs: ArrayLike | Sequence[ArrayLike]) -> Sequence[Any]:
        """The inverse of `flatten_n`. Values get the space's dtype, unless that changes them."""

    @property
    def _has_arrays(self) -> bool:
        """False for an empty `Dict` or `Tuple`, whose batches cannot tell their length."""
        return True

    def clip(self, value: Any) -> Any:
        """Bring a value or a batch within the bounds, if there are any."""
        return value

    def flatten(self, x: object) -> np.ndarray:
        """One value as a vector of length `flat_dim`."""
        return self.flatten_n([x])[0]

    def unflatten(self, x: ArrayLike) -> Any:
        """The inverse of `flatten`."""
        return self.unflatten_n([x])[0]

    if TYPE_CHECKING:  # All built-in spaces have it, but a user's subclass need not.

        def to_tf_placeholder(self, name: str, batch_dims: int) -> Any: ...

    def __reduce__(self) -> tuple[object, ...]:
        generator = vars(self).get("_np_random")
        state = {"generator": None if generator is None else generator.bit_generator.state}
        kind = type(self)
        is_ours = kind.__module__.startswith("garage_lite.spaces.")
        return unpickle, (kind.__name__ if is_ours else kind, self.arguments()), state

    def __setstate__(self, state: Any) -> None:
        if state["generator"] is not None:
            generator = np.random.default_rng()
            generator.bit_generator.state = state["generator"]
            vars(self)["_np_random"] = generator


akro.Space.register(Space)


def unpickle(kind: str | type, arguments: dict[str, object]) -> Space:
    """Build a pickled space. Stored pickles call this by its full name, so it must stay here."""
    cls = getattr(sys.modules["garage_lite.spaces"], kind) if isinstance(kind, str) else kind
    return cls(**arguments)


class ArraySpace(Space):
    """A space whose values are single arrays."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def batch(self, values: object) -> np.ndarray:
        array = to_array(values)
        if array.ndim and array.shape[1:] == self.shape:
            return array
        if array.shape[1:] == (self.flat_dim,):
            return self._from_rows(array)
        raise ValueError(
            f"Values of shape {array.shape[1:]} do not fit {self}: "
            f"pass shape {self.shape}, or {(self.flat_dim,)} if flattened."
        )

    def unbatch(self, batch: Any) -> Any:
        return batch

    def zeros(self, *leading: int) -> np.ndarray:
        return np.zeros((*leading, *self.shape), self.dtype)

    def flatten_n(self, xs: object) -> np.ndarray:
        batch = self.batch(xs)
        return batch.reshape(len(batch), self.flat_dim).copy()

    def unflatten_n(self, xs: ArrayLike | Sequence[ArrayLike]) -> Any:
        rows = to_array(xs)
        values = self._from_rows(rows) if rows.shape[1:] == (self.flat_dim,) else self.batch(rows)
        with np.errstate(invalid="ignore", over="ignore"):
            typed = values.astype(self.dtype, copy=False)
        return typed if np.array_equal(typed, values) else values

    def to_tf_placeholder(self, name: str, batch_dims: int) -> Any:
        """A TensorFlow 1 placeholder, for code written against akro."""
        return akro.Box.to_tf_placeholder(self, name, batch_dims)

    def _from_rows(self, rows: np.ndarray) -> np.ndarray:
        """Turn flattened values into a batch."""
        return rows.reshape(len(rows), *self.shape)
