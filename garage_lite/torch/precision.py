"""Runs dense layers and convolutions in bfloat16, in users' networks as in ours.

Unlike under `torch.autocast`, each result is float32 again. So distributions and losses lose no
digits, and users' code meets no new dtype.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from garage_lite.core import Tensor, tree

#: A layer with fewer inputs or outputs stays float32. It would be no faster, and such layers are
#: the ones that take observations and give values, where digits matter most.
_NARROWEST_LAYER = 32
_CPU_FEATURES = ("avx512_bf16", "amx_bf16", "bf16")
_CONVOLUTIONS = {
    *(functional.conv1d, functional.conv2d, functional.conv3d),
    *(functional.conv_transpose1d, functional.conv_transpose2d, functional.conv_transpose3d),
}
#: For each matrix product, the position and the name of the argument that holds the weights.
_PRODUCTS: dict[object, tuple[int, str]] = {
    functional.linear: (1, "weight"),
    torch.addmm: (2, "mat2"),
    torch.Tensor.addmm: (2, "mat2"),
    torch.mm: (1, "mat2"),
    torch.Tensor.mm: (1, "mat2"),
    torch.bmm: (1, "mat2"),
    torch.Tensor.bmm: (1, "mat2"),
    torch.matmul: (1, "other"),
    torch.Tensor.matmul: (1, "other"),
    torch.Tensor.__matmul__: (1, "other"),
}

_is_on = contextvars.ContextVar("bfloat16", default=False)
is_bfloat16 = _is_on.get


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 instructions. Emulation is many times slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, _CPU_FEATURES))


@contextlib.contextmanager
def in_bfloat16(is_on: bool) -> Iterator[None]:
    """A scope that switches bfloat16 on or off. It can be nested."""
    is_new = is_on and not is_bfloat16()
    token = _is_on.set(is_on)
    try:
        with _CastingMode() if is_new else contextlib.nullcontext():
            yield
    finally:
        _is_on.reset(token)


class _CastingMode(TorchFunctionMode):
    """Casts the arguments of wide layers to bfloat16, and their results back to float32."""

    def __torch_function__(
        self,
        function: Callable[..., Tensor],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if not (is_bfloat16() and _is_wide_layer(function, args, kwargs)):
            return function(*args, **kwargs)
        args, kwargs = tree.map_leaves(_to_bfloat16, (args, kwargs))
        return function(*args, **kwargs).float()


def _is_wide_layer(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> bool:
    """Whether this call is a float32 convolution, or a product that is wide enough to gain."""
    if function in _PRODUCTS:
        position, name = _PRODUCTS[function]
        weights = args[position] if position < len(args) else kwargs.get(name)
        sides = weights.shape[-2:] if isinstance(weights, torch.Tensor) else ()
        if len(sides) < 2 or min(sides) < _NARROWEST_LAYER or "out" in kwargs:
            return False
    elif function not in _CONVOLUTIONS:
        return False
    tensors = filter(torch.is_tensor, tree.leaves((args, kwargs)))
    return all(tensor.dtype is torch.float32 for tensor in tensors)


def _to_bfloat16(value: object) -> object:
    return value.bfloat16() if isinstance(value, torch.Tensor) else value
