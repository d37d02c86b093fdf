"""Names the task in each step's info."""

from garage_lite.compat._environment import EnvStep
from garage_lite.compat.envs._wrapper import EitherStyleWrapper
from garage_lite.core.protocols import Action, EnvSource
from garage_lite.envs.scores import TASK_NAME
from garage_lite.envs.tasks.task_ids import TASK_ID


class TaskNameWrapper(EitherStyleWrapper):
    """Adds `task_name` and `task_id` to each step's info. One that is None is left out."""

    def __init__(
        self, env: EnvSource, *, task_name: str | None = None, task_id: int | None = None
    ) -> None:
        super().__init__(env)
        labels = {TASK_NAME: task_name, TASK_ID: task_id}
        self._labels = {key: label for key, label in labels.items() if label is not None}

    def _step(self, action: Action) -> EnvStep:
        step = self._env.step(action)
        step.env_info.update(self._labels)
        return step
