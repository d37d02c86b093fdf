"""What is taken from the envs' infos: arrays for a batch, and sums for the log."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from garage_lite.core import ConfigError, EnvError
from garage_lite.core.errors import unknown_name
from garage_lite.spaces.base import to_array

Info: TypeAlias = Mapping[str, Any]

#: True for every entry that holds numbers at each step, or the keys that are needed.
InfoChoice: TypeAlias = bool | Sequence[str]

_MISSING = object()


def check_keys(name: str, keys: Any) -> tuple[str, ...]:
    if not isinstance(keys, list | tuple) or not all(isinstance(key, str) for key in keys):
        raise ConfigError(f"{name} must be a list of the info's keys, such as ['cost']: {keys!r}.")
    return tuple(dict.fromkeys(keys))


def copy_info(info: Info) -> dict[str, Any]:
    """An env may hand out the same dicts and arrays at every step and reset."""
    return {key: _copy(value) for key, value in info.items()}


def look_up(info: Info, key: str) -> Any:
    """An entry, where "rewards.speed" may lead into a dict."""
    if key in info:
        return info[key]
    outer, _, rest = key.partition(".")
    inner = info.get(outer)
    return look_up(inner, rest) if rest and isinstance(inner, Mapping) else _MISSING


def stack_infos(infos: Sequence[Info], choice: InfoChoice = True) -> dict[str, np.ndarray]:
    """The chosen entries, each as an array with a row for every info."""
    if isinstance(choice, bool):
        return numeric_entries(infos, np.array) if choice else {}
    chosen = [{key: _needed(info, key) for key in choice} for info in infos]
    stacked = numeric_entries(chosen, np.array)
    if odd := [key for key in choice if key not in stacked]:
        raise EnvError(
            f"info[{odd[0]!r}] is asked for in the batches, but does not hold numbers of one shape "
            f"at every step. Its first value is {chosen[0][odd[0]]!r}."
        )
    return stacked


def stack_any_entries(infos: Sequence[Info]) -> dict[str, np.ndarray]:
    """Every entry that all infos have. Those that are not numbers become arrays of objects."""
    stacked = stack_infos(infos)
    for key in infos[0]:
        if key not in stacked and all(key in info for info in infos):
            stacked[key] = np.fromiter((info[key] for info in infos), object, len(infos))
    return stacked


def look_up_column(columns: Info, key: str) -> Any:
    """As `look_up`, in infos that are stacked already. None if there is no such entry."""
    return None if (column := look_up(columns, key)) is _MISSING else column


def choose_columns(columns: Info, choice: InfoChoice) -> dict[str, Any]:
    """As `stack_infos`, for infos that are stacked already."""
    if isinstance(choice, bool):
        return {
            key: column
            for key, column in (columns.items() if choice else ())
            if not (key.startswith("_") or isinstance(column, Mapping))
            and (f"_{key}" not in columns or columns[f"_{key}"].all())
        }
    return {key: _needed(columns, key) for key in choice}


def numeric_entries(infos: Sequence[Info], join: Callable[..., Any]) -> dict[str, np.ndarray]:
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
        sums: By column, the sum of the values and their number.
        seen_keys: Those that the infos had at the ends of episodes, to name in a warning.
    """

    def __init__(self, keys: Sequence[str] = ()) -> None:
        self.keys = tuple(keys)
        self.sums: dict[str, tuple[float, int]] = {}
        self.seen_keys: set[str] = set()

    def add(self, info: Info, is_last: bool) -> None:
        for key in self.keys:
            if (value := look_up(info, key)) is not _MISSING and value is not None:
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


def read_number(key: str, value: Any) -> float:
    array = to_array(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        hint = f" Name an entry of it, as in {key}.NAME." if isinstance(value, Mapping) else ""
        raise EnvError(f"info[{key!r}] is logged, so it must be one number, not {value!r}.{hint}")
    return float(array.item())


def _needed(info: Info, key: str) -> Any:
    if (value := look_up(info, key)) is _MISSING:
        raise EnvError(
            f"{unknown_name('info key', key, map(str, info))} A key that is asked for in the "
            "batches must be in the info of every step."
        )
    return value


def _copy(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    return copy_info(value) if type(value) is dict else value
