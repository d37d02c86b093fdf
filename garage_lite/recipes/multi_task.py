"""What training by name does differently for multi-task learning."""

import math
from typing import Any

from garage_lite.algos.trainable import AlgorithmLike
from garage_lite.core import ConfigError
from garage_lite.core.settings import EnvCount, check
from garage_lite.envs.tasks.multi_task import find_tasks
from garage_lite.recipes.parts import Parts
from garage_lite.recipes.recipe import OffPolicyRecipe, OnPolicyRecipe, Recipe
from garage_lite.recipes.settings import Settings


class MultiTaskRecipe(Recipe):
    """For an algorithm that reads the task's id, and takes the setting `n_tasks`.

    `train` makes a list of envs into a `MultiTaskEnv` that shows the id.
    """

    is_general = False
    reads_task_id = True

    @property
    def usual_env(self) -> list[str]:
        return [self._small_env] * 2

    def build(self, parts: Parts) -> AlgorithmLike:
        """Without an env, as in `make_algorithm`, `n_tasks` must be given."""
        if parts.env is not None:
            n_tasks = self._count_tasks(parts.env)
            parts.settings.suggest(n_tasks=n_tasks)
            if (given := parts.settings.get("n_tasks")) != n_tasks:
                raise ConfigError(f"n_tasks is {given}, but the env has {n_tasks}: leave it out.")
        return super().build(parts)

    def plan(
        self, algorithm: AlgorithmLike, env: object, n_envs: int, settings: Settings
    ) -> tuple[Any, int]:
        """By default every task has equally many envs."""
        if not settings.is_chosen("n_envs"):
            n_tasks = self._count_tasks(env)
            n_envs = check("n_envs", n_tasks * math.ceil(n_envs / n_tasks), EnvCount)
            settings.resolved["n_envs"] = n_envs
        return super().plan(algorithm, env, n_envs, settings)

    def _count_tasks(self, env: object) -> int:
        if (tasks := find_tasks(env)) is None or not tasks.one_hot:
            raise ConfigError(
                f"{self.name} needs several tasks, and their id in the observation. Give it a list "
                "of envs (on the command line, ids joined by commas), a benchmark such as "
                "Meta-World/MT10, or a function that makes MultiTaskEnv(envs, one_hot=True)."
            )
        return len(tasks.envs)


class MultiTaskOnPolicyRecipe(MultiTaskRecipe, OnPolicyRecipe):
    pass


class MultiTaskOffPolicyRecipe(MultiTaskRecipe, OffPolicyRecipe):
    pass
