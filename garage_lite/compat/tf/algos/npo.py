"""The base of garage's policy-gradient algorithms on TensorFlow."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from garage_lite.algos.on_policy.episodic import EpisodicPolicyGradient, Objective
from garage_lite.compat._algorithm import FIXED_NETWORK, NEVER_CALLED
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._facade import core_of
from garage_lite.compat._on_policy import OnPolicy, PolicyGradient, entropy_weights, record_columns
from garage_lite.compat._types import OptimizerChoice, TrainablePolicy
from garage_lite.compat.tf.optimizers._choice import solver_for
from garage_lite.compat.tf.optimizers.first_order_optimizer import FirstOrderOptimizer
from garage_lite.compat.tf.policies._network_policy import NetworkPolicy
from garage_lite.core import ConfigError, EnvSpec, tabular
from garage_lite.core.errors import unknown_name
from garage_lite.core.protocols import FittedBaseline
from garage_lite.core.settings import NonNegative, check

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler
    from garage_lite.compat.trainer import Trainer

_OBJECTIVES: dict[str, Objective] = {
    "vanilla": "log_prob",
    "surrogate": "ratio",
    "surrogate_clip": "clipped_ratio",
}
_EPISODES_IN_RUNNING_MEAN = 100
#: How far gradients reach back through an episode that has no time limit.
_SEQUENCE_WITHOUT_LIMIT = 1000
_LONGEST_SEQUENCE = 100_000  # The core's limit.


def sequence_length(max_episode_length: int | None, n_episodes: int = 1) -> int:
    """How many steps a recurrent policy must unroll for gradients to span `n_episodes`."""
    steps = (max_episode_length or _SEQUENCE_WITHOUT_LIMIT) * n_episodes
    return min(steps, _LONGEST_SEQUENCE)


class OneBatchEachEpoch(OnPolicy):
    """The loop and the columns that `NPO` and `REPS` share."""

    _garage_attributes: ClassVar[AttributeTable] = {
        **refused("_baseline", FIXED_NETWORK),
        **refused(
            "_init_opt _build_inputs _build_policy_loss _build_entropy_term _optimize_policy "
            "_fit_baseline_with_data _policy_opt_input_values _features",
            NEVER_CALLED,
        ),
        **refused(
            "_optimizer _fixed_horizon _name _name_scope _policy_network _old_policy_network "
            "_policy_opt_inputs _f_policy_kl"
        ),
    }

    _recent_returns: tuple[float, ...] = ()

    def train(self, trainer: "Trainer") -> float | None:
        """Returns the mean return of the last batch."""
        mean_return = None
        for _ in trainer.step_epochs():
            mean_return = self._iterate(trainer)
        return mean_return

    def _train_once(self, itr: int, episodes: EpisodeBatch) -> float:
        returns = np.add.reduceat(episodes.rewards, np.cumsum(episodes.lengths) - episodes.lengths)
        recent = (*self._recent_returns, *returns.tolist())
        self._recent_returns = recent[-_EPISODES_IN_RUNNING_MEAN:]
        tabular.record("Extras/EpisodeRewardMean", float(np.mean(self._recent_returns)))
        return super()._train_once(itr, episodes)


class NPO(OneBatchEachEpoch, PolicyGradient):
    """Improves the policy on each batch with `optimizer`, and fits the baseline to the returns.

    With A the advantage and r = π(a|s) / π_old(a|s), it maximises the mean of `pg_loss`:

        "vanilla":         log π(a|s) A
        "surrogate":       r A
        "surrogate_clip":  min(r A, clip(r, 1 - lr_clip_range, 1 + lr_clip_range) A)

    Args:
        max_kl_step: The KL limit for `ConjugateGradientOptimizer` and `PenaltyLBFGSOptimizer`.
        optimizer: A class of `garage_lite.compat.tf.optimizers`, built from `optimizer_args`.
        entropy_method: "regularized" adds `policy_ent_coeff` times the entropy to the objective,
            and "max" adds it to the rewards.
    """

    policy: NetworkPolicy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_lr_clip_range": "core.clip_range",
        "_use_neg_logli_entropy": "core.sampled_entropy",
        **refused("_pg_loss _max_kl_step _scope _f_rewards _f_returns _f_policy_entropy"),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        baseline: FittedBaseline,
        sampler: "Sampler | None" = None,
        scope: str | None = None,
        discount: float = 0.99,
        gae_lambda: float = 1,
        center_adv: bool = True,
        positive_adv: bool = False,
        fixed_horizon: bool = False,
        pg_loss: str = "surrogate",
        lr_clip_range: float = 0.01,
        max_kl_step: float = 0.01,
        optimizer: OptimizerChoice | None = None,
        optimizer_args: Mapping[str, object] | None = None,
        policy_ent_coeff: float = 0.0,
        use_softplus_entropy: bool = False,
        use_neg_logli_entropy: bool = False,
        stop_entropy_gradient: bool = False,
        entropy_method: str = "no_entropy",
        name: str = "NPO",
        max_path_length: int | None = None,
    ) -> None:
        del scope, name  # They name parts of TF 1's graph.
        del fixed_horizon  # garage never reads it.
        super().__init__(env_spec, policy, sampler, max_path_length)
        if pg_loss not in _OBJECTIVES:
            raise ConfigError(unknown_name("pg_loss", pg_loss, _OBJECTIVES))
        self._baseline = baseline
        self._entropy_method = entropy_method
        self._stop_entropy_gradient = stop_entropy_gradient
        self.core = EpisodicPolicyGradient(
            env_spec,
            core_of(policy),
            baseline,  # Not its core, since it fits itself with an optimizer of its own.
            objective=_OBJECTIVES[pg_loss],
            solver=solver_for(self, optimizer or FirstOrderOptimizer, optimizer_args, max_kl_step),
            clip_range=check("lr_clip_range", lr_clip_range, NonNegative),
            sequence_length=sequence_length(self.max_episode_length),
            discount=discount,
            gae_lambda=gae_lambda,
            center_adv=center_adv,
            positive_adv=positive_adv,
            softplus_entropy=use_softplus_entropy,
            sampled_entropy=use_neg_logli_entropy,
            **entropy_weights(
                entropy_method,
                policy_ent_coeff,
                center_adv=center_adv,
                stop_entropy_gradient=stop_entropy_gradient,
            ),
        )

    def _record_update(self, metrics: dict[str, float]) -> None:
        super()._record_update(metrics)
        record_columns(self.policy, Perplexity=float(np.exp(metrics["EntropyAfter"])))
        # The core omits this metric if all returns are equal.
        record_columns(self._baseline, ExplainedVariance=metrics.get("ExplainedVariance", 0.0))
