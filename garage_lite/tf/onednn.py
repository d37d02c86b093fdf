"""Gives a graph oneDNN's convolutions, on the x86 CPUs where TensorFlow does not by itself.

TF_ENABLE_ONEDNN_OPTS would do it too, but only if it is set before TensorFlow is imported. The
order of a script's imports would then decide how a run rounds, and so whether it resumes exactly.
"""

import contextlib
import functools
import os
import platform
from collections.abc import Sequence

import tensorflow as tf

from garage_lite.core import Tensor
from garage_lite.tf import internals
from garage_lite.tf.compiler import is_own_graph, to_graph
from garage_lite.tf.precision import is_bfloat16

#: The oneDNN operation that replaces each of TensorFlow's own.
_ONEDNN_OPERATIONS = {
    "Conv2D": "_MklNativeConv2D",
    "Conv2DBackpropFilter": "_MklNativeConv2DBackpropFilter",
    "Conv2DBackpropInput": "_MklNativeConv2DBackpropInput",
    "Transpose": "_MklTranspose",
}


def faster_convolutions() -> internals.Scope:
    """A scope that traces convolutions as oneDNN's. The graph must run on a CPU, without XLA."""
    return internals.replacing_operations(_replace) or contextlib.nullcontext()


def _replace(kind: str, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
    if not (kind.startswith("Conv2D") and tf.is_symbolic_tensor(outputs[0])):
        return outputs
    operation = outputs[0].op
    # A user's own `tf.function` may be meant for XLA or for a SavedModel.
    if not (is_own_graph(operation.graph) and _can_replace(operation) and _should_use_onednn()):
        return outputs
    # With channels-first images, TensorFlow's own transpose would take a tenth of an update.
    operands = [
        _onednn_version(x.op, x.op.inputs) if x.op.type == "Transpose" else x
        for x in operation.inputs
    ]
    return [_onednn_version(operation, operands)]


def _can_replace(operation: tf.Operation) -> bool:
    return (
        operation.type in _ONEDNN_OPERATIONS
        and operation.outputs[0].dtype == tf.float32
        and not is_bfloat16()
        and operation.get_attr("padding") != b"EXPLICIT"
        and set(operation.get_attr("dilations")) == {1}
    )


def _onednn_version(operation: tf.Operation, operands: Sequence[Tensor]) -> Tensor:
    labels = {"_kernel": "MklNameChangeOp", "_gradient_op_type": operation.type}
    settings = {name: tf.compat.v1.AttrValue(s=text.encode()) for name, text in labels.items()}
    settings.update(operation.node_def.attr)
    kind = _ONEDNN_OPERATIONS[operation.type]
    (result,) = operation.graph.create_op(kind, operands, name=kind[1:], attrs=settings).outputs
    result.set_shape(operation.outputs[0].shape)
    return result


@functools.cache
def _should_use_onednn() -> bool:
    """Whether this build has the kernels, and neither the user nor TensorFlow has chosen."""
    is_chosen = "TF_ENABLE_ONEDNN_OPTS" in os.environ or internals.is_onednn_on()
    if is_chosen or platform.machine() not in ("x86_64", "AMD64"):
        return False

    def trial(x: Tensor) -> list[Tensor]:
        options = {"strides": [1] * 4, "padding": "VALID"}
        results = [
            tf.raw_ops.Conv2D(input=x, filter=x, **options),
            tf.raw_ops.Conv2DBackpropFilter(
                input=x, filter_sizes=x.shape, out_backprop=x, **options
            ),
            tf.raw_ops.Conv2DBackpropInput(
                input_sizes=x.shape, filter=x, out_backprop=x, **options
            ),
            tf.transpose(x),
        ]
        return [_onednn_version(result.op, result.op.inputs) for result in results]

    try:
        with tf.init_scope(), tf.device("CPU:0"):
            to_graph(trial)(tf.ones((1, 1, 1, 1)))
    except (tf.errors.OpError, ValueError):
        return False
    return True
