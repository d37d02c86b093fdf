"""Trust region policy optimisation (Schulman et al. 2015)."""

from garage_lite.algos.on_policy.base import Samples
from garage_lite.algos.on_policy.separate import SeparatelyTrained
from garage_lite.algos.trust_region import TrustRegion, WithTrustRegion
from garage_lite.core import Tensor, configurable

#: The parameters of the distributions that the batch's actions were drawn from.
Old = dict[str, Tensor]


@configurable
class TRPO(WithTrustRegion, SeparatelyTrained):
    """For each batch, the best step whose mean KL divergence stays under `max_kl`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._region = TrustRegion(self.policy, self._loss, self._kl, optimize=self.compile)
        self._compiled_parts = self._region.compiled

    def _improve(self, samples: Samples, progress: float) -> None:
        old = self.policy.infer("distribution_parameters", samples.inputs(0))
        metrics = self._region.step(samples, old, **self._region_settings(progress))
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
