"""What garage's on-policy algorithms share, on torch and on TensorFlow."""

from typing import TYPE_CHECKING, ClassVar, TypedDict

import numpy as np

from garage_lite.algos.on_policy.episodic import EpisodicPolicyGradient
from garage_lite.algos.on_policy.solvers import NaturalStep
from garage_lite.compat._algorithm import NEVER_CALLED, TranslatedAlgorithm
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._functions import log_performance
from garage_lite.compat._refusals import refuse
from garage_lite.core import ConfigError, tabular
from garage_lite.core import EpisodeBatch as CoreEpisodeBatch
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Count, Fraction, NonNegative, check

if TYPE_CHECKING:
    from garage_lite.compat.trainer import Trainer

_ENTROPY_METHODS = ("no_entropy", "regularized", "max")


class EntropyWeights(TypedDict):
    entropy_weight: float
    entropy_reward_weight: float


class OnPolicy(TranslatedAlgorithm):
    """Each iteration collects whole episodes, logs their returns, and learns from them."""

    core: EpisodicPolicyGradient

    _discount: float
    _garage_attributes: ClassVar[AttributeTable] = {
        "_discount": "core.discount",
        **refused("_old_policy _episode_reward_mean"),
    }

    @property
    def discount(self) -> float:
        return self.core.discount

    @discount.setter
    def discount(self, value: float) -> None:
        self.core.discount = value

    def _train_once(self, itr: int, episodes: EpisodeBatch) -> float:
        """Log the episodes, learn from them, and return their mean return. Users override it."""
        returns = log_performance(itr, episodes, self.discount)
        self._learn(episodes.to_core())
        return float(np.mean(returns))

    def _learn(self, episodes: CoreEpisodeBatch) -> None:
        self.core.learn_episodes(episodes)
        self._record_update(self.core.take_metrics())

    def _iterate(self, trainer: "Trainer") -> float:
        """Collect a batch and learn from it. Returns its mean return."""
        trainer.step_episode = episodes = trainer.obtain_episodes(trainer.step_itr)
        mean_return = self._train_once(trainer.step_itr, episodes)
        trainer.step_itr += 1
        return mean_return

    def _record_update(self, metrics: dict[str, float]) -> None:
        """Put the core's metrics into the log, under garage's names."""
        record_columns(
            self.policy,
            **loss_columns(metrics["LossBefore"], metrics["LossAfter"]),
            KLBefore=metrics["KLBefore"],
            KL=metrics["KLAfter"],
            Entropy=metrics["EntropyAfter"],
        )


class PolicyGradient(OnPolicy):
    """The settings that torch's `VPG` and TensorFlow's `NPO` share."""

    _entropy_method: str
    _stop_entropy_gradient: bool

    _garage_attributes: ClassVar[AttributeTable] = {
        "_gae_lambda": "core.gae_lambda",
        "_center_adv": "core.center_adv",
        "_positive_adv": "core.positive_adv",
        "_use_softplus_entropy": "core.softplus_entropy",
        "_policy_ent_coeff": "_entropy_coefficient",
        "_check_entropy_configuration": NEVER_CALLED,
        **refused("_entropy_method _stop_entropy_gradient _maximum_entropy _entropy_regularzied"),
    }

    @property
    def _entropy_coefficient(self) -> float:
        """garage's one coefficient. At most one of the core's two weights is not 0."""
        return self.core.entropy_weight or self.core.entropy_reward_weight

    @_entropy_coefficient.setter
    def _entropy_coefficient(self, value: float) -> None:
        weights = entropy_weights(
            self._entropy_method,
            float(value),
            center_adv=self.core.center_adv,
            stop_entropy_gradient=self._stop_entropy_gradient,
        )
        for name, weight in weights.items():
            setattr(self.core, name, weight)


def record_columns(network: object, **columns: float) -> None:
    """Log each column under the network's name, as in `GaussianMLPPolicy/KL`."""
    prefix = getattr(network, "name", type(network).__name__)  # A user's baseline may have none.
    for column, value in columns.items():
        tabular.record(f"{prefix}/{column}", value)


def loss_columns(before: float, after: float) -> dict[str, float]:
    return {"LossBefore": before, "LossAfter": after, "dLoss": before - after}


def entropy_weights(
    entropy_method: str, policy_ent_coeff: float, *, center_adv: bool, stop_entropy_gradient: bool
) -> EntropyWeights:
    """Translate garage's entropy arguments. Combinations that garage rejects are rejected too."""
    if entropy_method not in _ENTROPY_METHODS:
        raise ConfigError(unknown_name("entropy_method", entropy_method, _ENTROPY_METHODS))
    weight = check("policy_ent_coeff", policy_ent_coeff, NonNegative)
    if entropy_method == "no_entropy" and weight:
        raise ConfigError(
            f"policy_ent_coeff={weight} has no effect with entropy_method='no_entropy'. Choose "
            "'regularized' to add the entropy to the objective, or 'max' to add it to the rewards."
        )
    if entropy_method == "max" and (center_adv or not stop_entropy_gradient):
        raise ConfigError(
            "entropy_method='max' adds the entropy to the rewards, and needs center_adv=False and "
            "stop_entropy_gradient=True."
        )
    # With its gradient stopped, an entropy bonus in the objective has no effect.
    is_in_loss = entropy_method == "regularized" and not stop_entropy_gradient
    return {
        "entropy_weight": weight if is_in_loss else 0.0,
        "entropy_reward_weight": weight if entropy_method == "max" else 0.0,
    }


def natural_step(
    owner: object,
    *,
    limit: float,
    cg_iters: int,
    damping: float,
    backtrack_ratio: float,
    max_backtracks: int,
    accept_violation: bool,
) -> NaturalStep:
    """The core's solver for the arguments of a `ConjugateGradientOptimizer`."""
    # garage counts the first, unshortened step as one of the backtracks.
    n_tries = check("max_backtracks", max_backtracks, Count)
    if accept_violation and n_tries > 1:
        advice = (
            "A line search that finds no good step takes none. Leave it out, or pass "
            "max_backtracks=1 as well to take the whole step unchecked."
        )
        refuse(owner, "accept_violation", accept_violation, advice)
    return NaturalStep(
        limit=limit,
        n_iterations=check("cg_iters", cg_iters, Count),
        damping=damping,
        backtrack_ratio=check("backtrack_ratio", backtrack_ratio, Fraction),
        max_backtracks=n_tries - 1,
        line_search=not accept_violation,
    )
