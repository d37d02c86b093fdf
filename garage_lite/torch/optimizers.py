"""Optimizers on torch."""

import torch

from garage_lite.core import Backend, Optimizer, Tensor, get_backend, tree
from garage_lite.core.optimizer import Moments

__all__ = ["Adam"]


class Adam(Optimizer):
    """Calls torch's fused kernel directly, as `torch.optim` costs more than a small MLP's step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._moments = [[torch.zeros_like(v) for v in self._variables] for _ in range(2)]
        self._steps = torch.zeros((), dtype=torch.int64, device=self.device)

    @property
    def backend(self) -> Backend:
        return get_backend("torch", self.device)

    @property
    def steps(self) -> int:
        return int(self._steps)

    def _get_moments(self) -> Moments:
        return tree.copy(self.backend.arrays(self._moments))

    def _set_moments(self, moments: Moments) -> None:
        tree.map_leaves(self.backend.assign, self._moments, moments)

    def _set_steps(self, steps: int) -> None:
        self._steps.fill_(steps)

    def _apply(self, gradients: list[Tensor], lr: Tensor) -> Tensor:
        # The kernel walks memory, so each gradient must be laid out as its variable is.
        gradients = [
            gradient
            if gradient.stride() == variable.stride()
            else torch.empty_like(variable).copy_(gradient)
            for gradient, variable in zip(gradients, self._variables, strict=True)
        ]
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        if self.max_grad_norm is not None:
            gradients = list(
                torch._foreach_div(gradients, (norm / self.max_grad_norm).clamp(min=1.0))
            )
        with torch.no_grad():
            torch._fused_adam_(
                self._variables,
                gradients,
                self._moments[0],
                self._moments[1],
                [],
                [self._steps.add_(1).float()] * len(gradients),
                lr=lr,
                beta1=self.beta1,
                beta2=self.beta2,
                weight_decay=0.0,
                eps=self.epsilon,
                amsgrad=False,
                maximize=False,
            )
        return norm
