"""Trust region policy optimisation (Schulman et al. 2015)."""

from garage_lite.algos.on_policy.base import Samples
from garage_lite.algos.on_policy.separate import SeparatelyTrained
from garage_lite.algos.trust_region import TrustRegion
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, Fraction, Natural, NonNegative

#: The parameters of the distributions that the batch's actions were drawn from.
Old = dict[str, Tensor]


@configurable
class TRPO(SeparatelyTrained):
    """For each batch, the best step whose mean KL divergence stays under `max_kl`.

    Attributes:
        cg_iterations: Conjugate-gradient iterations towards the natural gradient.
        cg_damping: Added to the diagonal of the Fisher matrix.
        backtrack_ratio: The line search shortens the step by this, up to `max_backtracks` times.
    """

    max_kl: Schedule = 0.01
    cg_iterations: Count = 10
    cg_damping: NonNegative = 0.1
    backtrack_ratio: Fraction = 0.8
    max_backtracks: Natural = 15

    def __post_init__(self) -> None:
        super().__post_init__()
        self._region = TrustRegion(self.policy, self._loss, self._kl, optimize=self.compile)
        self._compiled_parts = self._region.compiled

    def _improve(self, samples: Samples, progress: float) -> None:
        old = self.policy.infer("distribution_parameters", samples.inputs(0))
        metrics = self._region.step(
            samples,
            old,
            limit=value_at(self.max_kl, progress),
            n_iterations=self.cg_iterations,
            damping=self.cg_damping,
            backtrack_ratio=self.backtrack_ratio,
            max_backtracks=self.max_backtracks,
        )
        self._note(metrics)
        self._fit_baseline(samples, progress)

    def _loss(self, batch: Samples, old: Old) -> Tensor:
        b, distribution = self.backend, self.policy(batch.inputs(0))
        ratios = b.exp(distribution.log_prob(batch.actions) - batch.log_probs)
        gain = b.mean(ratios * self._shape_advantages(batch.advantages))
        if self.entropy_weight:
            gain = gain + self.entropy_weight * b.mean(distribution.entropy())
        return -gain

    def _kl(self, batch: Samples, old: Old) -> Tensor:
        before = self.policy.distribution(self.backend, **old)
        return self.backend.mean(before.kl(self.policy(batch.inputs(0))))
