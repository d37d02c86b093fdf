"""Runs a graph's dense layers and convolutions in bfloat16, between float32 tensors.

Each such operation is replaced as it is added to the graph. That reaches users' own layers and the
backward pass too, and leaves every other tensor as it is.
"""

import contextlib
import contextvars
import functools
from collections.abc import Iterator, Sequence

import tensorflow as tf

from garage_lite.core import ConfigError, Tensor
from garage_lite.tf import internals

#: A layer with fewer inputs or outputs stays float32, as on torch. Such layers take observations
#: and give values, where digits matter most.
_NARROWEST_LAYER = 32
#: The matrix products, each with the name of the attribute that transposes its first operand.
_PRODUCTS = {"MatMul": "transpose_a", "BatchMatMulV2": "adj_x", "BatchMatMulV3": "adj_x"}
_OTHER_LAYERS = {
    *("Einsum", "Conv", "Conv2D", "Conv2DBackpropFilter", "Conv2DBackpropInput"),
    *("Conv3D", "Conv3DBackpropFilterV2", "Conv3DBackpropInputV2", "DepthwiseConv2dNative"),
    *("DepthwiseConv2dNativeBackpropFilter", "DepthwiseConv2dNativeBackpropInput"),
}

_is_on = contextvars.ContextVar("bfloat16", default=False)
is_bfloat16 = _is_on.get


@functools.cache
def has_bfloat16(device: str) -> bool:
    """Whether the device has bfloat16 instructions. Emulated convolutions are many times slower."""
    if tf.DeviceSpec.from_string(device).device_type == "CPU":
        return internals.cpu_has_bfloat16()
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return all(each.get("compute_capability", (8, 0)) >= (8, 0) for each in details)


@contextlib.contextmanager
def in_bfloat16(is_on: bool) -> Iterator[None]:
    """A scope that switches bfloat16 on or off for the graphs that are traced in it."""
    with contextlib.ExitStack() as stack:
        stack.callback(_is_on.reset, _is_on.set(is_on))
        if is_on:
            if (scope := internals.replacing_operations(_replace)) is None:
                raise ConfigError(
                    f"precision='bfloat16' does not work with TensorFlow {tf.__version__}. Use "
                    "the version in constraints.txt, or precision='float32'."
                )
            stack.enter_context(scope)
        yield


def _replace(kind: str, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
    if not (is_bfloat16() and (kind in _PRODUCTS or kind in _OTHER_LAYERS)):
        return outputs
    if not tf.is_symbolic_tensor(outputs[0]):
        raise ConfigError(
            "On TensorFlow, only compiled functions can compute in bfloat16. Hand this code to "
            "backend.compile."
        )
    original = outputs[0].op
    if outputs[0].dtype != tf.float32 or not _is_wide_layer(original):
        return outputs
    settings = dict(original.node_def.attr)
    for name, value in settings.items():
        if value.WhichOneof("value") == "type" and value.type == tf.float32.as_datatype_enum:
            settings[name] = _type_attribute(tf.bfloat16)
    narrowed = [_cast(x, tf.bfloat16) if x.dtype == tf.float32 else x for x in original.inputs]
    (result,) = original.graph.create_op(original.type, narrowed, attrs=settings).outputs
    return [_cast(result, tf.float32)]


def _is_wide_layer(operation: tf.Operation) -> bool:
    if operation.type not in _PRODUCTS:
        return operation.type in _OTHER_LAYERS
    # The product for the weights' gradient has their shape as its result.
    is_for_weights = operation.get_attr(_PRODUCTS[operation.type])
    shape = (operation.outputs[0] if is_for_weights else operation.inputs[1]).shape
    return not shape.rank or all(size is None or size >= _NARROWEST_LAYER for size in shape[-2:])


def _cast(x: Tensor, dtype: tf.DType) -> Tensor:
    """A cast that tapes do not see. They record the float32 operation that is being replaced."""
    types = {"SrcT": _type_attribute(x.dtype), "DstT": _type_attribute(dtype)}
    return tf.compat.v1.get_default_graph().create_op("Cast", [x], attrs=types).outputs[0]


def _type_attribute(dtype: tf.DType) -> tf.compat.v1.AttrValue:
    return tf.compat.v1.AttrValue(type=dtype.as_datatype_enum)
