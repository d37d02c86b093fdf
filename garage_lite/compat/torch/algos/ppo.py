"""Proximal policy optimisation."""

from typing import TYPE_CHECKING, ClassVar

from torch import nn

from garage_lite.compat._attributes import AttributeTable
from garage_lite.compat._types import TrainablePolicy
from garage_lite.compat.torch.algos.vpg import ADAM_ON_MINIBATCHES, VPG
from garage_lite.compat.torch.optimizers.optimizer_wrapper import OptimizerWrapper
from garage_lite.core import EnvSpec
from garage_lite.core.protocols import FittedBaseline
from garage_lite.core.settings import NonNegative, check

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class PPO(VPG):
    """Proximal policy optimisation (Schulman et al. 2017, arXiv:1707.06347).

    With r = π(a|s) / π_old(a|s) and ε = `lr_clip_range`, it maximises

        mean(min(r A, clip(r, 1 - ε, 1 + ε) A))

    By default each network takes 10 passes of Adam, at 2.5e-4 and on minibatches of 64 steps.
    """

    _garage_attributes: ClassVar[AttributeTable] = {
        "_lr_clip_range": "core.clip_range",
    }

    _objective = "clipped_ratio"
    _default_solver = _default_value_solver = ADAM_ON_MINIBATCHES

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        value_function: nn.Module | FittedBaseline,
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
