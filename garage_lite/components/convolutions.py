"""Convolutional layers, and the arguments that describe them."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from garage_lite.components.layers import Dense, Layer, Layered, LayeredMixin, Nonlinearity, Stack
from garage_lite.core import Backend, ConfigError, Tensor, configurable
from garage_lite.core.backend import Pair
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import MAX_WIDTH, Natural, Width, at_most, check

_NATURE_FILTERS = ((32, (8, 8)), (64, (4, 4)), (64, (3, 3)))
_NATURE_STRIDES = (4, 2, 1)
_PadMode: TypeAlias = Literal["reflect", "edge", "wrap"]
#: NumPy's name for each `padding_mode`. The convolution itself pads with zeros.
_NUMPY_PAD_MODES: dict[str, _PadMode | None] = {
    "zeros": None,
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}
#: One number for all layers, or a size for each.
_PerLayer: TypeAlias = int | Sequence[int | Pair]
_Padding = Annotated[Natural, at_most(MAX_WIDTH)]


@configurable
class Convolutional(LayeredMixin):
    """A mixin with the arguments of a network's convolutions. By default it is the Nature CNN.

    A size is one number, or (height, width). `kernel_sizes`, `strides` and `paddings` take a size
    for each layer, or one number for all layers.

    Attributes:
        filters: (channels, kernel size) for each layer. Or give `hidden_channels` and
            `kernel_sizes`.
        padding: "VALID" (the default) or "SAME", which applies to pooling too. Or give `paddings`.
        padding_mode: "zeros", "reflect", "replicate" or "circular".
        max_pooling: Pool after each layer, over `pool_shapes` with `pool_strides`.
        image_format: "NHWC" or "NCHW", where the space does not make it clear.
        image_layer_size: The width of a dense layer that follows each image's convolutions, before
            the parts of the observation are joined.
        image_nonlinearity: For that layer and the convolutions. By default `hidden_nonlinearity`.
    """

    filters: Sequence[tuple[int, int | Pair]] | None = None
    hidden_channels: Sequence[int] | None = None
    kernel_sizes: int | Sequence[int | Pair] | None = None
    strides: int | Sequence[int | Pair] | None = None
    padding: str | None = None
    paddings: int | Sequence[int | Pair] | None = None
    padding_mode: str = "zeros"
    max_pooling: bool = False
    pool_shapes: int | Pair = (2, 2)
    pool_strides: int | Pair = (2, 2)
    image_format: str | None = None
    image_layer_size: Width | None = None
    image_nonlinearity: Nonlinearity = None
    hidden_nonlinearity: Nonlinearity = "relu"

    default_hidden_sizes: ClassVar[tuple[int, ...]] = (512,)


class _Window(NamedTuple):
    """How a kernel or a pool moves over an image. `padding` is None for "SAME"."""

    size: Pair
    strides: Pair
    padding: Pair | None

    def fit(self, name: str, image: Pair) -> tuple[tuple[Pair, Pair], Pair]:
        """The padding on each side, and the size of the result."""
        sides, result = [], []
        for axis in range(2):
            size, stride, extent = self.size[axis], self.strides[axis], image[axis]
            if self.padding is None:
                total = max((math.ceil(extent / stride) - 1) * stride + size - extent, 0)
            else:
                total = 2 * self.padding[axis]
            if size > extent + total:
                raise ConfigError(
                    f"In {name}, a {self.size[0]}x{self.size[1]} kernel does not fit the "
                    f"{image[0]}x{image[1]} input. Use smaller kernels or strides, fewer layers, "
                    "or padding='SAME'."
                )
            sides.append((total // 2, total - total // 2))
            result.append((extent + total - size) // stride + 1)
        return (sides[0], sides[1]), (result[0], result[1])


class _Convolution(Layer):
    def __init__(
        self, owner: Convolutional, name: str, image: Pair, channels: Pair, window: _Window
    ) -> None:
        self._strides = window.strides
        self._mode = _NUMPY_PAD_MODES[owner.padding_mode]
        self._padding, self.image = window.fit(f"layer {name}", image)
        n_inputs, n_outputs = channels
        area = math.prod(window.size)
        shape = (n_outputs, *window.size, n_inputs)
        fans = (n_inputs * area, n_outputs * area)
        super().__init__(
            owner,
            name,
            shape,
            fans,
            (*self.image, n_outputs),
            hidden=True,
            nonlinearity=_nonlinearity(owner),
        )

    def __call__(self, x: Tensor) -> Tensor:
        owner, padding = self.owner, self._padding
        if self._mode:
            x, padding = _pad(owner.backend, x, padding, self._mode), ((0, 0), (0, 0))
        kernel, bias = getattr(owner, self.kernel_name), getattr(owner, self.bias_name)
        return self.finish(owner.backend.conv2d(x, kernel, bias, self._strides, padding))


class _MaxPool:
    def __init__(self, owner: Layered, name: str, image: Pair, window: _Window) -> None:
        self._owner = owner
        self._window = window
        self._padding, self.image = window.fit(f"the pooling after layer {name}", image)

    def __call__(self, x: Tensor) -> Tensor:
        b = self._owner.backend
        padded = _pad(b, x, self._padding, "edge")  # A repeated edge changes no maximum.
        return b.max_pool(padded, self._window.size, self._window.strides)


def _pad(backend: Backend, x: Tensor, padding: tuple[Pair, Pair], mode: _PadMode) -> Tensor:
    for axis, sides in enumerate(padding, start=1):
        if any(sides):
            indices = np.pad(np.arange(x.shape[axis]), sides, mode)
            x = backend.take(x, backend.tensor(indices), axis)
    return x


def convolution_stack(
    owner: Convolutional, prefix: str, shape: Sequence[int], image_format: str
) -> Stack:
    """Layers that turn a batch of images into rows, flattened in NHWC order on every back end."""
    layers: list[Callable[[Tensor], Tensor]] = []
    if len(shape) == 2:
        layers.append(lambda x: x[..., None])
        shape = (*shape, 1)
    elif len(shape) == 4:  # The frames become channels, oldest first, as `StackFrames` has them.
        order = (0, 3, 4, 1, 2) if image_format == "NCHW" else (0, 2, 3, 1, 4)
        height, width, n_frames, n_colours = (shape[axis - 1] for axis in order[1:])
        shape = folded = (height, width, n_frames * n_colours)
        layers.append(lambda x: owner.backend.transpose(x, order))
        layers.append(lambda x: owner.backend.reshape(x, (-1, *folded)))
    elif image_format == "NCHW":
        layers.append(lambda x: owner.backend.transpose(x, (0, 2, 3, 1)))
        shape = (*shape[1:], shape[0])
    image, n_inputs = (shape[0], shape[1]), shape[2]
    for i, (n_outputs, window) in enumerate(_plan(owner)):
        name = f"{prefix}conv_{i}"
        convolution = _Convolution(owner, name, image, (n_inputs, n_outputs), window)
        layers.append(convolution)
        image, n_inputs = convolution.image, n_outputs
        if owner.max_pooling:
            size = _pair("pool_shapes", owner.pool_shapes)
            strides = _pair("pool_strides", owner.pool_strides)
            padding = None if window.padding is None else (0, 0)
            pool = _MaxPool(owner, name, image, _Window(size, strides, padding))
            layers.append(pool)
            image = pool.image
    n_features = math.prod(image) * n_inputs
    layers.append(lambda x: owner.backend.reshape(x, (-1, n_features)))
    if (n_units := owner.image_layer_size) is not None:
        name, setting = f"{prefix}image_layer", _nonlinearity(owner)
        layers.append(Dense(owner, name, n_features, n_units, hidden=True, nonlinearity=setting))
    return Stack(layers, n_units or n_features)


def _nonlinearity(options: Convolutional) -> str:
    """The name of the argument that gives the nonlinearity of an image's layers."""
    return "hidden_nonlinearity" if options.image_nonlinearity is None else "image_nonlinearity"


def _plan(options: Convolutional) -> list[tuple[int, _Window]]:
    """Each layer's channels and window, from `filters` or from the separate arguments."""
    channels, kernels, default_strides = _channels_and_kernels(options)
    n = len(channels)
    if str(options.padding_mode) not in _NUMPY_PAD_MODES:
        raise ConfigError(unknown_name("padding_mode", options.padding_mode, _NUMPY_PAD_MODES))
    if options.padding is not None and options.paddings is not None:
        raise ConfigError("Give either padding or paddings, not both.")
    padding = str(options.padding or "VALID").upper()
    if padding not in ("SAME", "VALID"):
        raise ConfigError(unknown_name("padding", options.padding, ("SAME", "VALID")))
    paddings = 0 if options.paddings is None else options.paddings
    windows = zip(
        _per_layer("kernel_sizes", kernels, n),
        _per_layer("strides", default_strides if options.strides is None else options.strides, n),
        [None] * n if padding == "SAME" else _per_layer("paddings", paddings, n),
        strict=True,
    )
    setting = "filters" if options.hidden_channels is None else "hidden_channels"
    widths = [check(f"In {setting}, a layer's channels", width, Width) for width in channels]
    return list(zip(widths, (_Window(*window) for window in windows), strict=True))


def _channels_and_kernels(options: Convolutional) -> tuple[Sequence[int], _PerLayer, _PerLayer]:
    """The layers' channels, their kernel sizes, and the strides to use if none are given."""
    channels, kernels, filters = options.hidden_channels, options.kernel_sizes, options.filters
    if channels is not None and kernels is not None and filters is None:
        return np.array(channels, ndmin=1).tolist(), kernels, 1
    if channels is not None or kernels is not None:
        raise ConfigError("Give either filters, or both hidden_channels and kernel_sizes.")
    try:
        widths, sizes = zip(*(_NATURE_FILTERS if filters is None else filters), strict=True)
    except (TypeError, ValueError):
        raise ConfigError(
            f"filters must be like ((32, (8, 8)), (64, (4, 4))), not {filters!r}."
        ) from None
    return widths, sizes, _NATURE_STRIDES if filters is None else 1


def _per_layer(name: str, value: _PerLayer, n_layers: int) -> list[Pair]:
    values = _repeated(value, n_layers)
    if len(values) != n_layers:
        raise ConfigError(
            f"{name} has {len(values)} entries for {n_layers} convolutions: "
            "give one for each, or one number for all."
        )
    return [_pair(name, entry) for entry in values]


def _repeated(value: object, count: int) -> list[object]:
    """The entries of a sequence or an array, or else `count` times the single value."""
    return list(value) if np.iterable(value) else [value] * count


def _pair(name: str, value: object) -> Pair:
    sizes = _repeated(value, 2)
    if len(sizes) != 2:
        raise ConfigError(f"{name} takes one number or (height, width), not {value!r}.")
    kind = _Padding if name == "paddings" else Width
    return check(name, sizes[0], kind), check(name, sizes[1], kind)
