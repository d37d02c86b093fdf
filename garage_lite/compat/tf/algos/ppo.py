"""Proximal policy optimisation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from garage_lite.compat._types import OptimizerChoice, TrainablePolicy
from garage_lite.compat.tf.algos.npo import NPO
from garage_lite.core import EnvSpec
from garage_lite.core.protocols import FittedBaseline

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class PPO(NPO):
    """Proximal policy optimisation (Schulman et al. 2017, arXiv:1707.06347).

    It is `NPO` with `pg_loss="surrogate_clip"`. That class gives the formula and the arguments.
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
        entropy_method: str = "no_entropy",
        name: str = "PPO",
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
            optimizer=optimizer,
            optimizer_args=optimizer_args,
            policy_ent_coeff=policy_ent_coeff,
            use_softplus_entropy=use_softplus_entropy,
            use_neg_logli_entropy=use_neg_logli_entropy,
            stop_entropy_gradient=stop_entropy_gradient,
            entropy_method=entropy_method,
            name=name,
            max_path_length=max_path_length,
            pg_loss="surrogate_clip",
        )
