"""Cuts a log of flat arrays, with a row for each step, into episodes."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from garage_lite.core import ConfigError, EnvSpec, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.errors import unknown_name, warn_caller
from garage_lite.core.tree import Tree
from garage_lite.datasets.files import StoredEpisode
from garage_lite.spaces.base import to_array
from garage_lite.spaces.nested import map_spaces

_NEEDED = ("observations", "actions", "rewards", "terminals")
_KNOWN = (*_NEEDED, "timeouts", "next_observations", "env_infos")
# It warns if the steps that are left out hold more than this share of the log's reward. A reward
# that comes at every step stays below that, unless the episodes are very short.
_LARGE_SHARE = 0.2


def episodes_of_log(log: Mapping[str, Tree], spec: EnvSpec) -> Iterator[StoredEpisode]:
    """The log's episodes. One ends at each terminal or timeout, and at the last row."""
    columns = _checked_columns(log, spec)
    terminals = columns["terminals"].ravel() != 0
    is_last = terminals | (columns.get("timeouts", terminals).ravel() != 0)
    is_last[-1] = True
    for start, stop in itertools.pairwise([0, *(np.flatnonzero(is_last) + 1).tolist()]):
        if "next_observations" in columns:
            _check_successors(columns, start, stop)
            last = tree.index(columns["next_observations"], slice(stop - 1, stop))
        else:
            # The observation after the last step is unknown. After a terminal step it is never
            # used, so any will do. A cut-off episode is bootstrapped from it, so it loses a step.
            last = tree.index(columns["observations"], slice(stop - 1, stop))
            if not terminals[stop - 1]:
                stop -= 1
            if stop == start:
                continue
        rows = tree.index(columns, slice(start, stop))
        ends = np.arange(start, stop) == stop - 1
        fields = {
            "observations": tree.concatenate([rows["observations"], last]),
            "actions": rows["actions"],
            "rewards": rows["rewards"],
            "terminations": terminals[start:stop],
            "truncations": ends & ~terminals[start:stop],
        }
        yield StoredEpisode(dict(tree.named_leaves(fields)), rows.get("env_infos", {}))
    if "next_observations" not in columns:
        _warn_of_lost_reward(columns["rewards"], is_last & ~terminals)


def _warn_of_lost_reward(rewards: np.ndarray, is_left_out: np.ndarray) -> None:
    sizes = np.abs(rewards.astype(np.float64))
    if (lost := sizes[is_left_out].sum()) > _LARGE_SHARE * sizes.sum():
        warn_caller(
            f"{lost / sizes.sum():.0%} of the log's reward is lost: without next_observations, the "
            "last step before each timeout is left out. Give next_observations, or set terminals "
            "in those rows if nothing can be earned after them."
        )


def _checked_columns(log: Mapping[str, Tree], spec: EnvSpec) -> dict[str, Tree]:
    if unknown := [key for key in log if key not in _KNOWN]:
        raise ConfigError(unknown_name("array", unknown[0], _KNOWN))
    if missing := [key for key in _NEEDED if key not in log]:
        raise ConfigError(f"The log lacks {' and '.join(missing)}. It needs {', '.join(_NEEDED)}.")
    observed = spec.observation_space
    spaces = {"observations": observed, "next_observations": observed, "actions": spec.action_space}
    columns: dict[str, Tree] = {}
    for key, given in log.items():
        try:
            if key == "env_infos":
                columns[key] = {name: to_array(values) for name, values in given.items()}
            else:
                layout = map_spaces(lambda leaf: leaf, spaces[key]) if key in spaces else key
                columns[key] = tree.map_leaves(lambda _, values: to_array(values), layout, given)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise ConfigError(
                f"The log's {key} must be an array with a row for each step, or for a Dict or "
                f"Tuple space a dict or tuple of such arrays ({type(error).__name__}: {error})."
            ) from None
    if ACTION_MASK in columns.get("env_infos", ()):
        raise ConfigError(
            f"The log's env_infos tell what followed each step, so its {ACTION_MASK} would come a "
            f'step late. Give observations as {{"observation": ..., "{ACTION_MASK}": ...}}, with '
            "the env in ObserveActionMask."
        )
    n_rows = len(np.atleast_1d(columns["rewards"]))
    if not n_rows:
        raise ConfigError("The log has no steps.")
    for path, array in tree.named_leaves(columns):
        if array.shape[:1] != (n_rows,):
            raise ConfigError(
                f"The log's {path} has shape {array.shape}, but it has {n_rows} rewards. Give "
                "every array a row for each step."
            )
        if array.dtype.kind not in "biuf":
            raise ConfigError(f"The log's {path} must hold numbers, not {array.dtype}.")
        is_flags = path in ("terminals", "timeouts")
        if is_flags and (array.size != n_rows or not np.isin(array, (0, 1)).all()):
            raise ConfigError(f"The log's {path} must hold one flag for each step, as 0 or 1.")
    if "next_observations" in columns:
        needed = [array.shape for array in tree.leaves(columns["observations"])]
        found = [array.shape for array in tree.leaves(columns["next_observations"])]
        if found != needed:
            raise ConfigError(f"The log's next_observations need the shapes {needed}, not {found}.")
    return columns


def _check_successors(columns: dict[str, Tree], start: int, stop: int) -> None:
    shown = tree.index(columns["observations"], slice(start + 1, stop))
    if not tree.equal(shown, tree.index(columns["next_observations"], slice(start, stop - 1))):
        raise ConfigError(
            f"In rows {start} to {stop - 1} of the log, next_observations are not the observations "
            "of the rows after them. Set timeouts in each row after which the log jumps."
        )
