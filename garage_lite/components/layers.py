"""Dense layers, and the arguments that describe them."""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from garage_lite.components.component import Component
from garage_lite.components.initializers import Initializer, initial_values
from garage_lite.components.subclasses import built_in_base, library_arguments
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import MAX_WEIGHTS, Widths

#: A name such as "relu", one of the framework's functions or modules, or None.
Nonlinearity: TypeAlias = str | Callable[..., Tensor] | None

_INITIALIZERS = ("hidden_w_init", "hidden_b_init", "output_w_init", "output_b_init")
_NORM_POSITIONS = ("inputs", "sums", "outputs")
#: The arguments that the error about too many weights lists.
_SIZES = (
    *("hidden_sizes", "hidden_dim", "n_atoms", "n_quantiles", "num_models", "output_dim"),
    *("filters", "hidden_channels", "kernel_sizes", "paddings", "image_layer_size"),
)


class PerLayer:
    """A nonlinearity with weights, of which each layer gets a copy of its own."""

    def __init__(self, module: Callable[..., Tensor]) -> None:
        self.module = module

    def __call__(self) -> Callable[..., Tensor]:
        return copy.deepcopy(self.module)


@configurable
class Layered(Component):
    """A component with dense layers.

    Attributes:
        hidden_sizes: The width of each hidden layer. By default (64, 64), (512,) after
            convolutions, and none after a network of your own.
        layer_normalization: Normalise each hidden layer before its nonlinearity.
        layer_norm_position: "sums" normalises before the nonlinearity. "inputs" or "outputs"
            normalises those of each dense hidden layer, and leaves convolutions alone.
    """

    hidden_sizes: Widths | None = None
    hidden_nonlinearity: Nonlinearity = "tanh"
    hidden_w_init: Initializer = "orthogonal:1.414"
    hidden_b_init: Initializer = "zeros"
    output_nonlinearity: Nonlinearity = None
    output_w_init: Initializer = "orthogonal"
    output_b_init: Initializer = "zeros"
    layer_normalization: bool = False
    layer_norm_position: str = "sums"

    default_hidden_sizes: ClassVar[tuple[int, ...]] = (64, 64)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hidden_sizes is None:
            self.hidden_sizes = self.default_hidden_sizes
        position = self.layer_norm_position
        if position not in _NORM_POSITIONS:
            raise ConfigError(unknown_name("layer_norm_position", position, _NORM_POSITIONS))
        for name in self._nonlinearities:
            value = getattr(self, name)
            is_name = value is not None and not callable(value)
            if is_name and str(value).lower() not in self.backend.activations:
                raise ConfigError(unknown_name(name, value, self.backend.activations))

    @property
    def _nonlinearities(self) -> list[str]:
        """The names of the arguments that hold a nonlinearity."""
        return [name for name in library_arguments(type(self)) if name.endswith("_nonlinearity")]

    def _built_in_arguments(self) -> dict[str, Any]:
        arguments = super()._built_in_arguments()
        for name in self._nonlinearities:
            if callable(arguments[name]):
                arguments[name] = self.backend.activation_name(arguments[name]) or arguments[name]
        for name in _INITIALIZERS:
            if callable(arguments[name]):  # A copy is given the weights, so the default will do.
                arguments[name] = getattr(built_in_base(type(self)), name)
        return arguments

    def _activation(
        self, setting: str, layer: str, shape: tuple[int, ...]
    ) -> Callable[[Tensor], Tensor] | None:
        """The nonlinearity that the argument `setting` gives to a layer with outputs of `shape`."""
        b, given = self.backend, getattr(self, setting)
        if given is None:
            return None
        name = b.activation_name(given) if callable(given) else given
        if name:
            return b.activations[name.lower()]
        try:
            with b.no_grad(), b.on_device():
                function = given() if isinstance(given, type | PerLayer) else given
                if b.is_module(function):
                    b.place_network(function)
                probe = b.tensor(np.zeros((2, *shape)))
                result = function(probe)  # This call also builds lazy layers.
            if b.tensor(result) is not result:
                raise TypeError(f"it gave a {type(result)}")
        except Exception as error:  # A user's function may raise anything.
            raise ConfigError(
                f"{setting} {given!r} must take and give a {b.name} tensor, but failed: {error}"
            ) from error
        if function is not given and b.is_module(function):
            setattr(self, f"{layer}_activation", function)  # So that its weights are trained.
        return function

    def _add_weights(
        self, name: str, initializer: Initializer, shape: tuple[int, ...], fans: tuple[int, int]
    ) -> None:
        """Add a variable. `fans` are the layer's numbers of inputs and outputs."""
        self._check_weight_count(f"{name} of shape {shape}", math.prod(shape))
        self._add_drawn(name, functools.partial(initial_values, initializer, shape, fans))

    def _check_weight_count(self, part: str, count: int) -> None:
        """Refuse an absurdly large network, which sizes within their own limits can still give."""
        if count > MAX_WEIGHTS:
            sizes = [f"{name}={value}" for name in _SIZES if (value := vars(self).get(name))]
            raise ConfigError(
                f"{self.name} would have {count:,} weights in its {part}, and the limit is "
                f"{MAX_WEIGHTS:,}. Make it smaller: it has {', '.join(sizes) or 'large inputs'}."
            )

    def _add_filled(self, name: str, value: float, size: int) -> None:
        self.add_variable(name, np.full(size, value))

    def _norm_at(self, position: str, layer: str, size: int) -> "LayerNorm | None":
        """The normalisation of a hidden layer, if it belongs at this position."""
        is_wanted = self.layer_normalization and self.layer_norm_position == position
        return LayerNorm(self, f"{layer}_norm", size) if is_wanted else None

    def _dense(self, name: str, n_inputs: int, n_outputs: int, *, hidden: bool = False) -> "Dense":
        return Dense(self, name, n_inputs, n_outputs, hidden=hidden)

    def _hidden_layers(self, n_inputs: int, name: str = "hidden") -> "Stack":
        shapes = itertools.pairwise([n_inputs, *(self.hidden_sizes or ())])
        self._check_weight_count("hidden layers", sum(map(math.prod, shapes)))
        layers = []
        for i, width in enumerate(self.hidden_sizes or ()):
            layers.append(self._dense(f"{name}_{i}", n_inputs, width, hidden=True))
            n_inputs = width
        return Stack(layers, n_inputs)


# The base of a mixin such as `Convolutional`, which tells type checkers what it is mixed into. As a
# real base, `Layered` would put its own defaults over those of the policy or Q-function.
if TYPE_CHECKING:
    LayeredMixin = Layered
else:
    LayeredMixin = object


class LayerNorm:
    """Normalises over the last axis. Its scale and offset are variables of the owner."""

    def __init__(self, owner: Layered, name: str, size: int) -> None:
        self._owner = owner
        self._scale_name, self._offset_name = f"{name}_scale", f"{name}_offset"
        owner._add_filled(self._scale_name, 1.0, size)
        owner._add_filled(self._offset_name, 0.0, size)

    def __call__(self, x: Tensor) -> Tensor:
        owner, b = self._owner, self._owner.backend
        x = x - b.mean(x, -1, keepdims=True)
        x = x / b.sqrt(b.mean(b.square(x), -1, keepdims=True) + 1e-5)
        return x * getattr(owner, self._scale_name) + getattr(owner, self._offset_name)


class Layer:
    """What dense and convolutional layers share.

    A layer is a plain object, not a module. Its weights are variables of the component that owns
    it, so that they have the same names on every back end.

    Args:
        fans: The numbers of inputs and outputs, for the initialisers.
        hidden: Whether the owner's `hidden_*` arguments apply, or its `output_*` arguments.
        nonlinearity: The name of the owner's argument to use instead of the usual nonlinearity.
    """

    def __init__(
        self,
        owner: Layered,
        name: str,
        kernel_shape: tuple[int, ...],
        fans: tuple[int, int],
        output_shape: tuple[int, ...],
        *,
        hidden: bool,
        nonlinearity: str | None = None,
    ) -> None:
        self.owner = owner
        n_outputs = output_shape[-1]
        self.kernel_name, self.bias_name = f"{name}_kernel", f"{name}_bias"
        role = "hidden" if hidden else "output"
        owner._add_weights(self.kernel_name, getattr(owner, f"{role}_w_init"), kernel_shape, fans)
        owner._add_weights(self.bias_name, getattr(owner, f"{role}_b_init"), (n_outputs,), fans)
        setting = nonlinearity or f"{role}_nonlinearity"
        self.activation = owner._activation(setting, name, output_shape)
        self._norm = owner._norm_at("sums", name, n_outputs) if hidden else None

    def finish(self, x: Tensor) -> Tensor:
        """Normalise over the last axis, if asked to, and apply the nonlinearity."""
        if self._norm:
            x = self._norm(x)
        return x if self.activation is None else self.activation(x)


class Dense(Layer):
    """A fully connected layer, with a kernel of shape (inputs, outputs)."""

    def __init__(
        self,
        owner: Layered,
        name: str,
        n_inputs: int,
        n_outputs: int,
        *,
        hidden: bool = False,
        nonlinearity: str | None = None,
    ) -> None:
        shape = (n_inputs, n_outputs)
        super().__init__(
            owner, name, shape, shape, (n_outputs,), hidden=hidden, nonlinearity=nonlinearity
        )
        self._input_norm = owner._norm_at("inputs", name, n_inputs) if hidden else None
        self._output_norm = owner._norm_at("outputs", name, n_outputs) if hidden else None

    def affine(self, x: Tensor) -> Tensor:
        owner = self.owner
        kernel, bias = getattr(owner, self.kernel_name), getattr(owner, self.bias_name)
        rank = len(x.shape)
        if rank == 1:  # TensorFlow multiplies only matrices.
            return owner.backend.linear(x[None], kernel, bias)[0]
        if len(kernel.shape) > rank:  # One kernel for each task. The rows are sorted by task.
            x = owner.backend.reshape(x, (kernel.shape[0], -1, x.shape[-1]))
        return owner.backend.linear(x, kernel, bias)

    def __call__(self, x: Tensor) -> Tensor:
        x = self.finish(self.affine(self._input_norm(x) if self._input_norm else x))
        return self._output_norm(x) if self._output_norm else x


class Stack:
    """Layers that are applied one after another."""

    def __init__(self, layers: Sequence[Callable[[Tensor], Tensor]], n_outputs: int) -> None:
        self.layers = layers
        self.n_outputs = n_outputs

    def __call__(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x
