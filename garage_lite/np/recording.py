"""Records what a policy does to act on a small batch, and repeats it as a flat list of NumPy calls.

On a few observations, the Python between the layers costs several times as much as the layers. The
policy's own code runs once on `_Traced` arrays, so no forward pass is written a second time. A
replay writes each result into the array that held it the first time, and is exact to the bit.
"""

import functools
import operator
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from garage_lite.components import Component, Policy
from garage_lite.core import Tensor, tree
from garage_lite.core.tree import Tree
from garage_lite.np.backend import NumpyBackend

#: Larger batches gain little, and their arrays would stay in memory.
_MOST_ROWS = 256
#: A recording costs about as much as it saves in this many calls.
_CALLS_BEFORE_RECORDING = 64


class Recordings:
    """The recordings of one NumPy policy. They read its weights in place, so they stay current."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._start_anew()

    def find(self, observations: Tree, deterministic: bool) -> "Recording | None":
        """The recording for observations of this layout, or None if there is none (yet)."""
        if type(observations) is not np.ndarray:
            return None
        # A recording works in arrays of its own, so threads cannot share it.
        thread = threading.get_ident()
        key = observations.shape, observations.strides, observations.dtype, deterministic, thread
        # Drop the recordings if a weight or a layer was replaced. `map` keeps this loop in C.
        if not all(
            map(operator.is_, map(dict.get, self._attribute_dicts, self._names), self._values)
        ):
            self._start_anew()
        if (recording := self._recordings.get(key)) is None and len(observations) <= _MOST_ROWS:
            self._n_calls[key] = n_calls = self._n_calls.get(key, 0) + 1
            if n_calls == _CALLS_BEFORE_RECORDING and _can_record(self._policy, observations):
                self._recordings[key] = Recording(self._policy, observations, deterministic)
        return recording

    def _start_anew(self) -> None:
        """Drop all recordings, and note the attributes whose assignment would outdate new ones."""
        self._recordings: dict[Hashable, Recording] = {}
        self._n_calls: dict[Hashable, int] = {}
        places = [
            (vars(component), name)
            for component in _components(self._policy)
            for name in ("_replaced", *_children(component), *_own_variables(component))
        ]
        self._attribute_dicts, self._names = zip(*places, strict=True)
        self._values = [attributes.get(name) for attributes, name in places]


class Recording:
    """Gives the actions of `Policy.act`, for observations like those that it was made with."""

    def __init__(self, policy: Policy, observations: np.ndarray, deterministic: bool) -> None:
        self._calls: list[tuple[Callable[..., object], tuple[object, ...]]] = []
        self._observations = observations.copy()
        self._rng = np.random.default_rng(0)
        stand_in, variables = policy.to_backend("np"), policy.named_variables()
        for path in stand_in.named_variables():
            *owners, name = path.split(".")
            vars(functools.reduce(getattr, owners, stand_in))[name] = _Traced(variables[path], self)
        for component in _components(stand_in):
            component.backend = _TracingBackend("cpu")
        inputs = _Traced(self._observations, self), _TracedGenerator(self)
        actions, _ = stand_in.act(*inputs, deterministic=deterministic)
        self._actions = _untraced(actions)

    def __call__(self, observations: np.ndarray, rng: np.random.Generator) -> Tree:
        self._observations[...], self._rng = observations, rng
        for function, arguments in self._calls:
            function(*arguments)
        return tree.copy(self._actions)

    def add(self, function: Callable[..., ArrayLike], *args: object, **kwargs: object) -> "_Traced":
        """Record any function that gives an array."""
        given = tree.leaves(args)
        args, kwargs = _untraced((args, kwargs))
        result = np.asarray(function(*args, **kwargs))
        # A view of an input needs no call, since it changes with that input.
        if not any(isinstance(x, _Traced) and np.may_share_memory(result, x.array) for x in given):
            call = functools.partial(function, *args, **kwargs)
            self._calls.append((lambda: np.copyto(result, call()), ()))
        return _Traced(result, self)

    def add_filling(self, function: Callable[..., object], *args: object) -> "_Traced":
        """Record a function that can write its result into an array, given as its last argument."""
        args = _untraced(args)
        result = np.asarray(function(*args))
        if isinstance(function, np.ufunc):
            args = tuple(_without_broadcasting(x, args, result) for x in args)
        if function in (np.maximum, np.minimum):  # These take that array only as `out=`.
            self._calls.append((functools.partial(function, out=result), args))
        else:
            self._calls.append((function, (*args, result)))
        return _Traced(result, self)

    def add_draw(self, method: str, *args: object, **kwargs: object) -> "_Traced":
        """Record a draw, which a replay takes from the generator that it is given."""
        draw = operator.methodcaller(method, *args, **kwargs)
        result = draw(self._rng)

        def draw_again() -> None:
            result[...] = draw(self._rng)

        self._calls.append((draw_again, ()))
        return _Traced(result, self)

    def add_cast(self, array: np.ndarray, dtype: DTypeLike) -> "_Traced":
        result = array.astype(dtype)
        self._calls.append((operator.setitem, (result, ..., array)))
        return _Traced(result, self)


def _recorded_method(name: str) -> Callable[..., "_Traced"]:
    function = getattr(np.ndarray, name)
    return lambda self, *args, **kwargs: self.recording.add(function, self, *args, **kwargs)


class _Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array, and records each operation on it. Unsupported operations raise."""

    def __init__(self, array: np.ndarray, recording: Recording) -> None:
        self.array, self.recording = array, recording
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype

    def __len__(self) -> int:
        return len(self.array)

    def __bool__(self) -> bool:
        raise TypeError("A recorded forward pass cannot branch on an array's value.")

    def __array__(self, *args: object, **kwargs: object) -> np.ndarray:
        raise TypeError("A recorded forward pass must convert arrays with its back end.")

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: object, **kwargs: object
    ) -> object:
        if "out" in kwargs:
            return NotImplemented
        if method == "__call__" and not kwargs and ufunc.signature is None:
            return self.recording.add_filling(ufunc, *args)
        return self.recording.add(getattr(ufunc, method), *args, **kwargs)

    def __array_function__(
        self,
        function: Callable[..., ArrayLike],
        types: object,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> "_Traced":
        return self.recording.add(function, *args, **kwargs)

    def dot(self, kernel: "_Traced") -> "_Traced":
        return self.recording.add_filling(np.ndarray.dot, self, kernel)

    def argmax(self, axis: int) -> "_Traced":
        return self.recording.add_filling(np.ndarray.argmax, self, axis)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "_Traced":
        return self if self.dtype == dtype else self.recording.add_cast(self.array, dtype)

    __getitem__, reshape = map(_recorded_method, ("__getitem__", "reshape"))
    max, mean, sum, take = map(_recorded_method, ("max", "mean", "sum", "take"))


class _TracedGenerator(np.random.Generator):
    """Stands in for a generator, and records each draw from it."""

    def __init__(self, recording: Recording) -> None:
        super().__init__(np.random.PCG64(0))
        self._recording = recording

    def __getattribute__(self, name: str) -> object:
        if name.startswith("_"):
            return super().__getattribute__(name)
        return functools.partial(self._recording.add_draw, name)


class _TracingBackend(NumpyBackend):
    """The NumPy back end, changed to let `_Traced` arrays through its conversions."""

    def tensor(self, value: Tensor) -> Tensor:
        if not isinstance(value, _Traced):
            return super().tensor(value)
        return value.astype(np.float32) if value.dtype == np.float64 else value

    def numpy(self, tensor: Tensor) -> Tensor:
        return tensor


def _can_record(policy: Policy, observations: np.ndarray) -> bool:
    is_plain = not (policy._forward_obstacle() or policy.memory_size or policy._is_convolutional())
    has_usual_shapes = policy._variable_shapes() >= policy._built_in_shapes
    return is_plain and has_usual_shapes and observations.flags.c_contiguous


def _untraced(values: Tree) -> Tree:
    return tree.map_leaves(lambda x: x.array if isinstance(x, _Traced) else x, values)


def _without_broadcasting(
    operand: object, operands: tuple[Tensor, ...], result: np.ndarray
) -> object:
    """The operand as an array with the result's dtype or rank, which NumPy handles fastest."""
    if type(operand) is float:
        return np.asarray(operand, np.result_type(*operands))
    if isinstance(operand, np.ndarray) and operand.size == result.size:
        return operand[(None,) * (result.ndim - operand.ndim) + (...,)]
    return operand


def _children(component: Component) -> dict[str, Component]:
    return {name: part for name, part in vars(component).items() if isinstance(part, Component)}


def _components(component: Component) -> Iterator[Component]:
    yield component
    for child in _children(component).values():
        yield from _components(child)


def _own_variables(component: Component) -> list[str]:
    return [name for name in component.named_variables() if "." not in name]
