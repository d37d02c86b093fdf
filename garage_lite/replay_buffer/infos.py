"""The entries of the envs' infos that a replay buffer keeps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from garage_lite.core import ConfigError, State
from garage_lite.core.protocols import Info
from garage_lite.core.tree import Tree
from garage_lite.replay_buffer.columns import Ring

#: The key of the infos in `Transitions.extras`. A field of their own would break programs that
#: unpack the fields by position.
ENV_INFOS = "env_infos"


def infos_in(extras: Mapping[str, Tree] | None) -> dict[str, Tree]:
    return dict((extras or {}).get(ENV_INFOS, {}))


class InfoRows(np.ndarray):
    """An array with an info dict for each step, as HER passes it to `compute_reward`.

    It also works like one dict: `infos["cost"]` gives an array of that entry of every step.
    """

    @classmethod
    def of(cls, count: int, entries: Iterable[tuple[str, np.ndarray, Iterable[bool]]]) -> Self:
        """Build `count` infos from each entry's key, its values, and which steps have it.

        An entry "costs.speed" is stored under that key, and as `info["costs"]["speed"]` too.
        """
        infos: list[Info] = [{} for _ in range(count)]
        for key, values, has_it in entries:
            *outer, name = key.split(".")
            items = values.tolist() if values.ndim == 1 else values
            for info, value, is_there in zip(infos, items, has_it, strict=False):
                if is_there:
                    info[key] = value
                    if outer:
                        for part in outer:
                            info = info.setdefault(part, {})
                        info[name] = value
        return np.fromiter(infos, object, count).view(cls)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return np.array([info[index] for info in self.tolist()])
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[Any]:  # It gives infos, but must fit NumPy's overloads.
        return iter(self.tolist())

    def get(self, key: str, default: object = None) -> Any:
        """As `dict.get`, for all steps. If no step has the entry, it gives `default` itself."""
        if not any(key in info for info in self):
            return default
        return np.array([info.get(key, default) for info in self])


class _Entry(NamedTuple):
    values: Ring
    is_there: Ring


class InfoColumns:
    """The stored infos, with a ring for each key.

    An env may give a key at some steps only, and may give an int where it later gives a float.
    """

    def __init__(self) -> None:
        self.entries: dict[str, _Entry] = {}

    @property
    def nbytes(self) -> int:
        return sum(ring.nbytes for entry in self.entries.values() for ring in entry)

    def append(self, infos: Mapping[str, np.ndarray], first_id: int, count: int, size: int) -> None:
        """Store infos that are (time, env, ...) arrays. `size` is the capacity of any new ring."""
        for key, array in infos.items():
            if key not in self.entries:
                self._add_entry(key, size, array.shape[2:], array.dtype, first_id)
        for key, (values, is_there) in self.entries.items():
            if key in infos and infos[key].shape[2:] == values.shape:
                values.widen(infos[key].dtype)
                values.append(infos[key].reshape(count, *values.shape))
                is_there.append(np.ones(count, bool))
            else:
                values.append(np.zeros((count, *values.shape), bool))
                is_there.append(np.zeros(count, bool))

    def arrays(self, ids: np.ndarray, keys: Sequence[str]) -> dict[str, np.ndarray]:
        for key in keys:
            if key not in self.entries or not self.entries[key].is_there[ids].all():
                raise ConfigError(
                    f"The replay buffer holds steps without info[{key!r}]: give info_keys from "
                    "the first step on, and give the entry one shape."
                )
        return {key: self.entries[key].values[ids] for key in keys}

    def rows(self, ids: np.ndarray) -> InfoRows:
        entries = self.entries.items()
        return InfoRows.of(len(ids), ((k, e.values[ids], e.is_there[ids]) for k, e in entries))

    def resized(self, size: int) -> "InfoColumns":
        new = InfoColumns()
        for key, entry in self.entries.items():
            started = new._add_entry(key, size, entry.values.shape, entry.values.dtype)
            for ring, old in zip(started, entry, strict=True):
                ring.copy_newest(old)
        return new

    def get_state(self) -> list[State]:
        """A list, since a key may hold characters that the names in a file cannot."""
        return [
            {"key": key, "values": values.get_state(), "is_there": is_there.get_state()}
            for key, (values, is_there) in self.entries.items()
        ]

    @classmethod
    def from_state(cls, state: Sequence[State], size: int) -> Self:
        new = cls()
        for stored in state:
            rows = stored["values"]["rows"]
            values, is_there = new._add_entry(stored["key"], size, rows.shape[1:], rows.dtype)
            values.set_state(stored["values"])
            is_there.set_state(stored["is_there"])
        return new

    def _add_entry(
        self, key: str, size: int, shape: tuple[int, ...], dtype: np.dtype, first_id: int = 0
    ) -> _Entry:
        entry = _Entry(Ring(size, shape, dtype, first_id), Ring(size, (), bool, first_id))
        self.entries[key] = entry
        return entry
