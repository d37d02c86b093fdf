"""The settings of the algorithms that take trust-region steps, such as TRPO."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from garage_lite.algos.algorithm import Algorithm
from garage_lite.algos.trust_region import TrustRegion
from garage_lite.components import Component
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, Fraction, Natural, NonNegative
from garage_lite.core.tree import Tree


@configurable
class WithTrustRegion(Algorithm):
    """An algorithm that follows the natural gradient as far as `max_kl` allows.

    Attributes:
        cg_iterations: Conjugate-gradient iterations towards the natural gradient.
        cg_damping: Added to the diagonal of the Fisher matrix.
        backtrack_ratio: The line search multiplies the step by this, up to `max_backtracks` times.
        max_kl: The largest mean KL divergence between the policy before and after a step.
    """

    max_kl: Schedule = 0.01
    cg_iterations: Count = 10
    cg_damping: NonNegative = 0.1
    backtrack_ratio: Fraction = 0.8
    max_backtracks: Natural = 15

    _why_only_float32: ClassVar[str] = "its rounding would spoil the conjugate gradients"

    def trust_region_step(
        self,
        module: Component | Sequence[Component],
        loss: Callable[..., Tensor],
        divergence: Callable[..., Tensor],
        *data: Tree,
        line_search: bool = True,
    ) -> None:
        """Take one step of `TrustRegion` with this algorithm's settings, and log it.

        `loss` and `divergence` are methods of the algorithm. They are compiled, and get `data`.
        """
        compiled = self._compiled_methods

        def make() -> TrustRegion:
            methods = map(compiled.taking_schedules, (loss, divergence))
            return TrustRegion(module, *methods, optimize=self.compile)

        report = compiled.get((loss, divergence), make).step(
            *data,
            compiled.schedule_values(),
            limit=self.scheduled("max_kl"),
            n_iterations=self.cg_iterations,
            damping=self.cg_damping,
            backtrack_ratio=self.backtrack_ratio,
            max_backtracks=self.max_backtracks,
            line_search=line_search,
        )
        self.record_metrics(report)
