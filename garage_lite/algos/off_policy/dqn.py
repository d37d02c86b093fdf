"""Deep Q-learning."""

from dataclasses import field
from typing import Any, ClassVar, NamedTuple, Unpack, cast

from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy.base import OffPolicyAlgorithm
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.noise import new_exploration
from garage_lite.algos.optimizers import BuiltOptimizer, OptimizerOptions, WithOptimizers
from garage_lite.components import DiscreteQFunction
from garage_lite.components.policies import DiscreteQFArgmaxPolicy
from garage_lite.core import ConfigError, Linear, Optimizer, Tensor, configurable
from garage_lite.core.protocols import NativeModule
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, Positive, RowCount
from garage_lite.core.tree import Tree
from garage_lite.functional import huber_loss, q_learning_targets
from garage_lite.sampler import EpsilonGreedy, Exploration


class QNoise(NamedTuple):
    """The noise for the three calls of a noisy Q-function in a step. None if it is not noisy.

    Attributes:
        values: For Q(s, a).
        targets: For the target network.
        choice: For choosing the next action, in double Q-learning.
    """

    values: Tensor
    targets: Tensor
    choice: Tensor


@configurable
class DQN(OffPolicyAlgorithm, WithOptimizers):
    """Regresses Q-values on targets from a lagging copy. For dueling, see the Q-function.

    Mnih et al. 2015, "Human-level control through deep reinforcement learning", with double
    Q-learning (van Hasselt et al. 2016, arXiv:1509.06461). With Q' the target network,

        loss = mean(huber(Q(s, a) - y)),  where  y = r + discount * Q'(s', argmax_u Q(s', u))

    In all off-policy algorithms, r is the discounted sum of `n_steps` rewards, and the discount in
    y is discount^n_steps, or 0 after a terminal step.

    It also takes these settings, shown with their defaults under the class that describes them:

        OffPolicyAlgorithm  discount=0.99, n_steps=1, reward_scale=1.0, gradient_steps=1,
                            buffer_size=1000000, min_buffer_size=1000, replay_buffer=None,
                            buffer_on_device=False, dataset=None, her=None, prioritized=False,
                            priority_alpha=0.5, priority_beta=Linear(0.4, 1.0, fraction=1.0)
        WithOptimizers      optimizer='adam', weight_decay=0.0
        Algorithm           compile=None, auto_compile=True, precision='float32', init_from=None

    Attributes:
        qf: The Q-function. It must be the policy's, so you can leave it out.
        epsilon: The probability of a random action during training. Outside training, the policy's
            `eval_epsilon` applies to sampled actions.
        target_update_every: Env steps between copies to the target network.
        double: Use double Q-learning, in which Q chooses the next action. Otherwise Q' does.
    """

    # The `Any` stands for the default of None, which `check_settings` replaces with `policy.qf`.
    qf: DiscreteQFunction | Any = field(default=None, kw_only=False)
    lr: Schedule = 1e-4
    minibatch_size: RowCount = 32
    train_every: Count = 4
    epsilon: Schedule = Linear(1.0, 0.05, fraction=0.1)
    target_update_every: Count = 1_000
    double: bool = True
    max_grad_norm: Positive | None = 10.0
    adam_epsilon: Positive = 1e-8

    state_fields: ClassVar[tuple[str, ...]] = ("target_qf", "optimizer", "_target_period")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._target_period = 0

    def check_settings(self) -> None:
        super().check_settings()
        self._require("policy", DiscreteQFArgmaxPolicy, "a DiscreteQFArgmaxPolicy")
        own_qf = cast(DiscreteQFArgmaxPolicy, self.policy).qf
        has_new_policy = vars(self).get("_policy", self.policy) is not self.policy
        if not (self.qf is None or self.qf is own_qf or has_new_policy):
            raise ConfigError(f"{type(self).__name__}'s qf must be the one that its policy uses.")
        self.qf = own_qf
        self._check_qf()

    def build_parts(self) -> None:
        super().build_parts()
        self.target_qf = self.qf.clone("target_qf")
        self.optimizer: BuiltOptimizer = self.make_optimizer(self.qf)

    def make_optimizer(
        self, *modules: NativeModule, **options: Unpack[OptimizerOptions]
    ) -> Optimizer:
        options.setdefault("max_grad_norm", self.max_grad_norm)
        options.setdefault("epsilon", self.adam_epsilon)
        return super().make_optimizer(*modules, **options)

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "adam_epsilon":
            self.optimizer.epsilon = self.adam_epsilon

    def exploration(self, progress: float) -> Exploration | None:
        exploration = super().exploration(progress)
        if exploration is None and self.policy._chance_of_random_action():
            # Without an exploration, the policy's own `eval_epsilon` would apply in training.
            return new_exploration(EpsilonGreedy, 0.0)
        return exploration

    def explore(self) -> Exploration | None:
        return new_exploration(EpsilonGreedy, self.scheduled("epsilon"))

    def update(self, env_step: int) -> None:
        period = env_step // self.target_update_every
        if period != self._target_period:
            self.update_targets()
            self._target_period = period
        super().update(env_step)
        self.record_metrics({"Epsilon": self.scheduled("epsilon")})

    def update_targets(self) -> None:
        """Copy the Q-function's weights into the target network."""
        self.backend.polyak(self.target_qf, self.qf)

    def draw_noise(self, n_minibatches: int, size: int) -> QNoise:
        if not (width := self.qf.noise_size):
            return QNoise(None, None, None)
        return QNoise(*(self.normal_noise(n_minibatches, width) for _ in range(3)))

    def gradient_step(self, batch: Minibatch) -> Loss:
        return self.minimize(self.optimizer, lambda: self.loss(batch), self.learning_rate())

    def loss(self, batch: Minibatch) -> Loss:
        """value_loss(predictions, targets), which by default is mean(huber(Q(s, a) - y))."""
        with self.backend.no_grad():
            targets = self.targets(batch)
        values = self.predictions(batch)
        loss = Loss.of(self.value_loss(values, targets, batch))
        if len(values.shape) > 1:  # Distributional losses supply their own metrics and TD errors.
            return loss
        return loss.with_defaults(
            {"AverageQ": self.backend.mean(values)}, td_errors=targets - values
        )

    def predictions(self, batch: Minibatch) -> Tensor:
        """Q(s, a), for the actions that were taken."""
        values = _q_values(self.qf, batch.observations, batch.noise.values)
        return self.backend.pick(values, self.action_columns(batch))

    def targets(self, batch: Minibatch) -> Tensor:
        """y = r + discount * Q'(s', argmax_u Q(s', u)). It runs without gradients.

        That is double Q-learning (van Hasselt et al. 2016). Without `double`, the target is that of
        Mnih et al. 2015: y = r + discount * max_u Q'(s', u).
        """
        following, noise = batch.next_observations, batch.noise
        return q_learning_targets(
            self.backend,
            rewards=batch.rewards,
            discounts=batch.discounts,
            next_values=_q_values(self.target_qf, following, noise.targets),
            selector_values=_q_values(self.qf, following, noise.choice) if self.double else None,
        )

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        """mean(huber(Q(s, a) - y)), weighted by any importance weights."""
        return huber_loss(self.backend, predictions=values, targets=targets, weights=batch.weights)

    def action_columns(self, batch: Minibatch) -> Tensor:
        """The column of each action in a Q-function's output: the action minus `Discrete.start`."""
        start = int(self.env_spec.action_space.start)
        return batch.actions - start if start else batch.actions

    def _check_qf(self) -> None:
        if self.qf.n_atoms or self.qf.n_quantiles:
            raise ConfigError("A Q-function with n_atoms needs Rainbow; with n_quantiles, QRDQN.")


def _q_values(qf: DiscreteQFunction, observations: Tree, noise: Tensor | None) -> Tensor:
    """Call the Q-function. Noise is passed only if there is any, as a user's may not take it."""
    return qf(observations) if noise is None else qf(observations, noise)
