"""Rainbow."""

from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy import distributional
from garage_lite.algos.off_policy.dqn import DQN
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.core import ConfigError, Linear, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Positive, Span
from garage_lite.functional import project_onto_atoms, weighted_mean


@configurable
class Rainbow(DQN):
    """DQN with six additions, each of which can be switched off.

    Hessel et al. 2018, arXiv:1710.02298. Three are settings here: `double`, `prioritized` and
    `n_steps`. Three belong to the Q-function: `dueling=True`, `noisy=True` and `n_atoms=51`.

    With p(s, a) the probabilities of the atoms z, and u the best next action,

        loss = -mean(Σ_i m_i log p_i(s, a))

    where m is the target network's distribution of r + discount * z at (s', u), projected onto the
    atoms. Without atoms the loss is DQN's.

    Attributes:
        epsilon: By default 0 with a noisy Q-function, and otherwise as for DQN.
    """

    lr: Schedule = 6.25e-5
    prioritized: bool = True
    n_steps: Span = 3
    epsilon: Schedule | None = None  # type: ignore[assignment]
    adam_epsilon: Positive = 1.5e-4

    def check_settings(self) -> None:
        super().check_settings()
        if self.epsilon is None:
            self.epsilon = 0.0 if self.qf.noisy else Linear(1.0, 0.05, fraction=0.1)

    def predictions(self, batch: Minibatch) -> Tensor:
        """With atoms, their logits, of shape (n, n_atoms)."""
        if not self.qf.n_atoms:
            return super().predictions(batch)
        return distributional.outputs_of_taken_action(self, batch)

    def targets(self, batch: Minibatch) -> Tensor:
        """With atoms, their probabilities."""
        if not self.qf.n_atoms:
            return super().targets(batch)
        return project_onto_atoms(
            self.backend,
            probs=self.backend.softmax(distributional.outputs_of_best_next_action(self, batch)),
            rewards=batch.rewards,
            discounts=batch.discounts,
            atoms=self.qf.atoms,
        )

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        if not self.qf.n_atoms:
            return super().value_loss(values, targets, batch)
        b = self.backend
        cross_entropies = -b.sum(targets * b.log_softmax(values), -1)
        with b.no_grad():
            # The paper prioritises by the KL divergence, which has the cross-entropy's gradient.
            divergences = cross_entropies + b.sum(targets * b.log(b.maximum(targets, 1e-12)), -1)
            average = b.mean(b.sum(b.softmax(values) * b.tensor(self.qf.atoms), -1))
        loss = weighted_mean(b, cross_entropies, batch.weights)
        return Loss(loss, {"AverageQ": average}, td_errors=divergences)

    def _check_qf(self) -> None:
        if self.qf.n_quantiles:
            raise ConfigError("A Q-function with n_quantiles needs QRDQN. Rainbow takes n_atoms.")
