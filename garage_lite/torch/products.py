"""Chooses between MKL, which is torch's default, and oneDNN for a dense layer's product.

The two round differently. So the choice follows from the CPU and the shapes, never from a timing.
"""

from typing import Any

import torch

from garage_lite.torch import precision, private

_KERNEL = "torch:ops.mkldnn._linear_pointwise.default"
#: oneDNN takes about 30 µs to start and to rearrange its operands, so it slows smaller products.
_FEWEST_MULTIPLICATIONS = 2**23
_SHORTEST_SIDE = 32


def affine(x: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """`x @ kernel + bias`, for matrices."""
    is_large = x.numel() * kernel.shape[1] >= _FEWEST_MULTIPLICATIONS
    if is_large and _suits_onednn(x, kernel, bias):
        return _OneDnnAffine.apply(x, kernel, bias)
    return x @ kernel if bias is None else torch.addmm(bias, x, kernel)


def _suits_onednn(x: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor | None) -> bool:
    return (
        x.is_cpu
        and _mkl_is_at_half_speed()
        and min(*x.shape, *kernel.shape) >= _SHORTEST_SIDE
        and x.dtype is kernel.dtype is torch.float32
        and (bias is None or (bias.shape == kernel.shape[1:] and bias.is_contiguous()))
        and not (precision.is_bfloat16() or torch.is_autocast_enabled("cpu"))
        and not private.is_transformed()
        and bool(torch.backends.mkldnn.enabled)
        and private.find(_KERNEL) is not None
    )


def _mkl_is_at_half_speed() -> bool:
    """Whether this is an AMD CPU with AVX-512, which MKL uses only on Intel's CPUs."""
    features = torch.cpu.get_capabilities()
    is_amd_with_avx512 = features.get("sse4a") and features.get("avx512_f")  # Only AMD has SSE4a.
    return bool(is_amd_with_avx512 and torch.backends.mkldnn.is_available())


def _multiply(x: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return private.find(_KERNEL)(x, weights, bias, "none", [], "")


# torch's compiler accepts oneDNN's kernel only with constant weights. So we wrap the kernel in an
# operator of our own, which the compiler calls without looking inside.
_library = torch.library.Library("garage_lite", "FRAGMENT")
_library.define("onednn_linear(Tensor x, Tensor weights, Tensor? bias) -> Tensor")
_library.impl("onednn_linear", _multiply, "CPU")
_library.impl("onednn_linear", torch.nn.functional.linear, "Meta")


def as_own_operator(
    x: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor | None, *no_activation: object
) -> torch.Tensor:
    """Call oneDNN's kernel through our own operator. torch's compiler is given this function."""
    return torch.ops.garage_lite.onednn_linear(x, weights, bias)


class _OneDnnAffine(torch.autograd.Function):
    """`affine` by oneDNN. Its derivatives call `affine` too, so second derivatives work."""

    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        ctx.save_for_backward(x, kernel)
        ctx.save_for_forward(x, kernel)
        is_dense = kernel.is_contiguous() or kernel.t().is_contiguous()
        weights = (kernel if is_dense else kernel.contiguous()).t()
        return _multiply(x.contiguous(), weights, bias)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (x, kernel), is_needed = ctx.saved_tensors, ctx.needs_input_grad
        return (
            affine(gradient, kernel.t(), None) if is_needed[0] else None,
            affine(x.t(), gradient, None) if is_needed[1] else None,
            gradient.sum(0) if is_needed[2] else None,
        )

    @staticmethod
    def jvp(ctx: Any, *changes: torch.Tensor) -> torch.Tensor:
        (x, kernel), (of_x, of_kernel, of_bias) = ctx.saved_tensors, changes
        return affine(of_x, kernel, of_bias) + affine(x, of_kernel, None)
