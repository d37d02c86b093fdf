"""The NumPy back end, which acts but does not learn."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from garage_lite.core import Backend, ConfigError, Tensor
from garage_lite.core.backend import Axis, Pair
from garage_lite.core.protocols import NativeModule


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.logaddexp(x, 0.0)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 * np.tanh(0.5 * x) + 0.5


def _log_softmax(x: np.ndarray) -> np.ndarray:
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def _windows(x: np.ndarray, window: Sequence[int], strides: Pair) -> np.ndarray:
    """A view of shape (n, rows, columns, channels, window height, window width)."""
    views = sliding_window_view(x, tuple(window), axis=(1, 2))
    return views[:, :: strides[0], :: strides[1]]


class NumpyBackend(Backend):
    """`Backend` on NumPy, without gradients or optimizers."""

    name = "np"

    activations: ClassVar = {
        "elu": lambda x: np.maximum(x, 0.0) + np.expm1(np.minimum(x, 0.0)),
        "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
        "relu": lambda x: np.maximum(x, 0.0),
        "sigmoid": _sigmoid,
        "silu": lambda x: x * _sigmoid(x),
        "softplus": _softplus,
        "tanh": np.tanh,
    }

    def __init__(self, device: str) -> None:
        if device != "cpu":
            raise ConfigError(f"The np back end runs on device 'cpu', not {device!r}.")
        super().__init__(device)
        self.abs, self.exp, self.log, self.sqrt = np.abs, np.exp, np.log, np.sqrt
        self.square, self.tanh, self.softplus = np.square, np.tanh, _softplus
        self.sin, self.cos, self.atan2 = np.sin, np.cos, np.arctan2
        self.floor, self.is_finite = np.floor, np.isfinite
        self.to_int = lambda x: x.astype(np.int64, copy=False)
        self.cast_like = lambda x, other: x.astype(other.dtype, copy=False)
        self.minimum, self.maximum, self.where = np.minimum, np.maximum, np.where
        self.zeros_like, self.stop_gradient = np.zeros_like, np.asarray
        self.transpose, self.broadcast_to = np.transpose, np.broadcast_to
        self.log_softmax, self.sort = _log_softmax, np.sort
        self.softmax = lambda x: np.exp(_log_softmax(x))
        # On one observation, these are several times faster than `np.clip`, `np.argmax` and so on.
        self.to_float = lambda x: x.astype(np.float32, copy=False)
        self.clip = lambda x, low, high: np.minimum(np.maximum(x, low), high)
        self.argmax = lambda x: x.argmax(-1)
        self.reshape = lambda x, shape: x.reshape(shape)

    def tensor(self, value: object) -> Tensor:
        array = np.asarray(value)
        return array.astype(np.float32) if array.dtype.char == "d" else array

    def numpy(self, tensor: Tensor) -> np.ndarray:
        return np.asarray(tensor)

    def is_float(self, x: Tensor) -> bool:
        return bool(x.dtype.kind == "f")

    def sum(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return x.sum(axis, keepdims=keepdims)

    def mean(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return x.mean(axis, keepdims=keepdims)

    def max(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return x.max(axis, keepdims=keepdims)

    def concat(self, tensors: Sequence[Tensor], axis: int = -1) -> Tensor:
        return np.concatenate(tensors, axis)

    def stack(self, tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
        return np.stack(tensors, axis)

    def unstack(self, x: Tensor, axis: int = 0) -> Sequence[Tensor]:
        return list(np.moveaxis(x, axis, 0))

    def take(self, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return x.take(indices, axis)

    def pick(self, x: Tensor, indices: Tensor) -> Tensor:
        return np.take_along_axis(x, indices[..., None].astype(np.int64), -1)[..., 0]

    def one_hot(self, indices: Tensor, n: int) -> Tensor:
        return (indices[..., None] == np.arange(n)).astype(np.float32)

    def linear(self, x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        return (x.dot(kernel) if kernel.ndim == 2 else x @ kernel) + bias

    def conv2d(
        self, x: Tensor, kernel: Tensor, bias: Tensor, strides: Pair, padding: tuple[Pair, Pair]
    ) -> Tensor:
        windows = _windows(np.pad(x, [(0, 0), *padding, (0, 0)]), kernel.shape[1:3], strides)
        return np.tensordot(windows, kernel, axes=([4, 5, 3], [1, 2, 3])) + bias

    def max_pool(self, x: Tensor, window: Pair, strides: Pair) -> Tensor:
        return _windows(x, window, strides).max(axis=(4, 5))

    def variables(self, module: NativeModule, *, trainable_only: bool = False) -> dict[str, Tensor]:
        return dict(module._walk_variables(trainable_only))

    def assign(self, variable: Tensor, value: object) -> None:
        variable[...] = value


BACKEND_CLASS = NumpyBackend
