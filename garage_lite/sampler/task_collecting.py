"""What a `MAMLSampler` has its workers do, through `Worker.collect_with`."""

import contextlib
import copy
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from garage_lite.core import EpisodeBatch, Score, StepBatch
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.env_group import EnvList
from garage_lite.sampler.infos import InfoChoice
from garage_lite.sampler.task_actors import acting_by_task
from garage_lite.sampler.worker import Worker


class Assignment(NamedTuple):
    """A task for the next few of a worker's envs, and how many episodes each of them plays."""

    task: Any
    quotas: list[int]


def task_episodes(
    worker: Worker,
    actor: Actor,
    *,
    assignments: Sequence[Assignment],
    param_values: np.ndarray | None,
    deterministic: bool,
) -> tuple[list[EpisodeBatch | None], list[Score]]:
    """New episodes for each assignment, if it asks for any, with its row of `param_values`."""
    spans = _set_tasks(worker, assignments)
    worker.restart()
    n_idle = worker.group.n_envs - spans[-1].stop
    quotas: list[float] = [quota for _, own in assignments for quota in own]
    quotas += [0] * n_idle
    with contextlib.ExitStack() as stack:
        if param_values is not None:
            sizes = [*map(len, spans[:-1]), len(spans[-1]) + n_idle]
            actor = stack.enter_context(acting_by_task(actor, sizes, param_values))
        recorder, scores = worker.record_episodes(actor, quotas, deterministic)
    pairs = zip(assignments, spans, strict=True)
    batches = [worker.checked_batch(recorder, s) if any(a.quotas) else None for a, s in pairs]
    return batches, scores


def trial_steps(
    worker: Worker,
    actor: Actor,
    *,
    assignments: Sequence[Assignment],
    n_rows: int,
    infos: InfoChoice,
) -> tuple[tuple[StepBatch, np.ndarray], list[Score]]:
    """The steps of `RL2Env`s, and the `last_returns` of those that finished a trial."""
    _set_tasks(worker, assignments)
    batch, scores = worker.steps(actor, n_rows=n_rows, infos=infos)
    returns = np.array([env.last_returns for env in _env_list(worker).envs])
    return (batch, returns[batch.ends.any(axis=0)]), scores


def _set_tasks(worker: Worker, assignments: Sequence[Assignment]) -> list[range]:
    """Gives the envs of each assignment."""
    group = _env_list(worker)
    group.note_starting_values()
    stops = itertools.accumulate((len(each.quotas) for each in assignments), initial=0)
    spans = list(itertools.starmap(range, itertools.pairwise(stops)))
    for assignment, span in zip(assignments, spans, strict=True):
        for env in span:
            group.envs[env].set_task(copy.deepcopy(assignment.task))  # It may change its own.
    return spans


def _env_list(worker: Worker) -> EnvList:
    return cast(EnvList, worker.group)  # Tasks never come with a vector env.
