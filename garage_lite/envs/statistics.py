"""The statistics by which wrappers normalise observations, so that evaluation can use them too."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from garage_lite.envs import chain
from garage_lite.envs.tasks.multi_task import MultiTaskEnv

#: The "mean", "var" and "count" of each normalising wrapper, by its number from the base env up.
#: In a `MultiTaskEnv` the task comes first, as in "2/0".
Statistics: TypeAlias = dict[str, dict[str, np.ndarray]]


class _Kind(NamedTuple):
    """A kind of wrapper: where it keeps its statistics, and the flag's value that freezes them."""

    attribute: str
    flag: str
    frozen_value: bool


_KINDS = (
    _Kind("observation_statistics", "update_statistics", False),  # Our `normalize`.
    _Kind("obs_rms", "update_running_mean", False),  # Gymnasium's, also for vector envs.
    _Kind("statistics", "frozen", True),  # Our `VecStandardizeObservation`.
)
_MOMENTS = ("mean", "var", "count")


def read_statistics(env: object) -> Statistics:
    found = {
        key: {name: np.array(getattr(moments, name), np.float64) for name in _MOMENTS}
        for key, _, moments, _ in _normalizers(env)
    }
    if isinstance(base := chain.base_env(env), MultiTaskEnv):
        for task, inner in base._made.items():
            found |= {f"{task}/{key}": each for key, each in read_statistics(inner).items()}
    return found


def freeze_statistics(env: object, statistics: Statistics) -> None:
    """Fix the statistics of an env's wrappers at these. A wrapper without a match is unchanged."""
    for key, layer, moments, kind in _normalizers(env):
        if key in statistics and statistics[key]["mean"].shape == np.shape(moments.mean):
            moments.mean, moments.var = (
                statistics[key][name].astype(np.asarray(moments.mean).dtype)
                for name in ("mean", "var")
            )
            moments.count = statistics[key]["count"].item()
            setattr(layer, kind.flag, kind.frozen_value)
    if isinstance(base := chain.base_env(env), MultiTaskEnv):
        for key, each in statistics.items():
            task, _, rest = key.partition("/")
            if rest and int(task) < len(base.envs):
                freeze_statistics(base._env(int(task)), {rest: each})


def pool_statistics(parts: Iterable[Statistics]) -> Statistics:
    """Combine the statistics of several copies of an env, as if one env had seen everything."""
    by_key: dict[str, list[dict[str, np.ndarray]]] = {}
    for part in parts:
        for key, each in part.items():
            by_key.setdefault(key, []).append(each)
    return {key: _pool(found) for key, found in by_key.items()}


def _pool(found: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    means, variances, counts = (np.array([each[name] for each in found]) for name in _MOMENTS)
    weights = counts if counts.sum() else None
    mean = np.average(means, 0, weights)
    var = np.average(variances + (means - mean) ** 2, 0, weights)
    return {"mean": np.asarray(mean), "var": np.asarray(var), "count": np.asarray(counts.sum())}


def _normalizers(env: object) -> Iterator[tuple[str, object, Any, _Kind]]:
    """For each wrapper that normalises: its key, the wrapper, its moments and its kind."""
    numbers = itertools.count()
    for layer in reversed([*chain.layers(env)]):
        for kind in _KINDS:
            moments = chain.attributes(layer).get(kind.attribute)
            if all(hasattr(moments, each) for each in _MOMENTS):
                yield str(next(numbers)), layer, moments, kind
