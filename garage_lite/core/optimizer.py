"""Adam with one formula and one state layout on every back end."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from garage_lite.core.backend import Backend, Tensor
from garage_lite.core.blueprint import Configurable, configurable
from garage_lite.core.errors import ConfigError, StateError
from garage_lite.core.settings import Fraction, NonNegative, Positive
from garage_lite.core.state import State

#: The first and the second moments, each with an array for every variable.
Moments = list[list[np.ndarray]]


@configurable
class Optimizer(Configurable, abc.ABC):
    """Adam as in Kingma and Ba's Algorithm 1. Make one with `backend.optimizer(*modules)`.

    Attributes:
        modules: Components, or the framework's own modules. Shared variables count once.
        max_grad_norm: Scale the gradients down so that their joint norm is at most this.
    """

    modules: Sequence[Any] = field(kw_only=False)
    lr: NonNegative = 1e-3
    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    epsilon: Positive = 1e-8
    max_grad_norm: Positive | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        super().__post_init__()
        unique: dict[int, tuple[str, Tensor]] = {}
        for position, module in enumerate(self.modules):
            for name, variable in self.backend.variables(module, trainable_only=True).items():
                unique.setdefault(id(variable), (f"{position}.{name}", variable))
        if not unique:
            raise ConfigError("The optimizer was given no trainable variables.")
        self._names = [name for name, _ in unique.values()]
        self._variables = [variable for _, variable in unique.values()]

    @property
    @abc.abstractmethod
    def backend(self) -> Backend: ...

    @property
    @abc.abstractmethod
    def steps(self) -> int:
        """How many steps it has taken."""

    def minimize(
        self, loss_fn: Callable[[], Any], *, lr: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Take one step down the loss.

        Args:
            loss_fn: Returns the loss, or the loss and a dict of metrics.
            lr: The learning rate for this step, if it is scheduled.

        Returns:
            The metrics, with `Loss` and `GradNorm` (before clipping) added.
        """
        metrics: dict[str, Tensor] = {}

        def loss_alone() -> Tensor:
            result = loss_fn()
            loss, extra = result if isinstance(result, tuple) else (result, {})
            metrics.update(extra, Loss=loss)
            return loss

        gradients = self.backend.gradients(loss_alone, self._variables)
        metrics = {name: self.backend.stop_gradient(value) for name, value in metrics.items()}
        metrics["GradNorm"] = self._apply(gradients, self.lr if lr is None else lr)
        return metrics

    def get_state(self) -> State:
        first, second = (dict(zip(self._names, each, strict=True)) for each in self._get_moments())
        return {"steps": self.steps, "first_moments": first, "second_moments": second}

    def set_state(self, state: State) -> None:
        moments = state["first_moments"], state["second_moments"]
        own = {n: tuple(v.shape) for n, v in zip(self._names, self._variables, strict=True)}
        for given in moments:
            shapes = {name: np.shape(value) for name, value in given.items()}
            if different := {name for name, _ in own.items() ^ shapes.items()}:
                raise StateError(
                    f"This optimizer state is for other variables: {sorted(different)}."
                )
        self._set_moments([[given[name] for name in self._names] for given in moments])
        self._set_steps(state["steps"])

    @abc.abstractmethod
    def _get_moments(self) -> Moments:
        """Copies."""

    @abc.abstractmethod
    def _set_moments(self, moments: Moments) -> None: ...

    @abc.abstractmethod
    def _set_steps(self, steps: int) -> None: ...

    @abc.abstractmethod
    def _apply(self, gradients: list[Tensor], lr: Tensor) -> Tensor:
        """Clip, step, and return the gradients' norm."""


def optimizers_of(algorithm: Any) -> list[Optimizer]:
    """Those among its own attributes."""
    parts = getattr(algorithm, "__dict__", {}).values()
    return [part for part in parts if isinstance(part, Optimizer)]
