"""The settings of gradient descent."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from garage_lite.algos.on_policy.solvers import Descent
from garage_lite.compat._facade import Facade
from garage_lite.compat._functions import _Default, read_optimizer
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import OptimizerChoice
from garage_lite.compat.tf._optimizer_settings import optimizer_settings
from garage_lite.core.settings import Count, Natural, NonNegative, check


class FirstOrderOptimizer(Facade):
    """Gradient descent, in several passes over each batch.

    Args:
        optimizer: A class, or a pair of a class and a dict of its arguments. By default Adam.
        learning_rate: By default 0.001. It may be a dict of all the arguments for `optimizer`.
        max_optimization_epochs: The most passes over a batch.
        tolerance: Stop after a pass that changes the loss by less than this.
        batch_size: For a policy, the episodes in a minibatch. None is the whole batch.
    """

    def __init__(
        self,
        optimizer: OptimizerChoice | None = None,
        learning_rate: float | Mapping[str, object] | None = None,
        max_optimization_epochs: int = 1000,
        tolerance: float = 1e-6,
        batch_size: int | None = 32,
        callback: Callable[..., object] | None = None,
        verbose: bool = False,
        name: str = "FirstOrderOptimizer",
    ) -> None:
        del verbose, name  # They affect only console messages and TF 1's graph.
        if callback is not None:
            advice = "Nothing is called between passes. The log has the loss before and after."
            refuse(self, "callback", callback, advice)
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.max_optimization_epochs = check(
            "max_optimization_epochs", max_optimization_epochs, Natural
        )
        self.tolerance = check("tolerance", tolerance, NonNegative)
        self.batch_size = check("batch_size", batch_size, Count | None)

    def to_core(self) -> Descent:
        rate = _Default(1e-3) if self.learning_rate is None else self.learning_rate
        keywords = rate if isinstance(rate, Mapping) else {"learning_rate": rate}
        chosen = self.optimizer or tf.compat.v1.train.AdamOptimizer
        optimizer_class, keywords = read_optimizer(chosen, **keywords)
        return Descent(
            optimizer=optimizer_settings(optimizer_class, **keywords),
            n_passes=self.max_optimization_epochs,
            minibatch_episodes=self.batch_size,
            tolerance=self.tolerance,
        )
