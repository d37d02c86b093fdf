"""Turns functions into TensorFlow graphs, with XLA where that is faster.

Which graph runs depends on the inputs alone. TensorFlow's own `reduce_retracing` goes by the shapes
that it has seen before, and its graphs round differently, so a resumed run would differ.
"""

import itertools
import warnings
import weakref
from collections.abc import Callable, Hashable

import tensorflow as tf

from garage_lite.core import Tensor, tree
from garage_lite.core.tree import Tree
from garage_lite.tf import internals

#: A function's cache of traces is emptied when it has more input layouts than this.
_MAX_SIGNATURES = 64
_own_graphs: weakref.WeakSet[tf.Graph] = weakref.WeakSet()


class _DistinctCallable:
    """Wraps a function, so that TensorFlow counts its traces apart from those of other closures.

    TensorFlow counts by code object, and would warn of retracing if closures shared one.
    """

    def __init__(self, function: Callable[..., Tree]) -> None:
        self._function = function

    def __call__(self, *args: Tree, **kwargs: Tree) -> Tree:
        _own_graphs.add(tf.compat.v1.get_default_graph())
        return self._function(*args, **kwargs)


def to_graph(
    function: Callable[..., Tree], **options: object
) -> tf.types.experimental.PolymorphicFunction:
    """`tf.function` without AutoGraph. `is_own_graph` recognises the graphs that it traces."""
    return tf.function(_DistinctCallable(function), autograph=False, **options)


def is_own_graph(graph: tf.Graph) -> bool:
    """Whether the graph is one of `to_graph`, and not of a user's own `tf.function`."""
    return graph in _own_graphs


def operation_types(graph: tf.Graph) -> set[str]:
    """The types of a graph's operations, including those in its loops and inner functions."""
    definition = graph.as_graph_def()
    inner = (node for function in definition.library.function for node in function.node_def)
    return {node.op for node in itertools.chain(definition.node, inner)}


class _Trace:
    """Runs a concrete function directly, as its own `__call__` costs more than a small update."""

    def __init__(self, concrete: tf.types.experimental.ConcreteFunction, device: str) -> None:
        self._concrete, self._device = concrete, device
        self._name, self._captured = concrete.name.decode(), concrete.captured_inputs
        outputs = tf.nest.flatten(concrete.structured_outputs)
        self._n_outputs, numbers = len(concrete.outputs), itertools.count()
        are_plain = all(x is None or isinstance(x, tf.Tensor) for x in outputs)
        self._is_direct = are_plain and self._n_outputs > 0
        self._positions = tf.nest.pack_sequence_as(
            concrete.structured_outputs, [None if x is None else next(numbers) for x in outputs]
        )

    def __call__(self, args: tuple[Tree, ...], tensors: list[Tensor]) -> Tree:
        if self._is_direct:
            inputs = tensors + self._captured
            if outputs := internals.call_directly(
                self._name, inputs, self._n_outputs, self._device
            ):
                return tree.map_leaves(outputs.__getitem__, self._positions)
        with tf.device(self._device):
            return self._concrete(*args)


class GraphFunction:
    """Runs a function as a graph. It decides whether to use XLA once the first call has traced it.

    Args:
        device: The device's full name. XLA runs where it is called, whatever the graph says.
        any_rows: Use one graph for every size of the inputs' first axes.
    """

    def __init__(
        self, function: Callable[..., Tree], optimize: bool | None, *, device: str, any_rows: bool
    ) -> None:
        self._graph = to_graph(function)
        self._optimize, self._device, self._any_rows = optimize, device, any_rows
        self._chosen = self._graph if optimize is False else None
        self._traces: dict[Hashable, _Trace] = {}

    def __call__(self, *args: Tree, **kwargs: Tree) -> Tree:
        tensors: list[Tensor] = []
        structure: list[Hashable] = []
        is_plain = _flatten(args, tensors, structure) and not kwargs
        if self._chosen is None or not (is_plain and tf.executing_eagerly()):
            with tf.device(self._device):
                return (self._chosen or self._first_call)(*args, **kwargs)
        kinds = internals.shapes_and_types(tensors)
        if self._any_rows:
            kinds = [(self._traced_shape(shape), dtype) for shape, dtype in kinds]
        if (trace := self._traces.get(signature := (*structure, *kinds))) is None:
            if len(self._traces) > _MAX_SIGNATURES:
                self._traces.clear()
            concrete = self._chosen.get_concrete_function(*tree.map_leaves(self._spec, args))
            trace = self._traces[signature] = _Trace(concrete, self._device)
        return trace(args, tensors)

    def _spec(self, x: Tensor) -> tf.TensorSpec:
        return tf.TensorSpec(self._traced_shape(tuple(x.shape)), x.dtype)

    def _traced_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (None, *shape[1:]) if self._any_rows and shape else shape

    def _first_call(self, *args: Tree, **kwargs: Tree) -> Tree:
        graph = self._graph
        traced = graph.get_concrete_function(*args, **kwargs)
        may_be_slower = self._optimize is None and "CPU" in self._device
        if may_be_slower and any("Conv" in kind for kind in operation_types(traced.graph)):
            self._chosen = graph
            return graph(*args, **kwargs)
        with_xla = to_graph(graph, jit_compile=True)
        try:
            result = with_xla(*args, **kwargs)
            self._chosen = with_xla
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
            # XLA fails before it runs anything. If the function itself is at fault, this raises.
            result = graph(*args, **kwargs)
            self._chosen = graph
            reason = error.message.strip().splitlines()[0]
            warnings.warn(f"XLA cannot compile this, so it runs slower: {reason}", stacklevel=4)
        return result


def _flatten(branch: Tree, tensors: list[Tensor], structure: list[Hashable]) -> bool:
    """Append a tree's tensors, in TensorFlow's order, and its structure to the two lists.

    Returns False if the tree has a leaf that is neither a tensor nor None.
    """
    if isinstance(branch, dict):
        structure.append(keys := tuple(sorted(branch)))
        branch = [branch[key] for key in keys]
    elif isinstance(branch, (tuple, list)):
        structure.append((type(branch), len(branch)))
    else:
        return False
    for value in branch:
        if value is None:
            structure.append(None)
        elif isinstance(value, tf.Tensor):
            structure.append(True)
            tensors.append(value)
        elif not _flatten(value, tensors, structure):
            return False
    return True
