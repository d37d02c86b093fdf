"""The means of episodes' scores for each task."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from garage_lite.core.batches import Score, success_rate


class TaskMeans(NamedTuple):
    """Means over episodes. `success_rate` is None if no episode reported success or failure."""

    average_return: float
    success_rate: float | None
    n_episodes: int


def means_by_task(scores: Iterable[Score]) -> dict[str, TaskMeans]:
    """The means for each task, by its name. Episodes without a task are left out."""
    grouped: dict[str, list[Score]] = {}
    for score in scores:
        if score.task is not None:
            grouped.setdefault(score.task, []).append(score)
    return {
        task: TaskMeans(sum(score.value for score in own) / len(own), success_rate(own), len(own))
        for task, own in grouped.items()
    }


def mean_over_tasks(by_task: Mapping[str, TaskMeans]) -> TaskMeans:
    """The mean over tasks, in which each task counts the same, however many episodes it had.

    If any task has a success rate, the tasks that have none count as 0.
    """
    returns, rates, counts = zip(*by_task.values(), strict=True)
    reported = [rate for rate in rates if rate is not None]
    rate = sum(reported) / len(rates) if reported else None
    return TaskMeans(sum(returns) / len(returns), rate, sum(counts))
