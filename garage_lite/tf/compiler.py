"""Turns functions into TensorFlow graphs, with XLA where that is faster.

Which graph runs depends on the inputs alone. TensorFlow's own `reduce_retracing` goes by the shapes
that it has seen before, and its graphs round differently, so a resumed run would differ.
"""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, record

from garage_lite.core import tree

_MAX_SIGNATURES = 64


class _Distinct:
    """TensorFlow counts traces by code object, and would warn about closures that share one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


def to_graph(function: Callable[..., Any], **options: Any) -> Any:
    return tf.function(_Distinct(function), autograph=False, **options)


class _Trace:
    """Runs a concrete function on flat tensors. Its own call costs more than a small update."""

    def __init__(self, concrete: Any) -> None:
        self._concrete, self._captured = concrete, concrete.captured_inputs
        outputs = tf.nest.flatten(concrete.structured_outputs)
        self._is_plain = all(x is None or isinstance(x, tf.Tensor) for x in outputs)
        self._n_outputs, numbers = len(concrete.outputs), itertools.count()
        self._positions = tf.nest.pack_sequence_as(
            concrete.structured_outputs, [None if x is None else next(numbers) for x in outputs]
        )

    def __call__(self, tensors: list[Any]) -> Any:
        if record.could_possibly_record() or not (self._is_plain and self._n_outputs):
            return self._concrete._call_flat(tensors, self._captured)
        inputs = tensors + self._captured
        outputs = context.context().call_function(self._concrete.name, inputs, self._n_outputs)
        return tree.map_leaves(outputs.__getitem__, self._positions)


class GraphFunction:
    """Decides about XLA at the first call, when the graph is known.

    Args:
        any_rows: One graph serves every size of the inputs' first axes.
    """

    def __init__(
        self, function: Callable[..., Any], optimize: bool | None, *, on_cpu: bool, any_rows: bool
    ) -> None:
        self._graph = to_graph(function)
        self._optimize, self._on_cpu, self._any_rows = optimize, on_cpu, any_rows
        self._chosen = self._graph if optimize is False else None
        self._traces: dict[Any, _Trace] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._chosen is None:
            return self._first_call(*args, **kwargs)
        leaves = tf.nest.flatten(args)
        tensors = [x for x in leaves if x is not None]
        is_plain = not kwargs and all(isinstance(x, tf.Tensor) for x in tensors)
        if not (is_plain and tf.executing_eagerly()):
            return self._chosen(*args, **kwargs)
        signature = tuple(
            [x if x is None else (self._shape(x), x._datatype_enum()) for x in leaves]
        )
        if signature not in self._traces:
            if len(self._traces) > _MAX_SIGNATURES:
                self._traces.clear()
            specs = tree.map_leaves(lambda x: tf.TensorSpec(self._shape(x), x.dtype), args)
            self._traces[signature] = _Trace(self._chosen.get_concrete_function(*specs))
        return self._traces[signature](tensors)

    def _shape(self, x: Any) -> tuple[int | None, ...]:
        shape = x._shape_tuple()
        return (None, *shape[1:]) if self._any_rows and shape else shape

    def _first_call(self, *args: Any, **kwargs: Any) -> Any:
        traced = self._graph.get_concrete_function(*args, **kwargs)
        if self._optimize is None and self._on_cpu and _has_convolutions(traced):
            self._chosen = self._graph
            return self._graph(*args, **kwargs)
        graph = self._graph
        with_xla = to_graph(graph, jit_compile=True)
        try:
            result = with_xla(*args, **kwargs)
            self._chosen = with_xla
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
            # XLA refuses before it runs anything. A real fault is raised again here.
            result = graph(*args, **kwargs)
            self._chosen = graph
            reason = error.message.strip().splitlines()[0]
            warnings.warn(f"XLA cannot compile this, so it runs slower: {reason}", stacklevel=4)
        return result


def _has_convolutions(traced: Any) -> bool:
    graph = traced.graph.as_graph_def()
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    return any("Conv" in node.op for node in nodes)
