"""What is taken from the envs' infos: arrays for a batch, and sums for the log."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from garage_lite.core import ConfigError, EnvError, Tensor
from garage_lite.core.errors import unknown_name
from garage_lite.spaces.base import to_array

#: An env's info, where it is only read.
Info: TypeAlias = Mapping[str, Any]

#: Which info entries a batch keeps: a list of keys, True for all that hold numbers, or False.
InfoChoice: TypeAlias = bool | Sequence[str]

_MISSING = object()


def check_keys(name: str, keys: object) -> tuple[str, ...]:
    """The value of the setting `name` as a tuple of info keys, without repeats."""
    if not isinstance(keys, list | tuple) or not all(isinstance(key, str) for key in keys):
        raise ConfigError(f"{name} must be a list of the info's keys, such as ['cost']: {keys!r}.")
    return tuple(dict.fromkeys(keys))


def copy_info(info: Info) -> dict[str, Any]:
    """A copy, since an env may reuse the same dicts and arrays at every step and reset."""
    return {key: _copy(value) for key, value in info.items()}


def look_up(info: Info, key: str) -> object:
    """An entry, or `_MISSING`. The key "rewards.speed" also finds `info["rewards"]["speed"]`."""
    if key in info:
        return info[key]
    outer, _, rest = key.partition(".")
    inner = info.get(outer)
    return look_up(inner, rest) if rest and isinstance(inner, Mapping) else _MISSING


def stack_infos(infos: Sequence[Info], choice: InfoChoice = True) -> dict[str, np.ndarray]:
    """The chosen entries, each as an array with a row for every info."""
    if isinstance(choice, bool):
        return numeric_entries(infos, np.array) if choice else {}
    chosen = [{key: _required_entry(info, key) for key in choice} for info in infos]
    stacked = numeric_entries(chosen, np.array)
    if unstackable := [key for key in choice if key not in stacked]:
        raise EnvError(
            f"info[{unstackable[0]!r}] is asked for in the batches, but does not hold numbers of "
            f"one shape at every step. Its first value is {chosen[0][unstackable[0]]!r}."
        )
    return stacked


def stack_any_entries(infos: Sequence[Info]) -> dict[str, np.ndarray]:
    """Every entry that all infos have. Those that are not numbers become arrays of objects."""
    stacked = stack_infos(infos)
    for key in infos[0]:
        if key not in stacked and all(key in info for info in infos):
            stacked[key] = np.fromiter((info[key] for info in infos), object, len(infos))
    return stacked


def look_up_column(columns: Info, key: str) -> Tensor | None:
    """As `look_up`, in infos that are stacked already. None if there is no such entry."""
    return None if (column := look_up(columns, key)) is _MISSING else column


def choose_columns(columns: Info, choice: InfoChoice) -> dict[str, Tensor]:
    """As `stack_infos`, for infos that are stacked already.

    As in Gymnasium's vector envs, the column "_key" flags the steps that have the entry "key".
    """
    if not isinstance(choice, bool):
        return {key: _required_entry(columns, key) for key in choice}
    if not choice:
        return {}
    return {
        key: column
        for key, column in columns.items()
        if not (key.startswith("_") or isinstance(column, Mapping))
        and (f"_{key}" not in columns or columns[f"_{key}"].all())
    }


def numeric_entries(
    infos: Sequence[Info], join: Callable[[list[np.ndarray]], np.ndarray]
) -> dict[str, np.ndarray]:
    """The entries that are numbers of one shape in every info."""
    joined = {}
    for key in infos[0]:
        try:
            values = join([to_array(info[key]) for info in infos])
        except (KeyError, TypeError, ValueError):
            continue
        if values.dtype.kind in "biuf":
            joined[key] = values
    return joined


class InfoTotals:
    """The sums and counts of the entries that are logged.

    Attributes:
        keys: The entries to log.
        sums: For each column of the log, the sum of its values and how many there were.
        seen_keys: The keys of the episodes' last infos, for the warning about a misspelt key.
    """

    def __init__(self, keys: Sequence[str] = ()) -> None:
        self.keys = tuple(keys)
        self.sums: dict[str, tuple[float, int]] = {}
        self.seen_keys: set[str] = set()

    def add(self, info: Info, is_last: bool) -> None:
        for key in self.keys:
            value = look_up(info, key)
            if value is not _MISSING and value is not None:
                number = read_number(key, value)
                self.add_sum(f"Info/{key}", number, 1)
                if is_last:
                    self.add_sum(f"FinalInfo/{key}", number, 1)
        if is_last:
            self.seen_keys.update(map(str, info))

    def merge(self, other: "InfoTotals") -> None:
        for column, (total, count) in other.sums.items():
            self.add_sum(column, total, count)
        self.seen_keys |= other.seen_keys

    def means(self) -> dict[str, float]:
        return {column: total / count for column, (total, count) in self.sums.items()}

    def add_sum(self, column: str, total: float, count: int) -> None:
        before = self.sums.get(column, (0.0, 0))
        self.sums[column] = before[0] + total, before[1] + count


def read_number(key: str, value: object) -> float:
    array = to_array(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        hint = f" Name an entry of it, as in {key}.NAME." if isinstance(value, Mapping) else ""
        raise EnvError(f"info[{key!r}] is logged, so it must be one number, not {value!r}.{hint}")
    return float(array.item())


def _required_entry(info: Info, key: str) -> object:
    if (value := look_up(info, key)) is _MISSING:
        raise EnvError(
            f"{unknown_name('info key', key, map(str, info))} A key that is asked for in the "
            "batches must be in the info of every step."
        )
    return value


def _copy(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.copy()
    return copy_info(value) if type(value) is dict else value
