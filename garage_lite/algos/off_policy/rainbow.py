"""Rainbow (Hessel et al. 2018)."""

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.off_policy.dqn import DQN, Noise
from garage_lite.core import ConfigError, Linear, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, Positive
from garage_lite.functional import project_onto_atoms, weighted_mean
from garage_lite.replay_buffer import Transitions


@configurable
class Rainbow(DQN):
    """DQN with six additions, each of which can be switched off.

    Three are settings here: `double`, `prioritized` and `n_steps`. Three belong to the Q-function:
    `dueling=True`, `noisy=True` and `n_atoms=51`.

    Attributes:
        epsilon: By default 0 with a noisy Q-function, and otherwise as for DQN.
    """

    lr: Schedule = 6.25e-5
    prioritized: bool = True
    n_steps: Count = 3
    epsilon: Schedule | None = None  # type: ignore[assignment]
    adam_epsilon: Positive = 1.5e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epsilon is None:
            self.epsilon = 0.0 if self.qf.noisy else Linear(1.0, 0.05, fraction=0.1)

    def _check_qf(self) -> None:
        if self.qf.n_quantiles:
            raise ConfigError("A Q-function with n_quantiles needs QRDQN. Rainbow takes n_atoms.")

    def _loss(self, batch: Transitions, noise: Noise) -> tuple[Tensor, Metrics]:
        if not self.qf.n_atoms:
            return super()._loss(batch, noise)
        b = self.backend
        logits, next_logits = self._distributions(batch, noise)
        with b.no_grad():
            targets = project_onto_atoms(
                b,
                probs=b.softmax(next_logits),
                rewards=batch.rewards,
                discounts=batch.discounts,
                atoms=self.qf.atoms,
            )
        cross_entropies = -b.sum(targets * b.log_softmax(logits), -1)
        with b.no_grad():
            # The paper prioritises by the KL divergence, which has the cross-entropy's gradient.
            divergences = cross_entropies + b.sum(targets * b.log(b.maximum(targets, 1e-12)), -1)
            values = b.sum(b.softmax(logits) * b.tensor(self.qf.atoms), -1)
        loss = weighted_mean(b, cross_entropies, batch.weights)
        return loss, {"AverageQ": b.mean(values), "Errors": divergences}
