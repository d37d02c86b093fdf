"""The scores of episodes that named their task, and their means for each task."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from garage_lite.core.batches import Score, success_rate


class TaskScore(Score):
    """The score of an episode whose last info had a `task_name`."""

    task: str

    def __new__(cls, value: float, length: int, success: bool | None, task: str) -> Self:
        score = super().__new__(cls, value, length, success)
        score.task = task
        return score

    def __getnewargs__(self) -> tuple[float, int, bool | None, str]:
        return self.value, self.length, self.success, self.task


class TaskMeans(NamedTuple):
    """Means over episodes. `success_rate` is None if no episode told of success."""

    average_return: float
    success_rate: float | None
    n_episodes: int


def new_score(value: float, length: int, success: bool | None = None, task: object = None) -> Score:
    """Only a text names a task, since an env may use the key for something else."""
    if isinstance(task, str):
        return TaskScore(value, length, success, str(task))
    return Score(value, length, success)


def task_of(score: Score) -> str | None:
    return score.task if isinstance(score, TaskScore) else None


def means_by_task(scores: Iterable[Score]) -> dict[str, TaskMeans]:
    """By the task's name. Episodes that named none are left out."""
    grouped: dict[str, list[Score]] = {}
    for score in scores:
        if (task := task_of(score)) is not None:
            grouped.setdefault(task, []).append(score)
    return {
        task: TaskMeans(sum(score.value for score in own) / len(own), success_rate(own), len(own))
        for task, own in grouped.items()
    }


def mean_over_tasks(by_task: Mapping[str, TaskMeans]) -> TaskMeans:
    """Each task counts the same, however many episodes it had.

    If any task tells of success, one that says nothing has failed.
    """
    returns, rates, counts = zip(*by_task.values(), strict=True)
    told = [rate for rate in rates if rate is not None]
    rate = sum(told) / len(rates) if told else None
    return TaskMeans(sum(returns) / len(returns), rate, sum(counts))
