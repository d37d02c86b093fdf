"""An optimizer, with the passes and minibatches in which it goes over a batch."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from garage_lite.algos.on_policy.solvers import Descent, NaturalStep
from garage_lite.compat._functions import read_optimizer
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import OptimizerChoice
from garage_lite.compat.torch._optimizer_settings import optimizer_settings
from garage_lite.compat.torch.optimizers.conjugate_gradient_optimizer import (
    ConjugateGradientOptimizer,
)
from garage_lite.core import ConfigError, Optimizer
from garage_lite.core.settings import Count, Natural, check
from garage_lite.core.tree import Tree


class OptimizerWrapper:
    """An optimizer for a module, with the passes and minibatches that it takes over a batch.

    Your own algorithm can call its methods. The built-in ones only read its settings, but follow
    changes to the rate in `_optimizer.param_groups`, so torch's schedulers work.

    Args:
        optimizer: A class, or a pair of a class and a dict of its arguments.
        max_optimization_epochs: Passes over each batch.
        minibatch_size: By default a pass is one step on the whole batch.
    """

    def __init__(
        self,
        optimizer: OptimizerChoice,
        module: torch.nn.Module,
        max_optimization_epochs: int = 1,
        minibatch_size: int | None = None,
    ) -> None:
        self._class, self._keywords = read_optimizer(optimizer)
        self._module = module
        # One of torch's optimizers or a `ConjugateGradientOptimizer`, whose `step` differs.
        self._optimizer: Any = self._class(module.parameters(), **self._keywords)
        self._first_optimizer = self._optimizer
        self._max_optimization_epochs = check(
            "max_optimization_epochs", max_optimization_epochs, Natural
        )
        self._minibatch_size = check("minibatch_size", minibatch_size, Count | None)

    def get_minibatch(self, *inputs: Tree) -> Iterator[list[Tree]]:
        """For each step of each pass, the same randomly chosen rows of every input."""
        size = self._minibatch_size
        for _ in range(self._max_optimization_epochs):
            if size is None:
                yield list(inputs)
                continue
            order = np.random.permutation(len(inputs[0]))
            for rows in np.split(order, range(size, len(order), size)):
                yield [column[rows] for column in inputs]

    def zero_grad(self) -> None:
        self._optimizer.zero_grad()

    def step(self, **closure: Callable[[], object]) -> None:
        self._optimizer.step(**closure)


class WrapperLink:
    """Passes changes of an `OptimizerWrapper`'s learning rate on to the core's optimizer."""

    def __init__(self, wrapper: OptimizerWrapper) -> None:
        self._wrapper = wrapper
        first = wrapper._first_optimizer
        self._obeyed = self._settings() | {"_optimizer": first}
        if isinstance(first, torch.optim.Optimizer):
            self._obeyed |= {**first.defaults, "number of param_groups": 1}

    def pass_changes_to(self, optimizer: Optimizer | None) -> None:
        """Obey a new rate, and refuse any other change."""
        for name, value in self._settings().items():
            if value == self._obeyed.get(name):
                continue
            if name != "lr" or optimizer is None or not optimizer.follows_lr:
                raise ConfigError(
                    f"An OptimizerWrapper's {name} was changed, which a built-in algorithm cannot "
                    "follow. Build the wrapper with that setting, and a new algorithm with it."
                )
            optimizer.lr = self._obeyed[name] = float(value)
        # Or torch's schedulers would warn that the optimizer has never taken a step.
        self._wrapper._optimizer._opt_called = True

    def _settings(self) -> dict[str, Any]:
        optimizer = self._wrapper._optimizer
        found = {
            "_optimizer": optimizer,
            "_max_optimization_epochs": self._wrapper._max_optimization_epochs,
            "_minibatch_size": self._wrapper._minibatch_size,
        }
        if isinstance(optimizer, torch.optim.Optimizer):
            groups = optimizer.param_groups
            found["number of param_groups"] = len(groups)
            found |= {name: groups[0][name] for name in optimizer.defaults if name in groups[0]}
        return found


def solver_of(wrapper: OptimizerWrapper, module: object, argument: str) -> Descent | NaturalStep:
    """The core's solver for a wrapper, which was passed as `argument` to train `module`."""
    if type(wrapper) is not OptimizerWrapper:
        advice = (
            "It must be a plain OptimizerWrapper(optimizer, module), since only its settings are "
            "read. To change the step itself, give that your own subclass of torch.optim.Optimizer."
        )
        refuse("An algorithm", argument, wrapper, advice)
    if wrapper._module is not module:
        network = argument.removesuffix("_optimizer").replace("vf", "value function")
        raise ConfigError(
            f"{argument} wraps another module than the algorithm's {network}. Build it on the "
            f"whole {network}. To train only a part, call requires_grad_(False) on the rest."
        )
    n_passes, size = wrapper._max_optimization_epochs, wrapper._minibatch_size
    if not isinstance(wrapper._optimizer, ConjugateGradientOptimizer):
        settings = optimizer_settings(wrapper._class, **wrapper._keywords)
        return Descent(optimizer=settings, n_passes=n_passes, minibatch_size=size)
    advice = "A ConjugateGradientOptimizer takes one step on the whole batch: leave it out."
    if n_passes != 1:
        refuse(wrapper, "max_optimization_epochs", n_passes, advice)
    if size is not None:
        refuse(wrapper, "minibatch_size", size, advice)
    return wrapper._optimizer.to_core()
