"""The functions that a `MAMLSampler` has its workers run, through `Worker.collect_with`."""

import contextlib
import copy
import itertools
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from garage_lite.core import EpisodeBatch, Score, StepBatch
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.env_group import EnvGroup, EnvList
from garage_lite.sampler.infos import InfoChoice
from garage_lite.sampler.task_actors import Remembering, WithLatents, acting_by_task, for_own_spec
from garage_lite.sampler.worker import Worker
from garage_lite.spaces import Space


class Assignment(NamedTuple):
    """A task for the next few of a worker's envs, and how many episodes each of them plays."""

    task: object
    quotas: list[int]


def task_episodes(
    worker: Worker,
    actor: Actor,
    *,
    assignments: Sequence[Assignment],
    param_values: np.ndarray | None,
    latents: np.ndarray | None,
    skill_space: Space | None,
    deterministic: bool,
    keeps_memory: bool = False,
    all_infos: bool = False,
) -> tuple[list[EpisodeBatch | None], list[Score]]:
    """A batch of new episodes for each assignment, or None for one that asks for none.

    Args:
        param_values: A row of weights for each assignment.
        latents: A latent vector for each assignment.
        skill_space: With `latents`, the policy's observation space.
    """
    spans = _assign(worker, assignments)
    worker.restart()
    n_idle = worker.group.n_envs - spans[-1].stop
    quotas: list[float] = [quota for _, own in assignments for quota in own]
    quotas += [0] * n_idle
    sizes = [*map(len, spans[:-1]), len(spans[-1]) + n_idle]
    if latents is not None:
        actor = for_own_spec(actor)
    with contextlib.ExitStack() as stack:
        if param_values is not None:
            actor = stack.enter_context(acting_by_task(actor, sizes, param_values))
        if latents is not None and skill_space is not None:
            space = worker.group.spec.observation_space
            actor = WithLatents(actor, skill_space, space, np.repeat(latents, sizes, axis=0))
        if keeps_memory and actor.memory_size > 0:
            actor = Remembering(actor, worker.group.n_envs)
        recorder, scores = worker.record_episodes(actor, quotas, deterministic)
    batches = [
        worker.checked_batch(recorder, envs, all_infos) if any(assignment.quotas) else None
        for assignment, envs in zip(assignments, spans, strict=True)
    ]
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
    _assign(worker, assignments)
    batch, scores = worker.steps(actor, n_rows=n_rows, infos=infos)
    returns = np.array([env.last_returns for env in _env_list(worker.group).envs])
    return (batch, returns[batch.ends.any(axis=0)]), scores


def set_tasks(group: EnvGroup, tasks: Sequence[object]) -> None:
    """Give env i task i. Any further envs get the last task, since they are reset too."""
    group.note_starting_values()
    padded = itertools.chain(tasks, itertools.repeat(tasks[-1]))
    for env, task in zip(_env_list(group).envs, padded, strict=False):
        env.set_task(copy.deepcopy(task))  # A copy, since an env may change its task in place.


def _assign(worker: Worker, assignments: Sequence[Assignment]) -> list[range]:
    """Set the envs' tasks, and return the numbers of each assignment's envs."""
    set_tasks(worker.group, [each.task for each in assignments for _ in each.quotas])
    stops = itertools.accumulate((len(each.quotas) for each in assignments), initial=0)
    return list(itertools.starmap(range, itertools.pairwise(stops)))


def _env_list(group: EnvGroup) -> EnvList:
    return cast(EnvList, group)  # Tasks never come with a vector env.
