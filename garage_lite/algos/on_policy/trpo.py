"""Trust region policy optimisation."""

from typing import ClassVar

from garage_lite.algos.loss import Loss
from garage_lite.algos.natural_steps import WithTrustRegion
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.on_policy.separate import SeparatelyTrained
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.settings import NonNegative
from garage_lite.functional import Distribution, mean_squared_error

#: The parameters of the distributions that the batch's actions were drawn from.
OldParameters = dict[str, Tensor]


@configurable
class TRPO(SeparatelyTrained, WithTrustRegion):
    """For each batch, the best step whose mean KL divergence stays under `max_kl`.

    Trust region policy optimisation (Schulman et al. 2015, arXiv:1502.05477). With A the advantage
    and r = π(a|s) / π_old(a|s), it takes one step of `TrustRegion` on

        loss = -mean(r A) - entropy_weight * mean(entropy),  where  mean(KL(π_old || π)) <= max_kl

    A value network is then trained on mean((V(s) - return)²). `optimizer` and `weight_decay` apply
    only to that network.
    """

    entropy_weight: NonNegative = 0.0

    _trains_further_networks: ClassVar[bool] = False

    def check_settings(self) -> None:
        super().check_settings()
        has_optimizer_settings = self.weight_decay or self.settings()["optimizer"] != "adam"
        if has_optimizer_settings and not self.trains_baseline:
            raise ConfigError(
                f"{type(self).__name__}'s optimizer and weight_decay are for a value network, but "
                f"its baseline is a {type(self.baseline).__name__}. Leave them out."
            )

    def update(self, samples: Samples) -> None:
        old = self.policy.infer("distribution_parameters", samples.policy_inputs)
        self.trust_region_step(self.policy, self._objective, self._divergence, samples, old)
        self.fit_value_network(samples)

    def loss(self, batch: Samples) -> Loss:
        """policy_loss - entropy_weight * mean(entropy). Its metrics are not logged."""
        distribution = self.policy(batch.policy_inputs)
        loss = Loss.of(self.policy_loss(distribution, batch))
        if not self.entropy_weight:
            return loss
        return loss.plus(self.backend.mean(distribution.entropy()), -self.entropy_weight)

    def policy_loss(self, distribution: Distribution, batch: Samples) -> Loss | Tensor:
        """-mean(r A), the negated surrogate objective of Schulman et al. 2015."""
        ratios = self.backend.exp(distribution.log_prob(batch.actions) - batch.log_probs)
        return -self.backend.mean(ratios * batch.advantages)

    def value_loss(self, values: Tensor, batch: Samples) -> Loss | Tensor:
        """mean((V(s) - return)²)."""
        return mean_squared_error(self.backend, predictions=values, targets=batch.returns)

    def _objective(self, batch: Samples, old: OldParameters) -> Tensor:
        return Loss.of(self.loss(self.with_shaped_advantages(batch))).value

    def _divergence(self, batch: Samples, old: OldParameters) -> Tensor:
        """mean(KL(π_old || π))."""
        before = self.policy.distribution(self.backend, **old)
        return self.backend.mean(before.kl(self.policy(batch.policy_inputs)))
