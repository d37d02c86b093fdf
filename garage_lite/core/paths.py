"""Reads a path: one episode as a dict, from `EpisodeBatch.to_list` or written by hand."""

from collections.abc import Mapping

import numpy as np

from garage_lite.core import tree
from garage_lite.core.env_spec import EnvSpec, StepType
from garage_lite.core.errors import unknown_name
from garage_lite.core.tree import Tree
from garage_lite.spaces.base import to_array

_NEEDED = ("observations", "actions", "rewards")
_INFOS = ("env_infos", "agent_infos", "episode_infos")
#: Paths that have served a baseline also have `returns`, which follow from the rewards.
_KNOWN = (*_NEEDED, *_INFOS, "next_observations", "step_types", "terminals", "returns")


def read_path(spec: EnvSpec, path: Mapping[str, object]) -> dict[str, Tree]:
    """Check a path, and return the arrays of an `EpisodeBatch` that holds only this episode."""
    if not isinstance(path, Mapping):
        raise ValueError(f"The episode must be a dict, not a {type(path).__name__}.")
    if unknown := [key for key in path if key not in _KNOWN]:
        raise ValueError(unknown_name("key", unknown[0], _KNOWN))
    if missing := [key for key in _NEEDED if key not in path]:
        raise ValueError(f"The dict lacks {' and '.join(missing)}.")
    rewards = to_array(path["rewards"])
    if rewards.ndim != 1 or not rewards.size or rewards.dtype.kind not in "biuf":
        raise ValueError("rewards must be one number for each step, and at least one.")
    observations = _all_observations(spec, path, len(rewards))
    env_infos, agent_infos, episode_infos = (_infos(path, name) for name in _INFOS)
    return {
        "observations": tree.index(observations, slice(-1)),
        "last_observations": tree.index(observations, slice(-1, None)),
        "actions": spec.action_space.batch(path["actions"]),
        "rewards": rewards if rewards.dtype.kind == "f" else rewards.astype(np.float64),
        "step_types": _step_types(path, len(rewards)),
        "lengths": np.array([len(rewards)]),
        "env_infos": env_infos,
        "agent_infos": agent_infos,
        "episode_infos": tree.index(episode_infos, None),
    }


def _all_observations(spec: EnvSpec, path: Mapping[str, object], n_steps: int) -> Tree:
    """The episode's observations including the last, so one more than there are steps."""
    observations = spec.observation_space.batch(path["observations"])
    n_given = tree.length(observations)
    following = None
    if path.get("next_observations") is not None:
        following = spec.observation_space.batch(path["next_observations"])
        if n_given == n_steps:
            observations = tree.concatenate([observations, tree.index(following, slice(-1, None))])
    if tree.length(observations) != n_steps + 1:
        raise ValueError(
            f"There are {n_given} observations for {n_steps} rewards. Give {n_steps + 1}, with the "
            f"one after the last step, or give {n_steps} and next_observations."
        )
    if following is not None and not tree.equal(tree.index(observations, np.s_[1:]), following):
        raise ValueError("next_observations must be the observations, shifted on by one step.")
    return observations


def _step_types(path: Mapping[str, object], n_steps: int) -> np.ndarray:
    if ("step_types" in path) == ("terminals" in path):
        raise ValueError("Give either step_types or terminals, to say how the episode ended.")
    name = "step_types" if "step_types" in path else "terminals"
    types = to_array(path[name])
    allowed = list(StepType) if name == "step_types" else [False, True]
    if types.shape != (n_steps,) or not np.isin(types, allowed).all():
        kind = "StepType" if name == "step_types" else "flag"
        raise ValueError(f"{name} must hold a {kind} for each of the {n_steps} steps.")
    if name == "terminals":
        steps = enumerate(types.tolist())
        types = np.array(
            [StepType.of(first=t == 0, terminal=end, timeout=t == n_steps - 1) for t, end in steps]
        )
    if np.isin(types[:-1], [StepType.TERMINAL, StepType.TIMEOUT]).any():
        raise ValueError(
            f"{name} ends the episode before its last step: give each episode its own dict."
        )
    return types.astype(np.int8)


def _infos(path: Mapping[str, object], name: str) -> dict[str, np.ndarray]:
    infos = path.get(name, {})
    if not isinstance(infos, Mapping):
        raise ValueError(f"{name} must be one dict of arrays, not a {type(infos).__name__}.")
    arrays = {key: to_array(value) for key, value in infos.items()}
    for key, array in arrays.items():
        if array.dtype.kind == "O" or not (array.ndim or name == "episode_infos"):
            rows = "numbers" if name == "episode_infos" else "a row of numbers for each step"
            raise ValueError(f"{name}[{key!r}] must hold {rows}, not {infos[key]!r}.")
    return arrays
