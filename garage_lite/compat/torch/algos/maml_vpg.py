"""MAML whose outer step is a policy gradient."""

import torch
from torch import nn

from garage_lite.compat._environment import Environment
from garage_lite.compat._types import TrainablePolicy
from garage_lite.compat.experiment.meta_evaluator import MetaEvaluator
from garage_lite.compat.experiment.task_sampler import TaskSampler
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.torch.algos.maml import MAML
from garage_lite.compat.torch.algos.vpg import VPG
from garage_lite.core.protocols import FittedBaseline


class MAMLVPG(MAML):
    """Takes one Adam step of size `outer_lr` along each epoch's meta-gradient."""

    def __init__(
        self,
        env: Environment,
        policy: TrainablePolicy,
        value_function: nn.Module | FittedBaseline,
        sampler: Sampler | None = None,
        task_sampler: TaskSampler | None = None,
        inner_lr: float = 0.1,
        outer_lr: float = 1e-3,
        discount: float = 0.99,
        gae_lambda: float = 1,
        center_adv: bool = True,
        positive_adv: bool = False,
        policy_ent_coeff: float = 0.0,
        use_softplus_entropy: bool = False,
        stop_entropy_gradient: bool = False,
        entropy_method: str = "no_entropy",
        meta_batch_size: int = 20,
        num_grad_updates: int = 1,
        meta_evaluator: MetaEvaluator | None = None,
        evaluate_every_n_epochs: int = 1,
        max_path_length: int | None = None,
    ) -> None:
        super().__init__(
            VPG(
                env.spec,
                policy,
                value_function,
                discount=discount,
                gae_lambda=gae_lambda,
                center_adv=center_adv,
                positive_adv=positive_adv,
                policy_ent_coeff=policy_ent_coeff,
                use_softplus_entropy=use_softplus_entropy,
                stop_entropy_gradient=stop_entropy_gradient,
                entropy_method=entropy_method,
                max_path_length=max_path_length,
            ),
            env,
            policy,
            sampler,
            task_sampler,
            torch.optim.Adam,
            meta_batch_size,
            inner_lr,
            outer_lr,
            num_grad_updates,
            meta_evaluator,
            evaluate_every_n_epochs,
        )
