"""Writes down what NumPy code does to a batch, as an ONNX graph.

A policy's NumPy twin is run on `Symbol`s, so there is no second copy of any forward pass.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from garage_lite.core import ConfigError, Tensor
from garage_lite.core.backend import Pair
from garage_lite.core.errors import import_extra
from garage_lite.np.backend import NumpyBackend

_OPSET, _IR_VERSION = 18, 8
_OPERATORS = {
    np.absolute: "Abs",
    np.add: "Add",
    np.bitwise_or: "Or",
    np.divide: "Div",
    np.equal: "Equal",
    np.exp: "Exp",
    np.greater: "Greater",
    np.less: "Less",
    np.log: "Log",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.multiply: "Mul",
    np.negative: "Neg",
    np.rint: "Round",
    np.sqrt: "Sqrt",
    np.subtract: "Sub",
    np.tanh: "Tanh",
}
_TO_NCHW, _TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)

_Axes: TypeAlias = int | tuple[int, ...]


class Graph:
    """Collects the inputs, nodes and constants of an ONNX model."""

    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self._inputs: list[Symbol] = []
        self._nodes: list[object] = []
        self._constants: list[object] = []

    def input(self, name: str, example: np.ndarray) -> "Symbol":
        self._inputs.append(Symbol(self, name, example))
        return self._inputs[-1]

    def node(
        self, operator: str, inputs: Sequence[object], example: np.ndarray, **attributes: object
    ) -> "Symbol":
        """Add an operation. `example` is its result for a batch of one."""
        names = [x.name if isinstance(x, Symbol) else self._constant(x) for x in inputs]
        name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return Symbol(self, name, example)

    def serialize(self, outputs: Mapping[str, "Symbol"]) -> bytes:
        helper = self.onnx.helper

        def describe(name: str, x: Symbol) -> object:
            kind = helper.np_dtype_to_tensor_dtype(x.dtype)
            return helper.make_tensor_value_info(name, kind, ["batch", *x.shape[1:]])

        graph = helper.make_graph(
            self._nodes + [helper.make_node("Identity", [x.name], [n]) for n, x in outputs.items()],
            "policy",
            [describe(x.name, x) for x in self._inputs],
            [describe(name, x) for name, x in outputs.items()],
            self._constants,
        )
        versions = {"opset_imports": [helper.make_opsetid("", _OPSET)], "ir_version": _IR_VERSION}
        model = helper.make_model(graph, producer_name="garage_lite", **versions)
        self.onnx.checker.check_model(model, full_check=True)
        return bytes(model.SerializeToString())

    def _constant(self, value: object) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(self.onnx.numpy_helper.from_array(np.asarray(value), name))
        return name


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """A value in the graph. Its first axis is the batch, whose size shows as -1."""

    def __init__(self, graph: Graph, name: str, example: np.ndarray) -> None:
        self.graph, self.name, self.example = graph, name, example
        self.shape, self.dtype = (-1, *example.shape[1:]), example.dtype

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: object) -> Any:
        if ufunc is np.square:
            return self * self
        if ufunc is np.expm1:
            return np.exp(self) - 1.0
        if ufunc is np.logaddexp and inputs[1] == 0:
            return self._node("Softplus", [], self.example)
        if ufunc not in _OPERATORS or method != "__call__":
            raise ConfigError(f"The policy uses {ufunc.__name__}, which cannot be exported.")
        return self.graph.node(_OPERATORS[ufunc], _promoted(inputs), ufunc(*_examples(inputs)))

    def __array_function__(
        self, function: Callable[..., object], types: object, args: Sequence[Any], kwargs: object
    ) -> "Symbol":
        if function is np.transpose:
            return self._node("Transpose", [], self.example.transpose(args[1]), perm=args[1])
        if function is np.zeros_like:
            return self * 0
        if function is np.where:
            example = np.where(*_examples(args))
            return self.graph.node("Where", [args[0], *_promoted(args[1:])], example)
        if function not in (np.concatenate, np.stack):
            raise ConfigError(f"The policy uses {function.__name__}, which cannot be exported.")
        parts, axis = args
        if function is np.stack:
            parts = [part.reshape(np.expand_dims(part.example, axis).shape) for part in parts]
        example = np.concatenate(_examples(parts), axis)
        return self.graph.node("Concat", _promoted(parts), example, axis=axis)

    def __getitem__(self, key: Any) -> "Symbol":
        keys = [part for part in (key if isinstance(key, tuple) else [key]) if part is not None]
        if Ellipsis in keys:
            at = keys.index(Ellipsis)
            keys[at : at + 1] = [slice(None)] * (len(self.shape) - len(keys) + 1)
        x = self
        for axis, part in enumerate(keys):
            if part != slice(None):
                x = x.take(np.atleast_1d(np.arange(self.shape[axis])[part]), axis)
        return x.reshape(self.example[key].shape)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Symbol":
        if self.dtype == dtype:
            return self
        kind = self.graph.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self._node("Cast", [], self.example.astype(dtype), to=kind)

    def reshape(self, shape: Sequence[int]) -> "Symbol":
        example = self.example.reshape(shape)
        return self._node("Reshape", [np.array([-1, *example.shape[1:]], np.int64)], example)

    def take(self, indices: np.ndarray, axis: int) -> "Symbol":
        return self._node(
            "Gather", [np.int64(indices)], self.example.take(indices, axis), axis=axis
        )

    def dot(self, kernel: np.ndarray) -> "Symbol":
        return self @ kernel

    def argmax(self, axis: int) -> "Symbol":
        return self._node("ArgMax", [], self.example.argmax(axis), axis=axis, keepdims=0)

    def sum(self, axis: _Axes, keepdims: bool = False) -> "Symbol":
        return self._reduce("ReduceSum", np.sum, axis, keepdims)

    def mean(self, axis: _Axes, keepdims: bool = False) -> "Symbol":
        return self._reduce("ReduceMean", np.mean, axis, keepdims)

    def max(self, axis: _Axes, keepdims: bool = False) -> "Symbol":
        return self._reduce("ReduceMax", np.max, axis, keepdims)

    def _reduce(
        self, name: str, function: Callable[..., np.ndarray], axis: _Axes, keep: bool
    ) -> "Symbol":
        example = function(self.example, axis, keepdims=keep)
        return self._node(name, [np.array(axis, np.int64, ndmin=1)], example, keepdims=int(keep))

    def _node(
        self, operator: str, others: Sequence[object], example: np.ndarray, **attributes: object
    ) -> "Symbol":
        return self.graph.node(operator, [self, *others], example, **attributes)


class SymbolicBackend(NumpyBackend):
    """The NumPy back end, with ONNX nodes for the few functions that symbols cannot go through."""

    def tensor(self, value: object) -> Tensor:
        if not isinstance(value, Symbol):
            return super().tensor(value)
        return value.astype(np.float32) if value.dtype == np.float64 else value

    def conv2d(
        self, x: Tensor, kernel: Tensor, bias: Tensor, strides: Pair, padding: tuple[Pair, Pair]
    ) -> Tensor:
        example = super().conv2d(x.example, kernel, bias, strides, padding).transpose(_TO_NCHW)
        (top, bottom), (left, right) = padding
        inputs = [np.transpose(x, _TO_NCHW), kernel.transpose(_TO_NCHW), bias]
        options = {"strides": strides, "pads": [top, left, bottom, right]}
        return np.transpose(x.graph.node("Conv", inputs, example, **options), _TO_NHWC)

    def max_pool(self, x: Tensor, window: Pair, strides: Pair) -> Tensor:
        example = super().max_pool(x.example, window, strides).transpose(_TO_NCHW)
        inputs, options = [np.transpose(x, _TO_NCHW)], {"kernel_shape": window, "strides": strides}
        return np.transpose(x.graph.node("MaxPool", inputs, example, **options), _TO_NHWC)


def _examples(values: Sequence[object]) -> list[Any]:
    return [x.example if isinstance(x, Symbol) else x for x in values]


def _promoted(values: Sequence[object]) -> list[Symbol | np.ndarray]:
    """The values in one dtype. NumPy promotes dtypes by itself, but ONNX needs explicit casts."""
    dtype = np.result_type(*_examples(values))
    return [x.astype(dtype) if isinstance(x, Symbol) else np.asarray(x, dtype) for x in values]
