"""Turns the steps of a rollout into a batch and scores, on the host or on a device."""

from typing import NamedTuple

import numpy as np

from garage_lite.core import Backend, EnvError, Score, StepBatch, Tensor, tree
from garage_lite.core.backend import backend_holding
from garage_lite.core.tree import Tree
from garage_lite.envs.scores import IS_SUCCESS, SUCCESS
from garage_lite.sampler import finite
from garage_lite.sampler.env_group import UNKNOWN, EnvGroup
from garage_lite.sampler.infos import InfoChoice, choose_columns, look_up_column


class Columns(NamedTuple):
    """The steps of every env at one time or, stacked, at all times of a rollout.

    Attributes:
        ends: Flags the last step of each episode, whether it terminated or was cut off.
        next_observations: The observation that each step led to, before any reset.
        infos: Where only some steps have an entry, `_key` flags those, as in Gymnasium.
    """

    observations: Tree
    actions: Tree
    rewards: Tensor
    terminals: Tensor
    ends: Tensor
    timesteps: Tensor
    next_observations: Tree
    infos: dict[str, Tensor]


def finish_rollout(
    group: EnvGroup, columns: Columns, last_observations: Tree, infos: InfoChoice
) -> tuple[StepBatch, list[Score]]:
    """The checked batch, and the scores of the episodes that ended.

    It also updates the group's running returns, successes and info totals. If the columns are
    tensors, the batch stays on their device, and only numbers for each env and for each finished
    episode are copied to the host.
    """
    batch = StepBatch(
        observations=columns.observations,
        actions=columns.actions,
        rewards=columns.rewards,
        terminals=columns.terminals,
        timeouts=columns.ends & ~columns.terminals,
        timesteps=columns.timesteps,
        last_observations=last_observations,
        final_observations=tree.index(columns.next_observations, columns.ends),
        env_infos=choose_columns(columns.infos, infos),
    )
    b = backend_holding(columns.rewards)
    _check_finite(b, group, batch)
    _add_to_totals(b, group, columns)
    return batch, _scores(b, group, columns)


def _check_finite(b: Backend, group: EnvGroup, batch: StepBatch) -> None:
    if b.name != "np":
        fields = batch.arguments()
        floats = [x for x in tree.leaves({**fields, "env_infos": None}) if b.is_float(x)]
        if b.stack([b.is_finite(x).all() for x in floats]).all():
            return
        batch = StepBatch(**b.arrays(fields))
    finite.check_batch(group, batch)


def _add_to_totals(b: Backend, group: EnvGroup, columns: Columns) -> None:
    totals = group.info_totals
    for key in totals.keys:
        if (values := look_up_column(columns.infos, key)) is None:
            continue
        if (rows := _one_number_a_step(b, values, columns)) is None:
            shape = tuple(values.shape[2:])
            raise EnvError(f"info[{key!r}] is logged, so it must be one number, not {shape}.")
        every_step = columns.ends | True
        has_it = columns.infos.get(f"_{key}", every_step)
        for name, chosen in (("Info", rows[has_it]), ("FinalInfo", rows[has_it & columns.ends])):
            if len(chosen):
                totals.add_sum(f"{name}/{key}", float(chosen.sum()), len(chosen))
    totals.seen_keys.update(key for key in columns.infos if not key.startswith("_"))


def _scores(b: Backend, group: EnvGroup, columns: Columns) -> list[Score]:
    ends = columns.ends
    envs = b.numpy(b.broadcast_to(b.tensor(np.arange(group.n_envs)), ends.shape)[ends]).tolist()
    returns = _episode_sums(b, columns.rewards, ends, envs, group._returns)
    lengths = (b.numpy(columns.timesteps[ends]) + 1).tolist()
    successes: list[bool | None] = [None] * len(envs)
    if (flags := _one_number_a_step(b, columns.infos.get(IS_SUCCESS), columns)) is not None:
        successes = (b.numpy(flags[ends]) > 0).tolist()
    elif (flags := _one_number_a_step(b, columns.infos.get(SUCCESS), columns)) is not None:
        so_far = np.where(group._successes == UNKNOWN, 0.0, group._successes)
        counts = _episode_sums(b, b.to_float(flags > 0), ends, envs, so_far)
        successes = [count > 0 for count in counts]
        group._successes[:] = so_far > 0
    return [Score(*each) for each in zip(returns, lengths, successes, strict=True)]


def _episode_sums(
    b: Backend, values: Tensor, ends: Tensor, envs: list[int], so_far: np.ndarray
) -> list[float]:
    """The sum of the values over each finished episode.

    Args:
        envs: The env of each finished episode, in the order in which they ended.
        so_far: Each env's sum over its unfinished episode. It is updated in place.
    """
    running = values.cumsum(0)
    before, sums = (-so_far).tolist(), []
    for env, total in zip(envs, b.numpy(running[ends]).tolist(), strict=True):
        sums.append(total - before[env])
        before[env] = total
    so_far[:] = b.numpy(running[-1]) - np.array(before)
    return sums


def _one_number_a_step(b: Backend, values: Tensor | None, columns: Columns) -> Tensor | None:
    """The values as (time, env) floats, or None unless there is one number for each step."""
    shape = tuple(columns.ends.shape)
    if values is None or isinstance(values, dict) or set(values.shape[2:]) - {1}:
        return None
    return b.cast_like(values.reshape(shape), columns.rewards)
