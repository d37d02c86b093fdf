"""Deep deterministic policy gradient (Lillicrap et al. 2016)."""

from dataclasses import field
from typing import Any, ClassVar

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.off_policy.actor_critic import ActorCritic
from garage_lite.components import ContinuousQFunction
from garage_lite.components.policies import DeterministicMLPPolicy
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.errors import unknown_name
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.replay_buffer import Transitions
from garage_lite.sampler import Exploration, GaussianNoise, OrnsteinUhlenbeckNoise

_NOISES: dict[str, Any] = {"gaussian": GaussianNoise, "ou": OrnsteinUhlenbeckNoise}


@configurable
class DeterministicActorCritic(ActorCritic):
    """A deterministic policy that climbs its first Q-function.

    Attributes:
        noise: The exploration: "gaussian", "ou" (Ornstein-Uhlenbeck) or an `Exploration`.
        noise_std: For the first two, as a share of half the range of each action.
    """

    noise: str | Exploration = "gaussian"
    noise_std: Schedule = 0.1

    state_fields: ClassVar[tuple[str, ...]] = ("target_policy",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("policy", DeterministicMLPPolicy, "a deterministic policy")
        if not isinstance(self.noise, Exploration) and str(self.noise) not in _NOISES:
            raise ConfigError(unknown_name("noise", self.noise, _NOISES))
        self.target_policy = self.policy.clone("target_policy")

    def _explore(self, progress: float) -> Exploration:
        if isinstance(self.noise, Exploration):
            return self.noise
        return _NOISES[self.noise](value_at(self.noise_std, progress))

    def _improve_policy(self, batch: Transitions, lr: Tensor) -> Metrics:
        """Step the policy, and then move every target network."""
        b, observations = self.backend, batch.observations

        def loss() -> Tensor:
            return -b.mean(self.critics[0](observations, self.policy(observations).mode))

        metrics = self._fit_policy(loss, lr)
        self._follow_critics()
        b.polyak(self.target_policy, self.policy, self.tau)
        return metrics


@configurable
class DDPG(DeterministicActorCritic):
    """One Q-function, and one policy step for each of its steps."""

    qf: ContinuousQFunction = field(kw_only=False)

    _critic_names = ("qf",)

    def _improve(self, env_step: int, progress: float) -> None:
        self._replay(self._take_steps, self.gradient_steps, None, self.lr, progress)

    def _step(self, inputs: tuple[Transitions, None], lr: Tensor) -> Metrics:
        batch, _ = inputs
        with self.backend.no_grad():
            actions = self.target_policy(batch.next_observations).mode
            next_values = self._least_value(self.target_critics, batch.next_observations, actions)
        return {**self._fit_critics(batch, next_values, lr), **self._improve_policy(batch, lr)}
