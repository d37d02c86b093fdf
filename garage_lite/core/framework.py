"""The operations that torch, TensorFlow and NumPy all offer, under one set of names.

`Framework` is the base class of `Backend`. It is a class of its own because `Backend` makes
optimizers, and the optimizers, seeding and pickling need these operations in turn.
"""

import abc
import contextlib
import contextvars
import functools
import importlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from garage_lite.core import tree
from garage_lite.core.errors import ConfigError, unknown_name
from garage_lite.core.protocols import NativeModule
from garage_lite.core.tree import Tree
from garage_lite.core.watching import Reader, watch

#: A `torch.Tensor`, a `tf.Tensor` or a NumPy array. Which one depends on the back end.
Tensor: TypeAlias = Any
Pair: TypeAlias = tuple[int, int]
Axis: TypeAlias = int | tuple[int, ...] | None
Precision: TypeAlias = Literal["float32", "bfloat16"]

#: The package that each back end computes with.
_PACKAGES = {"torch": "torch", "tf": "tensorflow", "np": "numpy"}

#: Inside `inference_mode`, the networks that were called so far. Outside it, None.
_inference_calls: contextvars.ContextVar[list[NativeModule] | None] = contextvars.ContextVar(
    "inference_calls", default=None
)


class Framework(abc.ABC):
    """The tensor functions, variables and gradients of one framework on one device.

    Tensors also support Python's arithmetic, comparisons, `@` and slicing. Floats are float32.
    """

    name: ClassVar[str]

    #: Activation functions by name, the same names on every back end.
    activations: ClassVar[Mapping[str, Callable[[Tensor], Tensor]]]

    # Element by element.
    abs: Callable[[Tensor], Tensor]
    exp: Callable[[Tensor], Tensor]
    log: Callable[[Tensor], Tensor]
    sqrt: Callable[[Tensor], Tensor]
    square: Callable[[Tensor], Tensor]
    tanh: Callable[[Tensor], Tensor]
    softplus: Callable[[Tensor], Tensor]
    sin: Callable[[Tensor], Tensor]
    cos: Callable[[Tensor], Tensor]
    floor: Callable[[Tensor], Tensor]
    is_finite: Callable[[Tensor], Tensor]
    zeros_like: Callable[[Tensor], Tensor]
    stop_gradient: Callable[[Tensor], Tensor]
    to_float: Callable[[Tensor], Tensor]
    #: To int64, dropping any fraction.
    to_int: Callable[[Tensor], Tensor]
    #: `cast_like(x, other)` gives `x` in the dtype of the tensor `other`.
    cast_like: Callable[[Tensor, Tensor], Tensor]
    #: `atan2(y, x)`, the angle of a point.
    atan2: Callable[[Tensor, Tensor], Tensor]
    #: Either operand of these two may be a Python number, but not both.
    minimum: Callable[[Tensor, Tensor], Tensor]
    maximum: Callable[[Tensor, Tensor], Tensor]
    #: `clip(x, low, high)`, with bounds that are both numbers or both tensors.
    clip: Callable[[Tensor, Tensor, Tensor], Tensor]
    where: Callable[[Tensor, Tensor, Tensor], Tensor]

    # Along the last axis.
    softmax: Callable[[Tensor], Tensor]
    log_softmax: Callable[[Tensor], Tensor]
    argmax: Callable[[Tensor], Tensor]
    #: From the lowest to the highest.
    sort: Callable[[Tensor], Tensor]

    # Shapes.
    reshape: Callable[[Tensor, Sequence[int | Tensor]], Tensor]
    transpose: Callable[[Tensor, Sequence[int]], Tensor]
    broadcast_to: Callable[[Tensor, Sequence[int | Tensor]], Tensor]

    def __init__(self, device: str) -> None:
        self.device = device

    def __repr__(self) -> str:
        return f"<{self.name} back end on {self.device}>"

    @abc.abstractmethod
    def tensor(self, value: object) -> Tensor:
        """Convert an array, a number or a list to a tensor on this device.

        float64 becomes float32. Integers and booleans keep their dtype.
        """

    @abc.abstractmethod
    def numpy(self, tensor: Tensor) -> np.ndarray:
        """Convert a tensor to an array, which may share the tensor's memory."""

    def tensors(self, values: Tree) -> Tree:
        """Apply `tensor` to every leaf of a tree."""
        return tree.map_leaves(self.tensor, values)

    def arrays(self, tensors: Tree) -> Tree:
        """Apply `numpy` to every leaf of a tree."""
        return tree.map_leaves(self.numpy, tensors)

    @abc.abstractmethod
    def is_float(self, x: Tensor) -> bool: ...

    def shape(self, x: Tensor) -> tuple[int | Tensor, ...]:
        """The size of each axis. While TensorFlow traces, an unknown size is a scalar tensor."""
        return tuple(x.shape)

    @abc.abstractmethod
    def sum(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor: ...

    @abc.abstractmethod
    def mean(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor: ...

    @abc.abstractmethod
    def max(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor: ...

    def min(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return -self.max(-x, axis, keepdims)

    def any(self, flags: Tensor, axis: Axis = None) -> Tensor:
        return self.sum(self.to_float(flags), axis) > 0

    def all(self, flags: Tensor, axis: Axis = None) -> Tensor:
        return ~self.any(~flags, axis)

    @abc.abstractmethod
    def concat(self, tensors: Sequence[Tensor], axis: int = -1) -> Tensor: ...

    @abc.abstractmethod
    def stack(self, tensors: Sequence[Tensor], axis: int = 0) -> Tensor: ...

    @abc.abstractmethod
    def unstack(self, x: Tensor, axis: int = 0) -> Sequence[Tensor]: ...

    @abc.abstractmethod
    def take(self, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        """The slices of `x` along an axis, at indices of any shape."""

    def take_rows(self, tensors: Tree, indices: Tensor) -> Tree:
        """The rows at `indices` of every tensor in a tree, such as one minibatch of a batch."""
        return tree.map_leaves(lambda leaf: self.take(leaf, indices), tensors)

    @abc.abstractmethod
    def pick(self, x: Tensor, indices: Tensor) -> Tensor:
        """One entry from each row: `x[i, indices[i]]`, such as the Q-value of each action taken."""

    @abc.abstractmethod
    def one_hot(self, indices: Tensor, n: int) -> Tensor: ...

    def scale_pixels(self, x: Tensor) -> Tensor:
        """`x / 255` as floats."""
        return self.to_float(x) / 255.0

    def linear(self, x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        """`x @ kernel + bias`, with a kernel of shape (inputs, outputs)."""
        return x @ kernel + bias

    @abc.abstractmethod
    def conv2d(
        self, x: Tensor, kernel: Tensor, bias: Tensor, strides: Pair, padding: tuple[Pair, Pair]
    ) -> Tensor:
        """Convolve NHWC images with an (outputs, height, width, inputs) kernel.

        `padding` is ((top, bottom), (left, right)), in zeros.
        """

    @abc.abstractmethod
    def max_pool(self, x: Tensor, window: Pair, strides: Pair) -> Tensor:
        """Pool NHWC images, without padding."""

    # Variables.

    @abc.abstractmethod
    def variables(self, module: NativeModule, *, trainable_only: bool = False) -> dict[str, Tensor]:
        """A module's variables by name: first its own, then its children's, each only once.

        Args:
            trainable_only: Only the `weights` that are not frozen.
        """

    def weights(self, module: NativeModule) -> dict[str, Tensor]:
        """The variables that can be trained, frozen or not. Running statistics are left out."""
        return self.variables(module, trainable_only=True)

    def set_trainable(
        self, module: NativeModule, trainable: bool, names: Iterable[str] | None = None
    ) -> None:
        """Freeze or unfreeze a module's weights, or only the named ones, from the next step on."""
        raise self._acts_only()

    def _named_weights(
        self, module: NativeModule, names: Iterable[str] | None
    ) -> dict[str, Tensor]:
        """The module's weights with these names, or all of them if `names` is None."""
        weights = self.weights(module)
        if names is None:
            return dict(weights)
        chosen = [names] if isinstance(names, str) else list(names)
        for name in chosen:
            if name not in weights:
                raise ConfigError(unknown_name("weight", name, weights))
        return {name: weights[name] for name in chosen}

    def read(self, variables: Sequence[Tensor]) -> list[np.ndarray]:
        """The values of several variables. The arrays may share their memory."""
        return [self.numpy(variable) for variable in variables]

    @abc.abstractmethod
    def assign(self, variable: Tensor, value: object) -> None:
        """Overwrite a variable in place with an array, a tensor or a number."""

    def check_variable_names(self, module: NativeModule, names: Iterable[str]) -> None:
        """Raise `ConfigError` if the module has no variable of one of these names."""
        known = self.variables(module)
        for name in names:
            if name not in known:
                raise ConfigError(unknown_name("variable", name, known))

    def polyak(self, target: NativeModule, source: NativeModule, tau: float = 1.0) -> None:
        """Update a target network: `target += tau * (source - target)` for each weight.

        State that is not trained, such as running statistics, is copied whole.
        """
        trained = self.weights(source)
        targets = self.variables(target)
        with self.no_grad():
            for name, value in self.variables(source).items():
                if tau != 1.0 and name in trained:
                    self._move_towards(targets[name], value, tau)
                else:
                    self.assign(targets[name], value)

    def _move_towards(self, variable: Tensor, value: Tensor, fraction: float) -> None:
        self.assign(variable, variable + fraction * (value - variable))

    # Gradients. The NumPy back end only acts, and has none.

    def gradients(
        self, function: Callable[[], Tensor], tensors: Sequence[Tensor], *, nested: bool = False
    ) -> list[Tensor]:
        """The gradient of the scalar `function()`, with zeros for tensors that it does not use.

        Pass `nested=True` if the result will be differentiated in turn. A frozen weight has a
        gradient too, and stays frozen.
        """
        raise self._acts_only()

    def call_with(
        self, module: NativeModule, variables: Mapping[str, Tensor], *inputs: Tree
    ) -> Any:
        """Call a module with these tensors in place of its named variables.

        Gradients flow back to the tensors, as MAML needs for its adapted weights.
        """
        raise self._acts_only()

    def no_grad(self) -> contextlib.AbstractContextManager[object]:
        """A scope that records no gradients. Users' networks run in inference mode in it."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def inference_mode(self) -> Iterator[list[NativeModule]]:
        """A scope in which users' networks compute as they do when acting, but with gradients.

        Dropout is off, and batch norm reads its running statistics. The scope gives a list, to
        which each network that runs in it is added.
        """
        called: list[NativeModule] = []
        token = _inference_calls.set(called)
        try:
            yield called
        finally:
            _inference_calls.reset(token)

    def is_training(self, network: NativeModule) -> bool:
        """Whether a network's batch norm uses the statistics of its minibatch now.

        It does not under `no_grad` or `inference_mode`, or after torch's `eval()`.
        """
        return False

    def _may_train(self, network: NativeModule) -> bool:
        """False inside `inference_mode`, which then also adds the network to its list."""
        watch("inference_mode", lambda: _is_outside_inference_mode)
        if (called := _inference_calls.get()) is not None:
            called.append(network)
        return called is None

    # The framework's own objects.

    def activation_name(self, function: object) -> str | None:
        """The name of one of the framework's activation functions, if every back end has it."""
        return None

    def run_initializer(
        self, initializer: Callable[..., Tensor], shape: tuple[int, ...], seed: int
    ) -> np.ndarray:
        """Run one of the framework's initialisers, and return its values in our weight layout."""
        return np.asarray(initializer(shape))

    def place_network(self, network: NativeModule) -> None:
        """Check that a user's network belongs to this framework, and move it to the device."""
        raise self._acts_only()

    def on_device(self) -> contextlib.AbstractContextManager[object]:
        """A scope in which the framework makes new variables on this device, if it has one."""
        return contextlib.nullcontext()

    def call_network(
        self, network: NativeModule, inputs: Sequence[Tree], *, training: bool
    ) -> Tensor:
        """Call a user's network, in inference mode under `no_grad`."""
        return network(*inputs)

    def watch_network(self, module: NativeModule) -> None:
        """Make the running compiled function compile again when the module's flags change.

        The flags say which weights are frozen, and which layers are in train or eval mode.
        """
        watch(id(module), lambda: self.framework_flag_reader(module))

    def framework_flag_reader(self, module: NativeModule) -> Reader:
        """A fast function whose result changes when a layer is frozen, unfrozen or changes mode."""
        return lambda: None

    def framework_losses(
        self, modules: Sequence[NativeModule], exclude: Sequence[NativeModule] = ()
    ) -> contextlib.AbstractContextManager[list[Tensor]]:
        """A scope that collects the loss terms that layers add, such as Keras's regularisers.

        Compute the loss inside the scope. The list that it gives is filled when it ends.
        """
        return contextlib.nullcontext([])

    def is_module(self, value: object) -> bool:
        """Whether the value is a module of this framework, such as a `torch.nn.Module`."""
        return False

    def reduce_native(self, value: object) -> Any:
        """A `__reduce__` result for a framework's object whose own pickle would be wrong.

        For every other object it returns `NotImplemented`.
        """
        return NotImplemented

    def computing_in(self, precision: Precision) -> contextlib.AbstractContextManager[object]:
        """A scope whose matrix products and convolutions have this precision.

        Weights, gradients and the results of the layers stay float32.
        """
        if precision != "float32":
            raise ConfigError(f"The {self.name} back end has no precision {precision!r}.")
        return contextlib.nullcontext()

    def deterministic_kernels(self) -> contextlib.AbstractContextManager[object]:
        """A scope in which a GPU uses only the kernels that give the same bits every time."""
        return contextlib.nullcontext()

    def seed_framework(self, seed: int) -> None:  # noqa: B027
        """Seed the framework's global generators, which only users' code draws from."""

    def get_framework_random_state(self) -> Tree:
        """The state of the framework's global generators, or None if there is none to save."""
        return None

    def set_framework_random_state(self, state: Tree) -> None:  # noqa: B027
        """Restore a state from `get_framework_random_state`."""

    def set_threads(self, n_threads: int) -> None:  # noqa: B027
        """Limit the threads that one operation may use."""

    def on_one_thread(self) -> contextlib.AbstractContextManager[object]:
        """A scope in which each operation uses one thread, if the framework can switch that."""
        return contextlib.nullcontext()

    def _acts_only(self) -> ConfigError:
        return ConfigError(
            f"The {self.name} back end only acts. To learn, build the component from "
            "garage_lite.torch or garage_lite.tf."
        )


def _is_outside_inference_mode() -> bool:
    return _inference_calls.get() is None


def is_torch_tensor(value: object) -> bool:
    """Whether the value is a `torch.Tensor`. This never imports torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def backend_module(name: str, module: str) -> ModuleType:
    """Import a back end's module: ("torch", "policies") gives `garage_lite.torch.policies`.

    Shared code reaches the back ends' packages only through this function.
    """
    if name not in _PACKAGES:
        raise ConfigError(unknown_name("back end", name, _PACKAGES))
    return importlib.import_module(f"garage_lite.{name}.{module}")


@functools.cache
def load_backend(name: str, device: str) -> Any:
    """The one `Backend` object for this name and device. `get_backend` is its typed form."""
    return backend_module(name, "backend").BACKEND_CLASS(device)


def loaded_frameworks() -> list[Framework]:
    """The back ends, on the CPU, whose framework this process has already imported."""
    names = [name for name, package in _PACKAGES.items() if sys.modules.get(package)]
    return [load_backend(name, "cpu") for name in names]
