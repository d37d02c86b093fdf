"""The TensorFlow back end."""

import contextlib
import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Unpack

import numpy as np
import tensorflow as tf

from garage_lite.core import Backend, ConfigError, Optimizer, Tensor, tree
from garage_lite.core.backend import Axis, CarryingStep, Pair, Precision
from garage_lite.core.optimizer import OptimizerOptions
from garage_lite.core.protocols import NativeModule
from garage_lite.core.tree import Tree
from garage_lite.core.watching import Reader, watch
from garage_lite.tf import devices, generators, internals, onednn, penalties, tapes
from garage_lite.tf.compiler import GraphFunction, to_graph
from garage_lite.tf.loops import carry_through
from garage_lite.tf.optimizers import Adam
from garage_lite.tf.pickling import reduce_native
from garage_lite.tf.precision import has_bfloat16, in_bfloat16, is_bfloat16
from garage_lite.tf.variables import (
    Slot,
    find_slots,
    flag_reader,
    is_keras_layer,
    set_trainable,
    substituted,
)

_TENSORS = (tf.Tensor, tf.Variable)  # `tf.is_tensor` costs as much as a small operation.
#: In a graph for any number of rows, a longer sequence becomes a loop. Unrolled steps take long to
#: trace, and are faster only under XLA, which such a graph does not use.
_MOST_UNROLLED_STEPS = 16
#: With more inputs, the gradient of `tf.concat` can raise a TypeError in a graph.
_MOST_CONCATENATED = 16


def _takes_one_input(layer: NativeModule) -> bool:
    """Whether a Keras layer wants all its inputs in one list, as a functional model does."""
    parameters = inspect.signature(layer.call).parameters.values()
    required = [p for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    return len(required) == 1


def _where(flags: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """`tf.where`, except that two Python integers give int64, as on the other back ends."""
    if type(chosen) is type(other) is int:
        chosen = tf.constant(chosen, tf.int64)
    return tf.where(flags, chosen, other)


class TensorFlowBackend(Backend):
    """`Backend` on TensorFlow. The base classes describe each method."""

    name = "tf"

    activations: ClassVar = {
        "elu": tf.nn.elu,
        "leaky_relu": lambda x: tf.nn.leaky_relu(x, 0.01),
        "relu": tf.nn.relu,
        "sigmoid": tf.sigmoid,
        "silu": lambda x: x * tf.sigmoid(x),
        "softplus": tf.nn.softplus,
        "tanh": tf.tanh,
    }

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._device = devices.full_name(device)
        self.abs, self.exp, self.log, self.sqrt = tf.abs, tf.exp, tf.math.log, tf.sqrt
        self.square, self.tanh, self.softplus = tf.square, tf.tanh, tf.nn.softplus
        self.sin, self.cos, self.atan2 = tf.sin, tf.cos, tf.atan2
        self.floor, self.is_finite = tf.floor, tf.math.is_finite
        self.to_int = lambda x: tf.cast(x, tf.int64)
        self.cast_like = lambda x, other: tf.cast(x, other.dtype)
        self.minimum = lambda a, b: tf.minimum(a, b) if tf.is_tensor(a) else tf.minimum(b, a)
        self.maximum = lambda a, b: tf.maximum(a, b) if tf.is_tensor(a) else tf.maximum(b, a)
        self.clip, self.where = tf.clip_by_value, _where
        self.zeros_like, self.stop_gradient = tf.zeros_like, tf.stop_gradient
        self.to_float = lambda x: tf.cast(x, tf.float32)
        self.softmax, self.log_softmax = tf.nn.softmax, tf.nn.log_softmax
        self.argmax, self.sort = lambda x: tf.argmax(x, -1), tf.sort
        self.reshape, self.transpose, self.broadcast_to = tf.reshape, tf.transpose, tf.broadcast_to

    @contextlib.contextmanager
    def on_device(self) -> Iterator[None]:
        with tf.device(self._device):
            generators.prepare()
            yield

    def eagerly_on_device(self) -> contextlib.AbstractContextManager[object]:
        """A scope for this device in eager code. Graphs name no device, so exports run anywhere."""
        return tf.device(self._device) if tf.executing_eagerly() else contextlib.nullcontext()

    def tensor(self, value: object) -> Tensor:
        if type(value) is not np.ndarray and isinstance(value, _TENSORS):
            return self._converted(value)
        array = np.asarray(value)
        if array.dtype.char == "d":
            array = array.astype(np.float32)
        if tf.executing_eagerly():
            return internals.eager_tensor(array, self._device)
        return tf.constant(array)

    def _converted(self, x: Tensor) -> Tensor:
        """`x` on this device, with float64 narrowed. Variables stay put, as a copy cannot train."""
        is_eager = isinstance(x, tf.Tensor) and tf.executing_eagerly()
        if x.dtype is not tf.float64 and not (is_eager and x.device != self._device):
            return x
        with self.eagerly_on_device():
            return tf.cast(x, tf.float32) if x.dtype is tf.float64 else tf.identity(x)

    def numpy(self, tensor: Tensor) -> np.ndarray:
        if isinstance(tensor, tf.Variable):
            return np.array(self.read([tensor])[0])
        return np.asarray(tensor.numpy() if isinstance(tensor, tf.Tensor) else tensor)

    def read(self, variables: Sequence[Tensor]) -> list[np.ndarray]:
        return internals.read_variables(variables)

    def is_float(self, x: Tensor) -> bool:
        return bool(x.dtype.is_floating)

    def shape(self, x: Tensor) -> tuple[int | Tensor, ...]:
        return tuple(tf.shape(x)[i] if size is None else size for i, size in enumerate(x.shape))

    def sum(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return tf.reduce_sum(x, axis, keepdims)

    def mean(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return tf.reduce_mean(x, axis, keepdims)

    def max(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return tf.reduce_max(x, axis, keepdims)

    def concat(self, tensors: Sequence[Tensor], axis: int = -1) -> Tensor:
        parts, most = list(tensors), _MOST_CONCATENATED
        while len(parts) > most:
            parts = [tf.concat(parts[i : i + most], axis) for i in range(0, len(parts), most)]
        return tf.concat(parts, axis)

    def stack(self, tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
        return tf.stack(list(tensors), axis)

    def unstack(self, x: Tensor, axis: int = 0) -> Sequence[Tensor]:
        return list(tf.unstack(x, axis=axis))

    def take(self, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return tf.gather(x, indices, axis=axis)

    def pick(self, x: Tensor, indices: Tensor) -> Tensor:
        # A mask has a dense gradient, whereas the gradient of `tf.gather` is a slow scatter.
        chosen = tf.cast(indices, tf.int32)[..., None] == tf.range(x.shape[-1])
        return tf.reduce_sum(tf.where(chosen, x, tf.zeros_like(x)), -1)

    def one_hot(self, indices: Tensor, n: int) -> Tensor:
        return tf.one_hot(tf.cast(indices, tf.int32), n)

    def conv2d(
        self, x: Tensor, kernel: Tensor, bias: Tensor, strides: Pair, padding: tuple[Pair, Pair]
    ) -> Tensor:
        if padding != ((0, 0), (0, 0)):
            x = tf.pad(x, [(0, 0), *padding, (0, 0)])
        convolved = tf.nn.conv2d(x, tf.transpose(kernel, (1, 2, 3, 0)), strides, "VALID")
        return tf.nn.bias_add(convolved, bias)

    def max_pool(self, x: Tensor, window: Pair, strides: Pair) -> Tensor:
        return tf.nn.max_pool2d(x, window, strides, "VALID")

    def is_module(self, value: object) -> bool:
        return isinstance(value, tf.Module) or is_keras_layer(value)

    def variables(self, module: NativeModule, *, trainable_only: bool = False) -> dict[str, Tensor]:
        slots = self._slots(module)
        if trainable_only:
            self.watch_network(module)
        return {slot.name: slot.variable for slot in slots if slot.trainable or not trainable_only}

    def weights(self, module: NativeModule) -> dict[str, Tensor]:
        return {slot.name: slot.variable for slot in self._slots(module) if slot.is_weight}

    def set_trainable(
        self, module: NativeModule, trainable: bool, names: Iterable[str] | None = None
    ) -> None:
        chosen = self._named_weights(module, names)
        set_trainable(module, trainable, None if names is None else chosen)

    def framework_flag_reader(self, module: NativeModule) -> Reader:
        return flag_reader(module)

    def framework_losses(
        self, modules: Sequence[NativeModule], exclude: Sequence[NativeModule] = ()
    ) -> contextlib.AbstractContextManager[list[Tensor]]:
        return penalties.collected(modules, exclude, with_gradients=tapes.is_recording())

    def _slots(self, module: NativeModule) -> list[Slot]:
        if not self.is_module(module):
            raise ConfigError(
                f"The tf back end needs a tf.Module or a Keras layer, not {type(module)}."
            )
        return find_slots(module)

    def assign(self, variable: Tensor, value: object) -> None:
        variable.assign(value)

    def optimizer(self, *modules: NativeModule, **settings: Unpack[OptimizerOptions]) -> Optimizer:
        return Adam(modules, device=self.device, **settings)

    def gradients(
        self, function: Callable[[], Tensor], tensors: Sequence[Tensor], *, nested: bool = False
    ) -> list[Tensor]:
        with self.eagerly_on_device():
            with tapes.new_tape() as tape:
                tape.watch(list(tensors))
                output = function()
            if not tensors:
                return []
            gradients = tape.gradient(output, list(tensors), unconnected_gradients="zero")
            dense = [tf.convert_to_tensor(gradient) for gradient in gradients]
            return dense if nested else [tf.stop_gradient(gradient) for gradient in dense]

    def call_with(
        self, module: NativeModule, variables: Mapping[str, Tensor], *inputs: Tree
    ) -> Tree:
        self.check_variable_names(module, variables)
        with substituted(module, variables):
            return module(*inputs)

    @contextlib.contextmanager
    def no_grad(self) -> Iterator[None]:
        with self.eagerly_on_device(), tapes.paused():
            yield

    def is_training(self, network: NativeModule) -> bool:
        return self._may_train(network) and tapes.is_recording()

    def prepare(self, function: Callable[..., Tree], optimize: bool | None) -> Callable[..., Tree]:
        return self._graph_of(function, optimize, any_rows=False)

    def keep_in_framework_python(self) -> bool:
        return bool(tf.executing_eagerly())

    def prepare_any_rows(self, function: Callable[..., Tree]) -> Callable[..., Tree]:
        return self._graph_of(function, False, any_rows=True)

    def _graph_of(
        self, function: Callable[..., Tree], optimize: bool | None, *, any_rows: bool
    ) -> GraphFunction:
        is_for_onednn = "CPU" in self._device and not (optimize or any_rows)
        kernels = onednn.faster_convolutions if is_for_onednn else contextlib.nullcontext

        def placed(*args: Tree, **kwargs: Tree) -> Tree:
            watch("bfloat16", lambda: is_bfloat16)
            with self.on_device(), kernels():
                result = function(*args, **kwargs)
            if not tf.executing_eagerly():
                generators.warn_if_unsaved(tf.compat.v1.get_default_graph())
            return result

        return GraphFunction(placed, optimize, device=self._device, any_rows=any_rows)

    def prepare_loop(self, step: Callable[..., Tree], optimize: bool | None) -> Callable[..., Tree]:
        def loop(rows: Tree, *shared: Tree) -> Tree:
            return self.scan(lambda row: step(row, *shared), rows)

        return self.prepare(loop, optimize)

    def prepare_carrying_loop(
        self, step: CarryingStep, optimize: bool | None
    ) -> Callable[..., Tree]:
        def loop(carried: Tree, rows: Tree, *shared: Tree) -> tuple[Tree, Tree]:
            return carry_through(lambda carried, row: step(carried, row, *shared), carried, rows)

        return self.prepare(loop, optimize)

    def scan(self, step: Callable[[Tree], Tree], inputs: Tree) -> Tree:
        if tf.executing_eagerly() or tree.leaves(inputs)[0].shape[0] == 1:
            return super().scan(step, inputs)
        # The step is traced once, to learn the dtypes of its results, and then is the loop's body.
        graph = to_graph(lambda row: step(self.take_rows(inputs, row)))
        body = graph.get_concrete_function(tf.TensorSpec((), tf.int32))
        types = tree.map_leaves(lambda result: result.dtype, body.structured_outputs)
        rows = tf.range(self.shape(tree.leaves(inputs)[0])[0])
        return tf.map_fn(body, rows, fn_output_signature=types, parallel_iterations=1)

    def recur(self, step: Callable[..., Tensor], state: Tensor, *sequences: Tensor) -> Tensor:
        n_rows, n_steps = sequences[0].shape[:2]
        if n_rows is not None or n_steps <= _MOST_UNROLLED_STEPS:
            return super().recur(step, state, *sequences)
        by_time = [tf.transpose(each, (1, 0, 2)) for each in sequences]
        states = tf.scan(lambda last, inputs: step(last, *inputs), by_time, state)
        return tf.transpose(states, (1, 0, 2))

    def activation_name(self, function: object) -> str | None:
        homes = [tf.nn, tf.math]
        if keras := sys.modules.get("keras"):
            homes.append(keras.activations)
        for name in self.activations.keys() - {"leaky_relu"}:  # TensorFlow's has another slope.
            if any(function is getattr(home, name, False) for home in homes):
                return name
        return None

    def run_initializer(self, initializer: Any, shape: tuple[int, ...], seed: int) -> np.ndarray:
        # TensorFlow's initialisers expect its own layout: (..., inputs, outputs).
        axes = (1, 2, 3, 0) if len(shape) == 4 else tuple(range(len(shape)))
        if isinstance(initializer, type):
            initializer = initializer()
        config = initializer.get_config() if hasattr(initializer, "get_config") else {}
        if config.get("seed", 0) is None:
            initializer = type(initializer).from_config({**config, "seed": seed})
        values = initializer([shape[axis] for axis in axes])
        return np.asarray(values).transpose(np.argsort(axes))

    def place_network(self, network: NativeModule) -> None:
        self._slots(network)  # This raises if the network belongs to another framework.
        devices.move_variables(network, self._device)

    def call_network(
        self, network: NativeModule, inputs: Sequence[Tree], *, training: bool
    ) -> Tensor:
        if len(inputs) > 1 and is_keras_layer(network) and _takes_one_input(network):
            inputs = [list(inputs)]
        self.watch_network(network)
        training = self._may_train(network) and training and tapes.is_recording()
        with penalties.around_call(with_gradients=tapes.is_recording()):
            if is_keras_layer(network) or "training" in inspect.signature(network).parameters:
                return network(*inputs, training=training)
            return network(*inputs)

    def reduce_native(self, value: object) -> object:
        if isinstance(value, tf.types.experimental.PolymorphicFunction):
            # Taking a snapshot is the only time that we see a user's own `tf.function`.
            for graph in internals.traced_graphs(value):
                generators.warn_if_unsaved(graph)
        return reduce_native(value)

    def computing_in(self, precision: Precision) -> contextlib.AbstractContextManager[None]:
        if precision == "bfloat16" and not has_bfloat16(self._device):
            raise ConfigError(
                f"precision='bfloat16' needs instructions that this {self.device} lacks, and would "
                "be slower than float32 on it. Use precision='float32'."
            )
        return in_bfloat16(precision == "bfloat16")

    @contextlib.contextmanager
    def deterministic_kernels(self) -> Iterator[None]:
        restore = internals.determinism_restorer()
        tf.config.experimental.enable_op_determinism()
        try:
            yield
        finally:
            restore()

    def seed_framework(self, seed: int) -> None:
        generators.set_seed(seed)

    def get_framework_random_state(self) -> Tree:
        return generators.get_state()

    def set_framework_random_state(self, state: Tree) -> None:
        generators.set_state(state)

    def set_threads(self, n_threads: int) -> None:
        threading = tf.config.threading
        try:
            threading.set_intra_op_parallelism_threads(n_threads)
            threading.set_inter_op_parallelism_threads(1)
        except RuntimeError:
            if threading.get_intra_op_parallelism_threads() not in (0, n_threads):
                warnings.warn(
                    f"n_threads={n_threads} has no effect: TensorFlow has started already, and "
                    "keeps its threads until the process ends.",
                    stacklevel=2,
                )


BACKEND_CLASS = TensorFlowBackend
