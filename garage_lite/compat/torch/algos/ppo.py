"""Proximal policy optimisation."""

from typing import TYPE_CHECKING, Any, ClassVar

from garage_lite.compat._attributes import Table
from garage_lite.compat.torch.algos.vpg import ADAM_ON_MINIBATCHES, VPG
from garage_lite.compat.torch.optimizers.optimizer_wrapper import OptimizerWrapper
from garage_lite.core import EnvSpec
from garage_lite.core.settings import NonNegative, check

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class PPO(VPG):
    """`VPG` with the likelihood ratio clipped to 1 ± `lr_clip_range`.

    By default each network takes 10 passes of Adam, at 2.5e-4 and on minibatches of 64 steps.
    """

    _garage_attributes: ClassVar[Table] = {
        "_lr_clip_range": "core.clip_range",
    }

    _objective = "clipped_ratio"
    _default_solver = _default_value_solver = ADAM_ON_MINIBATCHES

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: Any,
        value_function: Any,
        sampler: "Sampler | None" = None,
        policy_optimizer: OptimizerWrapper | None = None,
        vf_optimizer: OptimizerWrapper | None = None,
        lr_clip_range: float = 0.2,
        num_train_per_epoch: int = 1,
        discount: float = 0.99,
        gae_lambda: float = 0.97,
        center_adv: bool = True,
        positive_adv: bool = False,
        policy_ent_coeff: float = 0.0,
        use_softplus_entropy: bool = False,
        stop_entropy_gradient: bool = False,
        entropy_method: str = "no_entropy",
        max_path_length: int | None = None,
    ) -> None:
        super().__init__(
            env_spec=env_spec,
            policy=policy,
            value_function=value_function,
            sampler=sampler,
            policy_optimizer=policy_optimizer,
            vf_optimizer=vf_optimizer,
            num_train_per_epoch=num_train_per_epoch,
            discount=discount,
            gae_lambda=gae_lambda,
            center_adv=center_adv,
            positive_adv=positive_adv,
            policy_ent_coeff=policy_ent_coeff,
            use_softplus_entropy=use_softplus_entropy,
            stop_entropy_gradient=stop_entropy_gradient,
            entropy_method=entropy_method,
            max_path_length=max_path_length,
        )
        self.core.clip_range = check("lr_clip_range", lr_clip_range, NonNegative)
