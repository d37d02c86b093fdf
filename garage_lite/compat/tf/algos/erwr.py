"""Episodic reward-weighted regression."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from garage_lite.compat._types import OptimizerChoice, TrainablePolicy
from garage_lite.compat.tf.algos.vpg import VPG
from garage_lite.compat.tf.optimizers.lbfgs_optimizer import LBFGSOptimizer
from garage_lite.core import EnvSpec
from garage_lite.core.protocols import FittedBaseline

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class ERWR(VPG):
    """Episodic reward-weighted regression (Kober and Peters 2009), fitted by L-BFGS.

    With w the advantages, shifted so that the least is 0, it maximises mean(w log π(a|s)).
    """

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
        positive_adv: bool = True,
        fixed_horizon: bool = False,
        lr_clip_range: float = 0.01,
        max_kl_step: float = 0.01,
        optimizer: OptimizerChoice | None = None,
        optimizer_args: Mapping[str, object] | None = None,
        policy_ent_coeff: float = 0.0,
        use_softplus_entropy: bool = False,
        use_neg_logli_entropy: bool = False,
        stop_entropy_gradient: bool = False,
        entropy_method: str = "no_entropy",
        name: str = "ERWR",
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
            optimizer=optimizer or LBFGSOptimizer,
            optimizer_args=optimizer_args,
            policy_ent_coeff=policy_ent_coeff,
            use_softplus_entropy=use_softplus_entropy,
            use_neg_logli_entropy=use_neg_logli_entropy,
            stop_entropy_gradient=stop_entropy_gradient,
            entropy_method=entropy_method,
            name=name,
            max_path_length=max_path_length,
        )
