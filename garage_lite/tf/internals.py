"""Every use of TensorFlow's private functions, each with a public fallback in case it is gone."""

import contextlib
import functools
import importlib
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np
import tensorflow as tf

from garage_lite.core import State, Tensor

_P = ParamSpec("_P")
_T = TypeVar("_T")
Scope = contextlib.AbstractContextManager[object]
#: `backward(gradient)` gives the gradient of an operation's input from that of its output.
Backward = Callable[[Tensor], Tensor]

# Private names are looked up from here at each call, so a missing module cannot fail an import.
_python: Any = importlib.import_module("tensorflow.python")
#: The functions of this module that have switched to their fallback.
_gone: set[object] = set()


def _with_fallback(public: Callable[..., Any]) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Make `public` take over once a private name that the function uses is gone or has changed."""

    def decorate(private: Callable[_P, _T]) -> Callable[_P, _T]:
        @functools.wraps(private)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            if private in _gone:
                return public(*args, **kwargs)
            try:
                return private(*args, **kwargs)
            except (AttributeError, TypeError) as error:
                cause = str(error)
            result = public(*args, **kwargs)  # If the arguments were at fault, this raises too.
            is_first = not _gone
            _gone.add(private)
            if is_first:
                warnings.warn(
                    f"A private function that garage_lite uses has changed in TensorFlow "
                    f"{tf.__version__} ({cause}). Public functions take over. They are slower, "
                    "and cannot save the state of tf.random's functions. constraints.txt names "
                    "the tested version.",
                    stacklevel=1,
                )
            return result

        return call

    return decorate


# Moving data and calling graphs. The public ways cost as much as a small update.


def _copy_to_device(array: np.ndarray, device: str) -> Tensor:
    with tf.device(device):
        return tf.identity(array)


@_with_fallback(_copy_to_device)
def eager_tensor(array: np.ndarray, device: str) -> Tensor:
    """Convert an array to a tensor. Given the device's full name, TensorFlow avoids a copy."""
    _python.eager.context.context().ensure_initialized()
    return _python.framework.ops.EagerTensor(array, device)


@_with_fallback(lambda tensors: [(tuple(x.shape), x.dtype) for x in tensors])
def shapes_and_types(tensors: Sequence[Tensor]) -> list[tuple[tuple[int | None, ...], object]]:
    return [(x._shape_tuple(), x._datatype_enum()) for x in tensors]


@_with_fallback(lambda variables: [variable.numpy() for variable in variables])
def read_variables(variables: Sequence[tf.Variable]) -> list[np.ndarray]:
    """The variables' values. One operation reads all of them, if they are on one device."""
    handles = [variable.handle for variable in variables]
    types = [variable.dtype._type_enum for variable in variables]
    if len(devices := {handle.device for handle in handles}) != 1:
        return [variable.numpy() for variable in variables]
    attributes = ("N", len(types), "dtypes", types)
    values = _execute(devices.pop(), "_ReadVariablesOp", handles, attributes, len(types))
    return [value._numpy() for value in values]


@_with_fallback(lambda *_: None)
def call_directly(
    name: str, inputs: list[Tensor], n_outputs: int, device: str
) -> list[Tensor] | None:
    """Run the concrete function of this name. Under a tape it runs nothing, and returns None."""
    if _python.eager.record.could_possibly_record():
        return None
    options = _python.eager.context.context().function_call_options
    executor, config = options.executor_type or "", options.config_proto_serialized
    attributes = ("executor_type", executor, "config_proto", config)
    return _execute(device, name, inputs, attributes, n_outputs)


def _execute(
    device: str, name: str, inputs: list[Tensor], attributes: tuple[object, ...], n_outputs: int
) -> list[Tensor]:
    # Look up every private name first, so that the fallback cannot run the operation a second time.
    eager, run = _python.eager, _python.pywrap_tfe.TFE_Py_Execute
    failure, to_error = eager.core._NotOkStatusException, eager.core._status_to_exception
    try:
        return run(eager.context.context()._handle, device, name, inputs, attributes, n_outputs)
    except failure as status:
        raise to_error(status) from None


# Gradients.


@contextlib.contextmanager
def _pause_own_tapes(is_on: bool, own_tapes: Sequence[tf.GradientTape]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for tape in () if is_on else own_tapes:
            stack.enter_context(tape.stop_recording())
        yield


@_with_fallback(_pause_own_tapes)
def recording(is_on: bool, own_tapes: Sequence[tf.GradientTape]) -> Scope:
    """A scope in which tapes record, or do not. The fallback pauses only `own_tapes`."""
    tapes = _python.pywrap_tfe
    stop, restart = tapes.TFE_Py_TapeSetStopOnThread, tapes.TFE_Py_TapeSetRestartOnThread
    was_on, scope = not tapes.TFE_Py_TapeSetIsStopped(), contextlib.ExitStack()
    if is_on:
        restart()
    else:
        stop()
    scope.callback(restart if was_on else stop)
    return scope


def _with_custom_gradient(
    function: Callable[[Tensor], Tensor], x: Tensor, backward: Backward
) -> Tensor:
    return tf.custom_gradient(lambda x: (function(x), backward))(x)


@_with_fallback(_with_custom_gradient)
def with_gradient(function: Callable[[Tensor], Tensor], x: Tensor, backward: Backward) -> Tensor:
    """`function(x)`, with `backward` as its gradient.

    `tf.custom_gradient` does the same, but is slow in eager code, and warns in a SavedModel.
    """
    record = _python.eager.record
    if not record.should_record_backprop([x]):
        return function(x)
    with record.stop_recording():
        result = function(x)
    record.record_operation("WithGradient", [result], [x], lambda gradient: [backward(gradient)])
    return result


# TensorFlow's global state.


@_with_fallback(lambda: True)
def has_started() -> bool:
    return bool(_python.eager.context.context()._initialized)


@_with_fallback(lambda: True)
def has_global_generator() -> bool:
    """Whether the global generator exists. The public getter makes it, which starts TensorFlow."""
    return _python.ops.stateful_random_ops.global_generator is not None


@_with_fallback(lambda: None)
def get_eager_random_state() -> State | None:
    """The state that seeds eager operations such as `tf.random.normal`. None if it is unseeded."""
    eager = _python.eager.context.context()
    if eager._seed is None:
        return None
    return {"seed": eager._seed, "words": np.array(eager._rng.getstate()[1])}


@_with_fallback(lambda state: tf.random.set_seed(state["seed"]))
def set_eager_random_state(state: State) -> None:
    tf.random.set_seed(state["seed"])  # This also drops the cached kernels and their state.
    words = tuple(state["words"].tolist())
    _python.eager.context.context()._rng.setstate((random.Random.VERSION, words, None))


@_with_fallback(lambda: lambda: None)
def determinism_restorer() -> Callable[[], None]:
    """A function that undoes a later `enable_op_determinism`. TensorFlow has no public one."""
    config = _python.framework.config
    return (lambda: None) if config.is_op_determinism_enabled() else config.disable_op_determinism


@_with_fallback(lambda: True)
def cpu_has_bfloat16() -> bool:
    is_supported = _python.util._pywrap_utils.IsDataTypeSupportedByOneDNNOnThisCPU
    return bool(is_supported(tf.bfloat16.as_datatype_enum))


@_with_fallback(lambda: True)
def is_onednn_on() -> bool:
    return bool(_python.util._pywrap_util_port.IsMklEnabled())


@_with_fallback(lambda replace: None)
def replacing_operations(
    replace: Callable[[str, Sequence[Tensor]], Sequence[Tensor]],
) -> Scope | None:
    """A scope in which each graph operation gives `replace(its_type, its_outputs)`.

    Eager operations are shown to `replace` too, but keep their outputs. Returns None if this
    TensorFlow cannot replace operations.
    """

    def callback(
        kind: str,
        inputs: object,
        attributes: object,
        outputs: Sequence[Tensor],
        *_: object,
        **__: object,
    ) -> Sequence[Tensor]:
        return replace(kind, outputs)

    callbacks, scope = _python.framework.op_callbacks, contextlib.ExitStack()
    scope.callback(callbacks.remove_op_callback, callback)
    callbacks.add_op_callback(callback)
    return scope


# Users' modules and functions.


@_with_fallback(
    lambda: {"_self_unconditional_checkpoint_dependencies", "_self_unconditional_dependency_names"}
)
def module_bookkeeping() -> set[str]:
    """The attributes in which a `tf.Module` lists its variables and children a second time."""
    return set(tf.Module._TF_MODULE_IGNORED_PROPERTIES)


@_with_fallback(lambda function: [])
def traced_graphs(function: tf.types.experimental.PolymorphicFunction) -> list[tf.Graph]:
    return [traced.graph for traced in function._function_cache.values()]


@_with_fallback(lambda function: {"input_signature": function.input_signature})
def function_options(function: tf.types.experimental.PolymorphicFunction) -> dict[str, object]:
    """The arguments that `tf.function` was given."""
    return {
        "autograph": function._autograph,
        "input_signature": function.input_signature,
        "jit_compile": function._jit_compile,
        "reduce_retracing": function._reduce_retracing,
    }
