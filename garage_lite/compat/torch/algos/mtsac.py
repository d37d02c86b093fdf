"""Multi-task soft actor-critic."""

import functools
from collections.abc import Callable, Sequence
from typing import ClassVar

import torch

from garage_lite import algos
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._performance import Performance
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import OptimizerChoice, ReplayBufferLike, TrainablePolicy
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.torch.algos.sac import SAC
from garage_lite.compat.trainer import Trainer
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.protocols import Env
from garage_lite.envs.tasks.task_ids import task_numbers


class MTSAC(SAC):
    """SAC with a temperature for each task. Replay is uniform over all tasks.

    Args:
        num_tasks: The length of the one-hot id that ends each observation. One task needs no id.
        eval_env: A list of envs, each of which plays `num_evaluation_episodes` episodes. Or one
            env that takes its tasks in turn, and plays that many for each task.
    """

    _garage_attributes: ClassVar[AttributeTable] = {
        **refused(
            "_num_tasks _num_evaluation_episodes _epoch_mean_success_rate "
            "_epoch_median_success_rate"
        ),
    }

    def __init__(
        self,
        policy: TrainablePolicy,
        qf1: torch.nn.Module,
        qf2: torch.nn.Module,
        replay_buffer: ReplayBufferLike,
        env_spec: EnvSpec,
        sampler: Sampler | None = None,
        *,
        num_tasks: int,
        eval_env: Sequence[Env] | Env | None,
        gradient_steps_per_itr: int,
        max_episode_length_eval: int | None = None,
        fixed_alpha: float | None = None,
        target_entropy: float | None = None,
        initial_log_entropy: float = 0.0,
        discount: float = 0.99,
        buffer_batch_size: int = 64,
        min_buffer_size: float = 10_000,
        target_update_tau: float = 5e-3,
        policy_lr: float = 3e-4,
        qf_lr: float = 3e-4,
        reward_scale: float = 1.0,
        optimizer: OptimizerChoice = torch.optim.Adam,
        steps_per_epoch: int = 1,
        num_evaluation_episodes: int = 5,
        use_deterministic_evaluation: bool = True,
        max_path_length: int | None = None,
    ) -> None:
        self._num_tasks = num_tasks
        if not isinstance(eval_env, Sequence):
            num_evaluation_episodes *= num_tasks
        super().__init__(
            env_spec,
            policy,
            qf1,
            qf2,
            replay_buffer,
            sampler,
            max_episode_length_eval=max_episode_length_eval,
            gradient_steps_per_itr=gradient_steps_per_itr,
            fixed_alpha=fixed_alpha,
            target_entropy=target_entropy,
            initial_log_entropy=initial_log_entropy,
            discount=discount,
            buffer_batch_size=buffer_batch_size,
            min_buffer_size=min_buffer_size,
            target_update_tau=target_update_tau,
            policy_lr=policy_lr,
            qf_lr=qf_lr,
            reward_scale=reward_scale,
            optimizer=optimizer,
            steps_per_epoch=steps_per_epoch,
            num_evaluation_episodes=num_evaluation_episodes,
            eval_env=eval_env,
            use_deterministic_evaluation=use_deterministic_evaluation,
            max_path_length=max_path_length,
        )

    def _core_class(self) -> Callable[..., algos.SAC]:
        if self._num_tasks == 1:
            return algos.SAC
        return functools.partial(algos.MTSAC, n_tasks=self._num_tasks)

    def _store(self, episodes: EpisodeBatch) -> None:
        if self._num_tasks > 1:
            try:
                task_numbers(episodes.to_core().observations, self._num_tasks)
            except ConfigError:
                advice = (
                    "Each observation must end in a one-hot id of that length. Use "
                    "mode='add-onehot', add_env_onehot=True or a TaskOnehotWrapper."
                )
                refuse(self, "num_tasks", self._num_tasks, advice)
        super()._store(episodes)

    def _evaluate(self, trainer: Trainer) -> Performance:
        envs = self._evaluation_env(trainer)
        listed = envs if isinstance(envs, Sequence) else [envs]
        performance, tasks = self._play_evaluation(trainer.step_itr, listed)
        performance.record_by_task(trainer.step_itr, tasks)
        return performance
