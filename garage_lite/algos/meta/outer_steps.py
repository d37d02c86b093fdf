"""The outer steps of MAML: VPG, PPO, ProMP and TRPO.

In the formulas, the ratio r = π_θ'(a|s) / π_old(a|s) and the advantages A are those of the episodes
after the last inner step. The adapted weights θ' depend on the weights θ, which the outer step
trains.
"""

from typing import ClassVar

from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.meta.inner_steps import WithInnerSteps
from garage_lite.algos.meta.maml import MAML
from garage_lite.algos.meta.stages import Stage
from garage_lite.algos.natural_steps import WithTrustRegion
from garage_lite.algos.optimizers import BuiltOptimizer, WithOptimizers
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import NonNegative, Positive, Repeats
from garage_lite.functional import Distribution, clipped_surrogate_loss


@configurable
class _ByGradientDescent(MAML, WithOptimizers):
    """MAML whose outer step uses an `Optimizer`."""

    lr: Schedule = 1e-3
    max_grad_norm: Positive | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("optimizer",)

    def build_parts(self) -> None:
        super().build_parts()
        networks = self._listed_own_networks()
        self.optimizer: BuiltOptimizer = self.make_optimizer(
            *networks, max_grad_norm=self.max_grad_norm
        )

    def gradient_step(self, stages: list[Stage]) -> Metrics:
        """One gradient step on `loss`, differentiated through the inner steps. It is compiled."""
        return self.minimize(
            self.optimizer,
            lambda: self._outer_loss(self.unroll(stages), stages),
            self.learning_rate(),
        ).metrics


@configurable
class MAMLVPG(_ByGradientDescent):
    """MAML with one step along the meta-gradient of each batch.

    Finn et al. 2017, arXiv:1703.03400. With the probability ratio r and the advantages A of the
    adapted policies' episodes,

        loss = -mean(r A)
    """

    def update(self, stages: list[Stage]) -> None:
        self.record_metrics(self.compiled(self.gradient_step)(stages))

    def loss(self, distributions: list[Distribution], stages: list[Stage]) -> Loss | Tensor:
        """-mean(r A), on the episodes after the last inner step."""
        return -self.backend.mean(
            self.ratios(distributions[-1], stages[-1]) * stages[-1].advantages
        )


@configurable
class MAMLPPO(_ByGradientDescent):
    """MAML with several steps on the clipped objective. Each takes the inner steps again.

    Finn et al. 2017, arXiv:1703.03400, with the objective of PPO (Schulman et al. 2017,
    arXiv:1707.06347). With ε = clip_range, on the adapted policies' episodes,

        loss = -mean(min(r A, clip(r, 1 - ε, 1 + ε) A))

    Attributes:
        update_epochs: The outer steps on each batch.
        clip_range: Moving r further than this from 1 no longer improves the objective.
    """

    update_epochs: Repeats = 5
    clip_range: Schedule = 0.3

    def update(self, stages: list[Stage]) -> None:
        stages = self.backend.tensors(stages)
        for _ in range(self.update_epochs):
            self.record_metrics(self.compiled(self.gradient_step)(stages))

    def loss(self, distributions: list[Distribution], stages: list[Stage]) -> Loss | Tensor:
        """-mean(min(r A, clip(r, 1 - ε, 1 + ε) A)), on the episodes after the last inner step."""
        loss = clipped_surrogate_loss(
            self.backend,
            ratios=self.ratios(distributions[-1], stages[-1]),
            advantages=stages[-1].advantages,
            clip_range=self.scheduled("clip_range"),
        )
        return Loss(loss, {"KL": self.divergence(distributions[-1], stages[-1])})


@configurable
class ProMP(MAMLPPO):
    """Proximal meta-policy search.

    Rothfuss et al. 2019, arXiv:1810.06784. It adds a penalty to `MAMLPPO`, which keeps the policy
    before adaptation close to the one that played the inner steps' episodes. Those episodes then
    stay usable for several outer steps:

        loss = -mean(min(r A, clip(r, 1 - ε, 1 + ε) A)) + kl_weight * mean(KL(π_old || π))

    Attributes:
        kl_weight: The weight of that KL divergence. With several inner steps, of their mean.
    """

    kl_weight: NonNegative = 5e-4

    def loss(self, distributions: list[Distribution], stages: list[Stage]) -> Loss | Tensor:
        """MAMLPPO's loss + kl_weight * mean(KL(π_old || π)) on the inner steps' episodes."""
        inner_kl = sum(map(self.divergence, distributions[:-1], stages)) / (len(stages) - 1)
        penalty = Loss(inner_kl).logged_as("InnerKL")
        return Loss.of(super().loss(distributions, stages)).plus(penalty, self.kl_weight)


@configurable
class WithTRPOOuterStep(WithInnerSteps, WithTrustRegion):
    """The outer step of `MAMLTRPO` and `MBMPO`, which differ in what their tasks are."""

    def update(self, stages: list[Stage]) -> None:
        networks = self.trained_networks()
        self.trust_region_step(networks, self._objective, self._adapted_divergence, stages)

    def loss(self, distributions: list[Distribution], stages: list[Stage]) -> Loss | Tensor:
        """-mean(r A), on the episodes after the last inner step."""
        return -self.backend.mean(
            self.ratios(distributions[-1], stages[-1]) * stages[-1].advantages
        )

    def _objective(self, stages: list[Stage]) -> Tensor:
        return self._outer_loss(self.unroll(stages), stages).value

    def _adapted_divergence(self, stages: list[Stage]) -> Tensor:
        return self.divergence(self.unroll(stages)[-1], stages[-1])


@configurable
class MAMLTRPO(MAML, WithTRPOOuterStep):
    """MAML with the best step that moves the adapted policies by at most `max_kl`.

    Finn et al. 2017, arXiv:1703.03400.

        loss = -mean(r A),  where  mean(KL(π_old || π)) <= max_kl  after the inner steps
    """
