"""Stops NaN and infinity where they enter, naming the env, the step and the field."""

from collections.abc import Sequence

import numpy as np

from garage_lite.core import EpisodeBatch, NonFiniteError, StepBatch, tree
from garage_lite.core.stored_code import how_to_resume_with_a_fix
from garage_lite.core.tree import Tree
from garage_lite.sampler.env_group import Ending, EnvGroup


def check_batch(group: EnvGroup, batch: StepBatch, first_env: int = 0) -> None:
    """Raise `NonFiniteError` for the earliest NaN or infinity in the batch, if it has any."""
    arrays = batch.rewards, batch.observations, batch.last_observations, batch.final_observations
    if all(map(_is_finite, tree.leaves((*arrays, batch.actions)))):
        return
    # In the order in which they arise within a step, so that the cause is named, not an effect.
    fields = {
        "first observation": batch.observations,
        "action": batch.actions,
        "observation": batch.next_observations,
        "reward": batch.rewards,
    }
    faults = [
        (int(t), name, int(env), values[t, env])
        for name, values in tree.named_leaves(fields)
        for t, env, *_ in np.argwhere(~np.isfinite(values))[:1]
    ]
    t, name, env, value = min(faults, key=lambda fault: fault[0])
    raise _error(name, value, group, first_env + env, batch.timesteps[t, env])


def check_episodes(group: EnvGroup, batch: EpisodeBatch, envs: Sequence[int]) -> None:
    """As `check_batch`. `envs` holds the env that played each episode."""
    arrays = batch.rewards, batch.observations, batch.last_observations, batch.actions
    if not all(_is_finite(array) for array in tree.leaves(arrays)):
        for episode, env in zip(batch.split(), envs, strict=True):
            check_batch(group, episode.to_steps(), env)


def check_observations(group: EnvGroup) -> None:
    """Check the group's current observations."""
    check_rows(group, "observation", group.observations, np.maximum(group.timesteps - 1, 0))


def check_rows(group: EnvGroup, field: str, rows: Tree, timesteps: np.ndarray) -> None:
    """Check one value for each env."""
    for name, values in tree.named_leaves(rows, field):
        if not _is_finite(values):
            env = int(np.argwhere(~np.isfinite(values))[0, 0])
            raise _error(name, values[env], group, env, timesteps[env])


def check_ending(group: EnvGroup, ending: Ending, timestep: int) -> None:
    for name, value in tree.named_leaves(ending.observation, "observation"):
        if not _is_finite(value):
            raise _error(name, value, group, ending.env, timestep)


def _is_finite(array: np.ndarray) -> bool:
    # On a few values, a search of the bytes takes a fraction of the time of NumPy's `all`.
    return array.dtype.kind != "f" or 0 not in np.isfinite(array).tobytes()


def _error(
    field: str, value: np.ndarray, group: EnvGroup, env: int, timestep: int
) -> NonFiniteError:
    kind = "NaN" if np.isnan(value).any() else "infinite"
    fix = "check the policy, then resume"
    if not field.startswith("action"):
        fix = f"fix the env, then {how_to_resume_with_a_fix(group.classes())}"
    place = group.place(env, timestep)
    return NonFiniteError(f"The {field} is {kind} in {place}. Nothing was learned from it: {fix}.")
