"""Looks up torch's fused kernels, and gives the same formulas in plain operations.

The plain forms take over if torch drops a kernel, and are what torch's compiler can fuse.
"""

import functools
from collections.abc import Callable, Sequence

import torch

from garage_lite.torch import private
from garage_lite.torch.operations import Tensors


def for_each(
    method: str, tensors: Tensors, *others: Tensors | torch.Tensor | float, **options: float
) -> list[torch.Tensor]:
    """Call a method of each tensor, in one kernel. A list argument has one item per tensor."""
    if kernel := private.find(f"torch:_foreach_{method}"):
        return list(kernel(tensors, *others, **options) or ())
    columns = [each if isinstance(each, Sequence) else [each] * len(tensors) for each in others]
    rows = zip(tensors, *columns, strict=True)
    return [getattr(tensor, method)(*arguments, **options) for tensor, *arguments in rows]


def adam_kernel(kind: str) -> Callable[..., None]:
    """The fused kernel of "adam" or "adamw". It takes the arguments of `plain_adam`."""
    plain = functools.partial(plain_adam, is_decoupled=kind == "adamw")
    return private.find(f"torch:_fused_{kind}_") or plain


def plain_adam(
    *groups: Tensors,
    lr: torch.Tensor | float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    is_decoupled: bool = False,
    **unused: object,
) -> None:
    """One step of Adam in place, with the signature of `torch._fused_adam_`.

    Args:
        groups: Six lists: the weights, their gradients, their first and second moments, an unused
            list, and the number of steps that each weight has taken.
        is_decoupled: Apply the weight decay as AdamW does.
    """
    variables, gradients, firsts, seconds, _, steps = groups

    def corrections(step: torch.Tensor) -> torch.Tensor:
        first_bias, second_bias = (1 - beta ** step.double() for beta in (beta1, beta2))
        # Stacking makes the compiler store these, rather than compute them again for every weight.
        return torch.stack([lr / first_bias, second_bias.rsqrt()]).float()

    distinct = {id(step): step for step in steps}
    by_step = {key: tuple(corrections(step)) for key, step in distinct.items()}
    for variable, gradient, first, second, step in zip(
        variables, gradients, firsts, seconds, steps, strict=True
    ):
        step_size, second_scale = by_step[id(step)]
        if weight_decay and is_decoupled:
            variable.mul_(1 - lr * weight_decay)
        elif weight_decay:
            gradient = gradient + weight_decay * variable
        first.mul_(beta1).add_((1 - beta1) * gradient)
        second.mul_(beta2).add_((1 - beta2) * gradient * gradient)
        variable.sub_(step_size * first / (second.sqrt() * second_scale + eps))


def plain_tanh(x: torch.Tensor) -> torch.Tensor:
    """tanh to six digits. Compiled for a CPU, it is faster than `torch.tanh`."""
    if not (x.is_cpu and x.dtype is torch.float32):
        return x.tanh()
    # Near zero the quotient loses digits, and Taylor's series takes over.
    s = x * x
    series = x * (1 + s * (-1 / 3 + s * (2 / 15 + s * (-17 / 315 + s * (62 / 2835)))))
    return torch.where(x.abs() < 0.3, series, 1 - 2 / ((2 * x).exp() + 1))
