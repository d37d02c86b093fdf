"""Turns a list of recorded operations into fused native code, with torch's compiler."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from garage_lite.core import Tensor, tree
from garage_lite.torch.script import Operation, Slot, substitute


def build(
    operations: Sequence[Operation],
    inputs: Sequence[Tensor],
    outside: Sequence[Tensor],
    results: list[Slot],
) -> Callable[[Sequence[Tensor]], Sequence[Tensor]]:
    """The operations include the backward pass, so the compiler sees the whole update at once."""
    from torch import _inductor  # It takes seconds.
    from torch.fx.experimental.proxy_tensor import make_fx

    numbers = [*range(len(inputs)), *range(-1, -len(outside) - 1, -1)]
    held = [tensor.detach() for tensor in outside]

    def interpret(*tensors: Tensor) -> list[Tensor]:
        values = dict(zip(numbers, tensors, strict=True))
        for operation in operations:
            given = operation.args, operation.kwargs
            args, kwargs = substitute(given, Slot, lambda slot: values[slot.number])
            op = _WRITTEN_OUT.get(operation.op.overloadpacket, operation.op)
            made = [x for x in tree.leaves(op(*args, **kwargs)) if isinstance(x, torch.Tensor)]
            values.update(zip(operation.results, made, strict=True))
        return [values[slot.number] for slot in results]

    with torch.no_grad():
        graph = make_fx(interpret, tracing_mode="fake")(*inputs, *held)
        options = {"cpp_wrapper": True, "compile_threads": 1}
        function = _inductor.compile(graph, [*inputs, *held], options)

    addresses = [tensor.data_ptr() for tensor in held]

    def run(inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if addresses != (current := [tensor.data_ptr() for tensor in outside]):
            # Assigning a tensor's `data` gives it other memory.
            held[:], addresses[:] = [tensor.detach() for tensor in outside], current
        with torch.no_grad():
            return function(*inputs, *held)

    return run


def _adam(
    *groups: Any,
    lr: Any,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    is_decoupled: bool = False,
    **unused: Any,
) -> None:
    variables, gradients, firsts, seconds, _, steps = groups

    def corrections(step: Tensor) -> Tensor:
        first_bias, second_bias = (1 - beta ** step.double() for beta in (beta1, beta2))
        # Stacking stores them. Or the compiler would work them out again for every weight.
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


# The compiler cannot look into these kernels, and would call each from Python.
_WRITTEN_OUT: dict[Any, Callable[..., Any]] = {
    torch.ops.aten._fused_adam_: _adam,
    torch.ops.aten._fused_adamw_: functools.partial(_adam, is_decoupled=True),
    torch.ops.aten._foreach_norm: lambda tensors, *order, **options: [
        torch.linalg.vector_norm(tensor, *order, **options) for tensor in tensors
    ],
}
