"""Paths: dicts of arrays that have a flat row for each step of an episode."""

import itertools
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from garage_lite.compat._dtypes import EpisodeBatch

Path: TypeAlias = dict[str, np.ndarray]


def flatten_episodes(episodes: EpisodeBatch) -> Path:
    """The steps of all episodes as one path, with flattened values and one-hot categories."""
    batch, spec = episodes.to_core(), episodes.env_spec
    return {
        "observations": spec.observation_space.flatten_n(batch.observations),
        "next_observations": spec.observation_space.flatten_n(batch.next_observations),
        "actions": spec.action_space.flatten_n(batch.actions),
        "rewards": batch.rewards[:, None],
        "terminals": batch.terminals[:, None],
    }


def split(rows: Path, lengths: np.ndarray) -> list[Path]:
    """Cut consecutive paths apart, given their lengths."""
    spans = itertools.pairwise([0, *np.cumsum(lengths).tolist()])
    return [{key: array[start:end] for key, array in rows.items()} for start, end in spans]


def length_of(path: Mapping[str, np.ndarray]) -> int:
    lengths = {key: len(rows) for key, rows in path.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"A path needs equally many rows under each key, but has {lengths}.")
    if not any(lengths.values()):
        raise ValueError("A path needs at least one step.")
    return max(lengths.values())
