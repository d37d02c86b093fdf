"""Trust region policy optimisation."""

from typing import TYPE_CHECKING

from torch import nn

from garage_lite.compat._types import TrainablePolicy
from garage_lite.compat.torch.algos.vpg import ADAM_ON_MINIBATCHES, VPG
from garage_lite.compat.torch.optimizers.conjugate_gradient_optimizer import (
    ConjugateGradientOptimizer,
)
from garage_lite.compat.torch.optimizers.optimizer_wrapper import OptimizerWrapper
from garage_lite.core import EnvSpec
from garage_lite.core.protocols import FittedBaseline

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class TRPO(VPG):
    """Trust region policy optimisation (Schulman et al. 2015, arXiv:1502.05477).

    It maximises mean(A π(a|s) / π_old(a|s)), subject to mean(KL(π_old || π)) <= 0.01. For another
    limit, pass an `OptimizerWrapper` of a `ConjugateGradientOptimizer`. The value function learns
    as in `PPO`.
    """

    _objective = "ratio"
    _default_solver = ConjugateGradientOptimizer((), max_constraint_value=0.01).to_core()
    _default_value_solver = ADAM_ON_MINIBATCHES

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
        gae_lambda: float = 0.98,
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
