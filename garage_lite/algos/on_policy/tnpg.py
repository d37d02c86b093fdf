"""The truncated natural policy gradient."""

from garage_lite.algos.loss import Loss
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.on_policy.trpo import TRPO
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.functional import Distribution, policy_gradient_loss


@configurable
class TNPG(TRPO):
    """For each batch, one step along the natural gradient, with no line search.

    The truncated natural policy gradient (Duan et al. 2016, arXiv:1604.06778). With F the Fisher
    matrix and g the gradient of

        loss = -mean(log π(a|s) A) - entropy_weight * mean(entropy),

    conjugate gradients, cut off after `cg_iterations`, solve (F + cg_damping I) x = g, and

        θ ← θ - sqrt(2 max_kl / (x · g)) x

    The true KL divergence of the step may exceed `max_kl`. The baseline learns as in `TRPO`.
    """

    def check_settings(self) -> None:
        super().check_settings()
        for name in ("backtrack_ratio", "max_backtracks"):
            if getattr(self, name) != getattr(TRPO, name):
                raise ConfigError(f"TNPG has no line search: leave {name} out, or use TRPO.")

    def update(self, samples: Samples) -> None:
        old = self.policy.infer("distribution_parameters", samples.policy_inputs)
        self.trust_region_step(
            self.policy, self._objective, self._divergence, samples, old, line_search=False
        )
        self.fit_value_network(samples)

    def policy_loss(self, distribution: Distribution, batch: Samples) -> Loss | Tensor:
        """-mean(log π(a|s) A), whose gradient is minus the policy gradient."""
        log_probs = distribution.log_prob(batch.actions)
        return policy_gradient_loss(self.backend, log_probs=log_probs, advantages=batch.advantages)
