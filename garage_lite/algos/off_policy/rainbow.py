"""Rainbow."""

from typing import ClassVar

from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy import atom_range, distributional
from garage_lite.algos.off_policy.dqn import DQN
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.core import ConfigError, Linear, Tensor, configurable
from garage_lite.core.errors import warn_caller
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Positive, Span
from garage_lite.functional import project_onto_atoms, weighted_mean

#: After this many gradient steps and target updates, the targets reflect the env's returns more
#: than the initial weights, so they can be used to judge the range of the atoms.
_GRADIENT_STEPS_TO_SETTLE = 1_000
_TARGET_UPDATES_TO_SETTLE = 20


@configurable
class Rainbow(DQN):
    """DQN with six additions, each of which can be switched off.

    Hessel et al. 2018, arXiv:1710.02298. Three are settings here: `double`, `prioritized` and
    `n_steps`. Three belong to the Q-function: `dueling=True`, `noisy=True` and `n_atoms=51`.

    With p(s, a) the probabilities of the atoms z, and u the best next action,

        loss = -mean(Σ_i m_i log p_i(s, a))

    where m is the target network's distribution of r + discount * z at (s', u), projected onto the
    atoms. That clips returns to the Q-function's `v_min` and `v_max`, so it warns once if this
    range does not fit them. Without atoms the loss is DQN's.

    Attributes:
        epsilon: By default 0 with a noisy Q-function, and otherwise as for DQN.
    """

    lr: Schedule = 6.25e-5
    prioritized: bool = True
    n_steps: Span = 3
    epsilon: Schedule | None = None  # type: ignore[assignment]
    adam_epsilon: Positive = 1.5e-4

    transient_fields: ClassVar[tuple[str, ...]] = ("_has_warned_of_atoms",)
    _has_warned_of_atoms = False
    _metric_reductions = atom_range.EXTREMES

    def check_settings(self) -> None:
        super().check_settings()
        if self.epsilon is None:
            self.epsilon = 0.0 if self.qf.noisy else Linear(1.0, 0.05, fraction=0.1)

    def loss(self, batch: Minibatch) -> Loss:
        """value_loss(predictions, targets), with metrics on how well the atoms' range fits."""
        with atom_range.collecting() as metrics:
            return super().loss(batch).with_defaults(metrics, td_errors=None)

    def predictions(self, batch: Minibatch) -> Tensor:
        """The logits of p(s, a), of shape (n, n_atoms). Without atoms, Q(s, a)."""
        if not self.qf.n_atoms:
            return super().predictions(batch)
        return distributional.outputs_of_taken_action(self, batch)

    def targets(self, batch: Minibatch) -> Tensor:
        """m: the distribution of r + discount * z at (s', u), projected onto the atoms z.

        This is the projection of Bellemare et al. 2017. Without atoms, the targets are DQN's.
        """
        if not self.qf.n_atoms:
            return super().targets(batch)
        b, atoms = self.backend, self.qf.atoms
        probs = b.softmax(distributional.outputs_of_best_next_action(self, batch))
        atom_range.measure(b, probs=probs, batch=batch, atoms=atoms)
        return project_onto_atoms(
            b, probs=probs, rewards=batch.rewards, discounts=batch.discounts, atoms=atoms
        )

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        """The cross-entropy -mean(Σ_i m_i log p_i(s, a)). Without atoms, DQN's loss."""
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

    def take_metrics(self) -> dict[str, float]:
        """Also warn, once in a run, if the metrics show that the atoms' range does not fit."""
        metrics = super().take_metrics()
        is_measured = metrics.keys() >= {"ClippedTargetMass", *atom_range.EXTREMES}
        if is_measured and not self._has_warned_of_atoms:
            misfit = atom_range.find_misfit(metrics, self.qf.atoms)
            if misfit and (misfit.is_certain or self._targets_have_settled()):
                self._has_warned_of_atoms = True
                warn_caller(f"{type(self).__name__} {misfit.message}")
        return metrics

    def _targets_have_settled(self) -> bool:
        n_target_updates = (self._env_steps - self.min_buffer_size) / self.target_update_every
        return (
            n_target_updates >= _TARGET_UPDATES_TO_SETTLE
            and self.optimizer.steps >= _GRADIENT_STEPS_TO_SETTLE
        )

    def _check_qf(self) -> None:
        if self.qf.n_quantiles:
            raise ConfigError("A Q-function with n_quantiles needs QRDQN. Rainbow takes n_atoms.")
