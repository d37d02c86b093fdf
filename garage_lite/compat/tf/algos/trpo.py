"""Trust region policy optimisation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from garage_lite.compat._types import OptimizerChoice, TrainablePolicy
from garage_lite.compat.tf.algos.npo import NPO
from garage_lite.compat.tf.optimizers._choice import optimizer_for_constraint
from garage_lite.core import EnvSpec
from garage_lite.core.protocols import FittedBaseline

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class TRPO(NPO):
    """Trust region policy optimisation (Schulman et al. 2015, arXiv:1502.05477).

    It maximises mean(A π(a|s) / π_old(a|s)), subject to mean(KL(π_old || π)) <= `max_kl_step`.
    `NPO` describes the other arguments.

    Args:
        kl_constraint: Picks the default optimizer: "hard" for `ConjugateGradientOptimizer`, and
            "soft" for `PenaltyLBFGSOptimizer`.
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        baseline: FittedBaseline,
        sampler: "Sampler | None" = None,
        scope: str | None = None,
        discount: float = 0.99,
        gae_lambda: float = 0.98,
        center_adv: bool = True,
        positive_adv: bool = False,
        fixed_horizon: bool = False,
        lr_clip_range: float = 0.01,
        max_kl_step: float = 0.01,
        optimizer: OptimizerChoice | None = None,
        optimizer_args: Mapping[str, object] | None = None,
        policy_ent_coeff: float = 0.0,
        use_softplus_entropy: bool = False,
        use_neg_logli_entropy: bool = False,
        stop_entropy_gradient: bool = False,
        kl_constraint: str = "hard",
        entropy_method: str = "no_entropy",
        name: str = "TRPO",
        max_path_length: int | None = None,
    ) -> None:
        super().__init__(
            env_spec=env_spec,
            policy=policy,
            baseline=baseline,
            sampler=sampler,
            scope=scope,
            discount=discount,
            gae_lambda=gae_lambda,
            center_adv=center_adv,
            positive_adv=positive_adv,
            fixed_horizon=fixed_horizon,
            lr_clip_range=lr_clip_range,
            max_kl_step=max_kl_step,
            optimizer=optimizer or optimizer_for_constraint(kl_constraint),
            optimizer_args=optimizer_args,
            policy_ent_coeff=policy_ent_coeff,
            use_softplus_entropy=use_softplus_entropy,
            use_neg_logli_entropy=use_neg_logli_entropy,
            stop_entropy_gradient=stop_entropy_gradient,
            entropy_method=entropy_method,
            name=name,
            max_path_length=max_path_length,
        )
