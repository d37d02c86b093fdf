"""Uses of TensorFlow's private functions, each with a public way that serves if one is gone."""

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

# Everything is reached from here at each call, so a module that is gone fails no import.
_python: Any = importlib.import_module("tensorflow.python")
_gone: set[object] = set()


def _or_else(public: Callable[..., Any]) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Once a name that the decorated function uses is gone or changed, `public` takes over."""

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
                    f"{tf.__version__} ({cause}). Public ones take over, which are slower and "
                    "cannot save the state of tf.random's functions. constraints.txt names the "
                    "tested version.",
                    stacklevel=1,
                )
            return result

        return call

    return decorate


# Moving data and calling graphs. The public ways cost as much as a small update.


def _constant(array: np.ndarray, device: str) -> Tensor:
    with tf.device(device):
        return tf.identity(array)


@_or_else(_constant)
def eager_tensor(array: np.ndarray, device: str) -> Tensor:
    """With the device's full name, TensorFlow spares itself an operation that copies."""
    _python.eager.context.context().ensure_initialized()
    return _python.framework.ops.EagerTensor(array, device)


@_or_else(lambda tensors: [(tuple(x.shape), x.dtype) for x in tensors])
def shapes_and_types(tensors: Sequence[Tensor]) -> list[tuple[tuple[int, ...], object]]:
    return [(x._shape_tuple(), x._datatype_enum()) for x in tensors]


@_or_else(lambda variables: [variable.numpy() for variable in variables])
def read_variables(variables: Sequence[tf.Variable]) -> list[np.ndarray]:
    """With one operation for all of them, if they are on one device."""
    handles = [variable.handle for variable in variables]
    types = [variable.dtype._type_enum for variable in variables]
    if len(devices := {handle.device for handle in handles}) != 1:
        return [variable.numpy() for variable in variables]
    attributes = ("N", len(types), "dtypes", types)
    values = _execute(devices.pop(), "_ReadVariablesOp", handles, attributes, len(types))
    return [value._numpy() for value in values]


@_or_else(lambda *_: None)
def call_directly(
    name: str, inputs: list[Tensor], n_outputs: int, device: str
) -> list[Tensor] | None:
    """A concrete function's outputs. None if it needs its own call, as it does under a tape."""
    if _python.eager.record.could_possibly_record():
        return None
    options = _python.eager.context.context().function_call_options
    executor, config = options.executor_type or "", options.config_proto_serialized
    attributes = ("executor_type", executor, "config_proto", config)
    return _execute(device, name, inputs, attributes, n_outputs)


def _execute(
    device: str, name: str, inputs: list[Tensor], attributes: tuple[object, ...], n_outputs: int
) -> list[Tensor]:
    # All is looked up first, so that nothing runs twice if a name is gone.
    eager, run = _python.eager, _python.pywrap_tfe.TFE_Py_Execute
    failure, to_error = eager.core._NotOkStatusException, eager.core._status_to_exception
    try:
        return run(eager.context.context()._handle, device, name, inputs, attributes, n_outputs)
    except failure as status:
        raise to_error(status) from None


# Gradients.


@contextlib.contextmanager
def _pausing(is_on: bool, own_tapes: Sequence[tf.GradientTape]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for tape in () if is_on else own_tapes:
            stack.enter_context(tape.stop_recording())
        yield


@_or_else(_pausing)
def recording(is_on: bool, own_tapes: Sequence[tf.GradientTape]) -> Scope:
    """A scope in which tapes record, or do not. The public way reaches only `own_tapes`."""
    tapes = _python.pywrap_tfe
    switches = tapes.TFE_Py_TapeSetStopOnThread, tapes.TFE_Py_TapeSetRestartOnThread
    was_on, scope = not tapes.TFE_Py_TapeSetIsStopped(), contextlib.ExitStack()
    switches[is_on]()
    scope.callback(switches[was_on])
    return scope


def _with_custom_gradient(
    function: Callable[[Tensor], Tensor], x: Tensor, backward: Backward
) -> Tensor:
    return tf.custom_gradient(lambda x: (function(x), backward))(x)


@_or_else(_with_custom_gradient)
def with_gradient(function: Callable[[Tensor], Tensor], x: Tensor, backward: Backward) -> Tensor:
    """`function(x)`. `tf.custom_gradient` is slow in eager code, and warns in a SavedModel."""
    record = _python.eager.record
    if not record.should_record_backprop([x]):
        return function(x)
    with record.stop_recording():
        result = function(x)
    record.record_operation("WithGradient", [result], [x], lambda gradient: [backward(gradient)])
    return result


# TensorFlow's global state.


@_or_else(lambda: True)
def has_started() -> bool:
    return bool(_python.eager.context.context()._initialized)


@_or_else(lambda: True)
def has_global_generator() -> bool:
    """`tf.random.get_global_generator` would make one, and so start TensorFlow."""
    return _python.ops.stateful_random_ops.global_generator is not None


@_or_else(lambda: None)
def get_eager_random_state() -> State | None:
    """Eager operations such as `tf.random.normal` draw their seeds from this, once it is seeded."""
    eager = _python.eager.context.context()
    if eager._seed is None:
        return None
    return {"seed": eager._seed, "words": np.array(eager._rng.getstate()[1])}


@_or_else(lambda state: tf.random.set_seed(state["seed"]))
def set_eager_random_state(state: State) -> None:
    tf.random.set_seed(state["seed"])  # Which also drops the kernels and their state.
    words = tuple(state["words"].tolist())
    _python.eager.context.context()._rng.setstate((random.Random.VERSION, words, None))


@_or_else(lambda: lambda: None)
def determinism_restorer() -> Callable[[], None]:
    """What undoes `enable_op_determinism`, unless that is on already. No public function does."""
    config = _python.framework.config
    return (lambda: None) if config.is_op_determinism_enabled() else config.disable_op_determinism


@_or_else(lambda: True)
def cpu_has_bfloat16() -> bool:
    is_supported = _python.util._pywrap_utils.IsDataTypeSupportedByOneDNNOnThisCPU
    return bool(is_supported(tf.bfloat16.as_datatype_enum))


@_or_else(lambda callback: None)
def replacing_operations(callback: Callable[..., Sequence[Tensor] | None]) -> Scope | None:
    """A scope in which `callback` may replace each new operation's outputs, if there can be one."""
    callbacks, scope = _python.framework.op_callbacks, contextlib.ExitStack()
    scope.callback(callbacks.remove_op_callback, callback)
    callbacks.add_op_callback(callback)
    return scope


# Users' modules and functions.


@_or_else(
    lambda: {"_self_unconditional_checkpoint_dependencies", "_self_unconditional_dependency_names"}
)
def module_bookkeeping() -> set[str]:
    """The attributes in which a `tf.Module` lists its variables and children a second time."""
    return set(tf.Module._TF_MODULE_IGNORED_PROPERTIES)


@_or_else(lambda function: [])
def traced_graphs(function: tf.types.experimental.PolymorphicFunction) -> list[tf.Graph]:
    return [traced.graph for traced in function._function_cache.values()]


@_or_else(lambda function: {"input_signature": function.input_signature})
def function_options(function: tf.types.experimental.PolymorphicFunction) -> dict[str, object]:
    """The arguments that `tf.function` was given."""
    return {
        "autograph": function._autograph,
        "input_signature": function.input_signature,
        "jit_compile": function._jit_compile,
        "reduce_retracing": function._reduce_retracing,
    }
