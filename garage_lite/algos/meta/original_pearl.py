"""PEARL with the losses of its paper, which builds on the first soft actor-critic."""

from dataclasses import field
from typing import ClassVar, cast

from garage_lite import spaces
from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.meta.pearl import PEARL
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.components import Component, ContinuousQFunction
from garage_lite.core import ConfigError, EnvSpec, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import NonNegative
from garage_lite.functional import TanhGaussian, bootstrapped_targets, mean_squared_error


@configurable
class OriginalPEARL(PEARL):
    """`PEARL` with a value network V, whose target copy V' replaces those of the critics.

    Rakelly et al. 2019, arXiv:1903.08254. With the policy's Gaussian N(μ, std²), and u = tanh(x) an
    action that it draws,

                  y = r + discount * V'(s', z)
         value loss = mean((V(s, z) - min_i Q_i(s, z, u) + T log π(u|s, z))²)
        policy loss = PEARL's + mean_penalty * mean(μ²) + log_std_penalty * mean(log(std)²)
                      + pre_tanh_penalty * mean(|x|²)

    The skill and the critics take one vector: the observation, and then the latent.

    Attributes:
        value_network: V, as a Q-function whose action is the latent.
        value_network_lr: By default `lr`. `value_lr` is that of the critics.
        encoder_lr: By default `lr`.
    """

    value_network: ContinuousQFunction = field(kw_only=False)
    value_network_lr: Schedule | None = None
    encoder_lr: Schedule | None = None
    mean_penalty: NonNegative = 1e-3
    log_std_penalty: NonNegative = 1e-3
    pre_tanh_penalty: NonNegative = 0.0

    state_fields: ClassVar[tuple[str, ...]] = (
        "value_network",
        "target_value_network",
        "value_network_optimizer",
    )
    network_names: ClassVar[tuple[str, ...]] = (*PEARL.network_names, "value_network")
    optimizer_names: ClassVar[tuple[str, ...]] = (*PEARL.optimizer_names, "value_network_optimizer")

    def gradient_step(self, batch: Minibatch) -> Metrics:
        with self.backend.no_grad():  # Before the encoder's step, so all losses see one latent.
            latents = self.posterior(batch.extras["context"]).sample(batch.noise["latents"])
        rows = self.conditioned(batch, latents)
        rates = [self.learning_rate("value_lr")] * len(self.critic_optimizer.modules)
        rates[len(self.critics)] = self.learning_rate("encoder_lr")
        critics = self.minimize(
            self.critic_optimizer, lambda: self.critic_loss(batch), rates, "Critic"
        )
        lr = self.learning_rate("value_network_lr")
        values = self.minimize(
            self.value_network_optimizer, lambda: self.value_network_loss(rows), lr, "Value"
        )
        self.backend.polyak(self.target_value_network, self.value_network, self.tau)
        lr = self.learning_rate("policy_lr")
        policy = self.minimize(self.policy_optimizer, lambda: self.policy_loss(rows), lr, "Policy")
        return {**critics.metrics, **values.metrics, **policy.metrics}

    def targets(self, batch: Minibatch) -> Tensor:
        """y = r + discount * V'(s', z)."""
        values = self._state_values(self.target_value_network, batch.next_observations)
        return bootstrapped_targets(
            self.backend, rewards=batch.rewards, discounts=batch.discounts, next_values=values
        )

    def value_network_loss(self, batch: Minibatch) -> Loss | Tensor:
        """mean((V(s, z) - min_i Q_i(s, z, u) + T log π(u|s, z))²), on rows from `conditioned`."""
        with self.backend.no_grad():
            targets, _ = self.soft_values(self.critics, batch.observations, batch.noise["actions"])
        values = self._state_values(self.value_network, batch.observations)
        return mean_squared_error(self.backend, predictions=values, targets=targets)

    def policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        """PEARL's policy loss, plus the penalties on μ², log(std)² and |x|²."""
        b = self.backend
        gaussian = cast(TanhGaussian, self.policy.skill(batch.observations)).gaussian
        pre_tanh = gaussian.sample(batch.noise["actions"])
        return (
            Loss.of(super().policy_loss(batch))
            .plus(b.mean(b.square(gaussian.mean)), self.mean_penalty)
            .plus(b.mean(b.square(gaussian.log_std)), self.log_std_penalty)
            .plus(b.mean(b.sum(b.square(pre_tanh), -1)), self.pre_tanh_penalty)
        )

    def trained_networks(self) -> list[Component]:
        return [*super().trained_networks(), self.value_network]

    def spec_of_part(self, name: str) -> EnvSpec:
        return self.value_network.env_spec if name == "value_network" else self.env_spec

    def check_settings(self) -> None:
        self._require("value_network", ContinuousQFunction, "a continuous Q-function")
        super().check_settings()
        if not isinstance(self.policy.skill.observation_space, spaces.Box):
            raise ConfigError("OriginalPEARL's skill must take one vector that ends in the latent.")
        spec = self.value_network.env_spec
        sizes = spec.observation_space.flat_dim, spec.action_space.flat_dim
        wanted = self.env_spec.observation_space.flat_dim, self.encoder.latent_size
        if sizes != wanted:
            raise ConfigError(
                f"The value network takes observations and actions of the sizes {sizes}, but its "
                f"action is the latent, so they must be {wanted}."
            )

    def build_parts(self) -> None:
        super().build_parts()
        self.target_critics = []
        network = self.value_network
        self.target_value_network = network.clone(f"target_{network.name}")
        self.value_network_optimizer = self.make_optimizer(
            network, rate="value_network_lr", max_grad_norm=self.max_grad_norm
        )

    def _state_values(self, network: Component, observations: Tensor) -> Tensor:
        size = self.encoder.latent_size
        return network(observations[:, :-size], observations[:, -size:])[:, 0]
