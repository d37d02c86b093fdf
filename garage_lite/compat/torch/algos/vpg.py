"""The vanilla policy gradient, which is also the base of PPO and TRPO."""

from typing import TYPE_CHECKING, ClassVar

from torch import nn

from garage_lite.algos.on_policy.episodic import EpisodicPolicyGradient, Objective
from garage_lite.algos.on_policy.solvers import Descent, Solver
from garage_lite.compat._algorithm import FIXED_NETWORK, NEVER_CALLED
from garage_lite.compat._attributes import AttributeTable, Refusal, refused
from garage_lite.compat._facade import core_of
from garage_lite.compat._on_policy import (
    PolicyGradient,
    entropy_weights,
    loss_columns,
    record_columns,
)
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import TrainablePolicy
from garage_lite.compat.torch._adapters import core_value_function
from garage_lite.compat.torch.optimizers.optimizer_wrapper import (
    OptimizerWrapper,
    WrapperLink,
    solver_of,
)
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.core import EnvSpec
from garage_lite.core import EpisodeBatch as CoreEpisodeBatch
from garage_lite.core.protocols import FittedBaseline
from garage_lite.core.settings import Count, check

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler
    from garage_lite.compat.trainer import Trainer

#: What PPO and TRPO use in place of a missing `OptimizerWrapper`.
ADAM_ON_MINIBATCHES = Descent(optimizer={"lr": 2.5e-4}, n_passes=10, minibatch_size=64)

_WRAPPER = Refusal(
    "exists only if the constructor was given that OptimizerWrapper, and cannot be replaced. To "
    "change the rate, assign the lr of the wrapper's param_groups, or that of to_core().optimizer "
    "or to_core().value_optimizer."
)


class VPG(PolicyGradient):
    """The vanilla policy gradient (Williams 1992), which maximises mean(log π(a|s) A).

    By default the policy and the value function each take one Adam step on each batch.

    Args:
        num_train_per_epoch: How many batches an epoch collects and learns from.
        entropy_method: "regularized" adds `policy_ent_coeff` times the entropy to the objective,
            and "max" adds it to the rewards.
    """

    policy: Policy

    _garage_attributes: ClassVar[AttributeTable] = {
        **refused("_policy_optimizer _vf_optimizer", _WRAPPER),
        **refused("_value_function", FIXED_NETWORK),
        **refused(
            "_train _train_policy _train_value_function _compute_objective _compute_loss "
            "_compute_loss_with_adv _compute_advantage _compute_kl_constraint "
            "_compute_policy_entropy",
            NEVER_CALLED,
        ),
    }

    _objective: ClassVar[Objective] = "log_prob"
    _default_solver: ClassVar[Solver] = Descent()
    _default_value_solver: ClassVar[Descent] = Descent()

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        value_function: nn.Module | FittedBaseline,
        sampler: "Sampler | None" = None,
        policy_optimizer: OptimizerWrapper | None = None,
        vf_optimizer: OptimizerWrapper | None = None,
        num_train_per_epoch: int = 1,
        discount: float = 0.99,
        gae_lambda: float = 1,
        center_adv: bool = True,
        positive_adv: bool = False,
        policy_ent_coeff: float = 0.0,
        use_softplus_entropy: bool = False,
        stop_entropy_gradient: bool = False,
        entropy_method: str = "no_entropy",
        max_path_length: int | None = None,
    ) -> None:
        super().__init__(env_spec, policy, sampler, max_path_length)
        self._value_function = value_function
        self._n_samples = check("num_train_per_epoch", num_train_per_epoch, Count)
        self._entropy_method = entropy_method
        self._stop_entropy_gradient = stop_entropy_gradient
        self._links: dict[str, WrapperLink] = {}  # By the name of the core's optimizer.
        solver, value_solver = self._default_solver, self._default_value_solver
        if policy_optimizer is not None:
            solver = solver_of(policy_optimizer, policy, "policy_optimizer")
            self._policy_optimizer = policy_optimizer
            self._links["optimizer"] = WrapperLink(policy_optimizer)
        if vf_optimizer is not None:
            chosen = solver_of(vf_optimizer, value_function, "vf_optimizer")
            if not isinstance(chosen, Descent):
                refuse(self, "vf_optimizer", vf_optimizer, "Wrap a class of torch.optim in it.")
            value_solver = chosen
            self._vf_optimizer = vf_optimizer
            self._links["value_optimizer"] = WrapperLink(vf_optimizer)
        self.core = EpisodicPolicyGradient(
            env_spec,
            core_of(policy),
            core_value_function(value_function, env_spec),
            objective=self._objective,
            solver=solver,
            value_solver=value_solver,
            discount=discount,
            gae_lambda=gae_lambda,
            center_adv=center_adv,
            positive_adv=positive_adv,
            softplus_entropy=use_softplus_entropy,
            **entropy_weights(
                entropy_method,
                policy_ent_coeff,
                center_adv=center_adv,
                stop_entropy_gradient=stop_entropy_gradient,
            ),
        )

    def train(self, trainer: "Trainer") -> float | None:
        """Returns the mean return of the last batch."""
        mean_return = None
        for _ in trainer.step_epochs():
            for _ in range(self._n_samples):
                mean_return = self._iterate(trainer)
        return mean_return

    def steps_in_epoch(self, batch_size: int) -> int:
        return batch_size * self._n_samples

    def _learn(self, episodes: CoreEpisodeBatch) -> None:
        for name, link in self._links.items():
            link.pass_changes_to(getattr(self.core, name))
        super()._learn(episodes)

    def _record_update(self, metrics: dict[str, float]) -> None:
        super()._record_update(metrics)
        if self.core.trains_baseline:
            columns = loss_columns(metrics["ValueLossBefore"], metrics["ValueLossAfter"])
            record_columns(self._value_function, **columns)
