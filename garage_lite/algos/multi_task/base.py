"""The base of the multi-task algorithms, whose observations include a one-hot task id."""

from typing import Any, ClassVar

from garage_lite.algos.algorithm import Algorithm
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.settings import Width
from garage_lite.core.tree import Tree
from garage_lite.envs import MultiTaskEnv
from garage_lite.envs.tasks.multi_task import find_tasks
from garage_lite.envs.tasks.task_ids import check_has_task_id, task_one_hots
from garage_lite.sampler import Sampler
from garage_lite.sampler.choice import SamplerChoice


@configurable
class MultiTask(Algorithm):
    """Learns on a `MultiTaskEnv(envs, one_hot=True)`. Inherit from it after another algorithm.

    `runner.setup` also takes the list `envs`, whose tasks are then visited in turn.

    Attributes:
        n_tasks: The length of the one-hot id.
    """

    n_tasks: Width

    fixed_settings: ClassVar[tuple[str, ...]] = ("n_tasks",)

    def check_settings(self) -> None:
        super().check_settings()
        check_has_task_id(type(self).__name__, self.env_spec.observation_space, self.n_tasks)

    def task_one_hots(self, observations: Tree) -> Tensor:
        """The task of each observation, as a tensor of shape (..., n_tasks)."""
        b = self.backend
        return b.to_float(b.tensor(task_one_hots(observations, self.n_tasks)))

    def sampler_for_run(
        self, env: Any, sampler: SamplerChoice, *, n_envs: int | None, n_workers: int | None
    ) -> Sampler:
        """The run's sampler, which by default has one env for each task."""
        if isinstance(env, list | tuple):
            env = MultiTaskEnv(env, one_hot=True, task_order="in_turn")
        if (tasks := find_tasks(env)) is not None:
            self._check_tasks(tasks)
            if n_envs is None and n_workers is None and not isinstance(sampler, Sampler):
                n_envs = self.n_tasks
        return super().sampler_for_run(env, sampler, n_envs=n_envs, n_workers=n_workers)

    def check_evaluation_env(self, env: Any) -> None:
        super().check_evaluation_env(env)
        if isinstance(env, list | tuple):
            raise ConfigError("eval_env must be one env: pass MultiTaskEnv(envs, one_hot=True).")
        if (tasks := find_tasks(env)) is not None:
            self._check_tasks(tasks)

    def _check_tasks(self, tasks: MultiTaskEnv) -> None:
        name = type(self).__name__
        if not tasks.one_hot:
            raise ConfigError(f"{name} must see the task: use MultiTaskEnv(envs, one_hot=True).")
        if len(tasks.envs) != self.n_tasks:
            raise ConfigError(
                f"{name} has n_tasks={self.n_tasks}, but the env has {len(tasks.envs)} tasks."
            )
