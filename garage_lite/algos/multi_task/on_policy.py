"""Multi-task PPO and TRPO."""

from typing import ClassVar

import numpy as np

from garage_lite.algos.multi_task.base import MultiTask
from garage_lite.algos.on_policy.base import OnPolicyAlgorithm
from garage_lite.algos.on_policy.ppo import PPO
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.on_policy.trpo import TRPO
from garage_lite.core import StepBatch, configurable
from garage_lite.envs.tasks.task_ids import task_numbers
from garage_lite.functional import RewardScaler


@configurable
class ScaledByTask(OnPolicyAlgorithm, MultiTask):
    """Applies `normalize_rewards` and `center_adv` to each task separately.

    Otherwise the task with the largest rewards would dominate the update.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("_task_scalers",)

    def __post_init__(self) -> None:
        super().__post_init__()
        with self._setting_up():
            self._task_scalers = [RewardScaler() for _ in range(self.n_tasks)]

    def training_rewards(self, steps: StepBatch) -> np.ndarray:
        """With `normalize_rewards`, each reward is scaled by the statistics of its own task."""
        rewards = steps.rewards
        if self.normalize_rewards:
            tasks = task_numbers(steps.observations, self.n_tasks)
            for task, scaler in enumerate(self._task_scalers):
                scaler.discount = self.discount
                scaler.restart(steps.timesteps[0] == 0)
                scaler.update(steps.rewards, steps.ends, counted=tasks == task)
                rewards = np.where(tasks == task, scaler.scale(steps.rewards), rewards)
        return rewards * self.reward_scale

    def prepare(self, steps: StepBatch) -> Samples:
        """With `center_adv`, each task's advantages are standardised over the whole batch.

        A minibatch may hold too few steps of a task for that.
        """
        samples = super().prepare(steps)
        tasks = task_numbers(samples.observations, self.n_tasks)
        if not self.center_adv:
            return samples
        advantages = np.array(samples.advantages)
        for task in np.unique(tasks):
            own = advantages[tasks == task]
            advantages[tasks == task] = (own - own.mean()) / (own.std() + 1e-8)
        return samples._replace(advantages=advantages)

    @property
    def learns_from_tensors(self) -> bool:
        return False


@configurable
class MTPPO(PPO, ScaledByTask):
    """PPO on several tasks, whose rewards and advantages are scaled for each task apart.

    Yu et al. 2019, arXiv:1910.10897. The networks see the task's id. Let r and ε be as in `PPO`,
    and let m_k and d_k be the mean and the standard deviation of the batch's advantages in task k.

        loss = -mean(min(r Â, clip(r, 1 - ε, 1 + ε) Â)),  where  Â = (A - m_k) / d_k
               - entropy_weight * mean(entropy) + value_weight * mean((V(s) - return)²)
    """


@configurable
class MTTRPO(TRPO, ScaledByTask):
    """TRPO on several tasks, whose rewards and advantages are scaled for each task apart.

    Yu et al. 2019, arXiv:1910.10897. With r as in `TRPO` and Â as in `MTPPO`,

        loss = -mean(r Â) - entropy_weight * mean(entropy),  where  mean(KL(π_old || π)) <= max_kl

    The limit is on the mean over all tasks' steps.
    """
