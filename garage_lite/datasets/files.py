"""Reads the arrays of a dataset's episodes as they are stored, one episode at a time."""

import contextlib
import functools
import math
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from garage_lite import spaces
from garage_lite.core import EnvSpec, MissingExtraError, StorageError, tree
from garage_lite.core.errors import import_extra
from garage_lite.core.tree import Tree
from garage_lite.datasets.metadata import Metadata, named_spaces
from garage_lite.spaces.base import ArraySpace
from garage_lite.spaces.nested import NestedSpace

HDF5_FILE = "main_data.hdf5"
# HDF5 keeps a cache for as long as a file is open, which would outgrow a small dataset.
_EPISODES_PER_OPENING = 50
_PART_BYTES = 2**20
_PER_STEP = ("rewards", "terminations", "truncations")


class StoredEpisode(NamedTuple):
    """An episode, or a part of a long one.

    Attributes:
        arrays: Its arrays, by the paths of `field_spaces`. Those that the file lacks are missing.
        first_step: How many steps earlier parts had.
        goes_on: Whether another part follows.
    """

    arrays: dict[str, np.ndarray]
    infos: Mapping[str, Tree]
    first_step: int = 0
    goes_on: bool = False


def field_spaces(spec: EnvSpec) -> dict[str, ArraySpace]:
    """The space of each array of an episode, by its path."""
    flags = spaces.Box(0, 1, (), bool)
    return {
        **named_spaces(spec.observation_space, "observations"),
        **named_spaces(spec.action_space, "actions"),
        "rewards": spaces.Box(-np.inf, np.inf, (), np.float64),
        "terminations": flags,
        "truncations": flags,
    }


def is_observation(path: str) -> bool:
    return path.startswith("observations")


def n_rows_of(path: str, n_steps: int) -> int:
    """The length of an episode's array. Observations include the one after the last step."""
    return n_steps + 1 if is_observation(path) else n_steps


def read_episodes(
    name: str, folder: Path, metadata: Metadata, with_infos: bool, in_parts: bool
) -> Generator[StoredEpisode, None, None]:
    """The episodes in order. `in_parts` cuts long ones up, so that none is in memory whole."""
    is_hdf5 = metadata.data_format == "hdf5"
    _import_reader(name, metadata)
    read = _read_by_minari if with_infos or metadata.has_jpeg or not is_hdf5 else _read_plain_hdf5
    number = 0
    try:
        while number < metadata.n_episodes:
            numbers = range(number, min(number + _EPISODES_PER_OPENING, metadata.n_episodes))
            for episode in read(folder, metadata.env_spec, numbers):
                yield from _parts(episode) if in_parts else [_loaded(episode)]
                number += 1
    except (OSError, ValueError, TypeError, LookupError, RuntimeError, AssertionError) as error:
        raise StorageError(
            f"The dataset {name} is damaged or incomplete: its episode {number} cannot be read "
            f"({type(error).__name__}: {error}). Copy or record it again."
        ) from error


def first_info_keys(name: str, folder: Path, metadata: Metadata) -> list[str]:
    """The keys of the first episode's infos."""
    episodes = read_episodes(name, folder, metadata, with_infos=True, in_parts=False)
    with contextlib.closing(episodes):
        return list(next(episodes).infos)


def _loaded(episode: StoredEpisode) -> StoredEpisode:
    return episode._replace(arrays=tree.map_leaves(np.asarray, episode.arrays))


def _parts(episode: StoredEpisode) -> Iterator[StoredEpisode]:
    arrays = episode.arrays
    n_bytes = sum(array.nbytes for array in arrays.values())
    n_steps = np.size(arrays.get("rewards", ())) if n_bytes > _PART_BYTES else 0
    # An episode with arrays of wrong lengths stays whole, so that the error gives its true shapes.
    if not n_steps or any(a.shape[:1] != (n_rows_of(path, n_steps),) for path, a in arrays.items()):
        yield _loaded(episode)
        return

    def rows(array: np.ndarray, start: int, stop: int) -> np.ndarray | None:
        """Observations and most infos have one row more than there are steps."""
        n_further = np.shape(array)[0] - n_steps if np.ndim(array) else None
        return array[start : stop + n_further] if n_further in (0, 1) else None

    size = max(1, n_steps * _PART_BYTES // n_bytes)
    for start in range(0, n_steps, size):
        stop = min(start + size, n_steps)
        cut = functools.partial(rows, start=start, stop=stop)
        part, infos = tree.map_leaves(cut, (arrays, episode.infos))
        yield StoredEpisode(part, infos, first_step=start, goes_on=stop < n_steps)


def _import_reader(name: str, metadata: Metadata) -> None:
    import_extra("PIL", "minari")
    if metadata.data_format == "hdf5":
        import_extra("h5py", "minari")
        return
    try:
        import_extra("pyarrow", "minari")
    except MissingExtraError:
        raise MissingExtraError(
            f"The dataset {name} is in {metadata.data_format} files: run pip install pyarrow."
        ) from None


def _read_by_minari(folder: Path, spec: EnvSpec, numbers: range) -> Iterator[StoredEpisode]:
    from minari.dataset.minari_storage import MinariStorage

    for episode in MinariStorage.read(folder).get_episodes(numbers):
        fields = {key: episode[key] for key in ("observations", "actions", *_PER_STEP)}
        yield StoredEpisode(dict(tree.named_leaves(fields)), episode["infos"] or {})


def _read_plain_hdf5(folder: Path, spec: EnvSpec, numbers: range) -> Iterator[StoredEpisode]:
    """As `_read_by_minari` without the infos, but faster, through h5py's low-level interface."""
    import h5py

    stored_as = [
        *_hdf5_paths(spec.observation_space, "observations"),
        *_hdf5_paths(spec.action_space, "actions"),
        *_PER_STEP,
    ]
    paths = dict(zip(field_spaces(spec), map(str.encode, stored_as), strict=True))
    # Each field's type in the file, as a dtype, and in memory. Converting costs as much as reading.
    types: dict[str, tuple[h5py.h5t.TypeID, np.dtype, h5py.h5t.TypeID]] = {}
    with h5py.File(folder / HDF5_FILE, "r") as file:
        for number in numbers:
            group, arrays = h5py.h5g.open(file.id, f"episode_{number}".encode()), {}
            for field, path in paths.items():
                try:
                    stored = h5py.h5d.open(group, path)
                except KeyError:
                    continue
                stored_type = stored.get_type()
                if field not in types or types[field][0] != stored_type:
                    types[field] = stored_type, stored.dtype, h5py.h5t.py_create(stored.dtype)
                shape = stored.shape
                _, dtype, memory_type = types[field]
                if math.prod(shape) * dtype.itemsize > _PART_BYTES:
                    arrays[field] = h5py.Dataset(stored)  # It is read as it is sliced.
                else:
                    arrays[field] = np.empty(shape, dtype)
                    stored.read(h5py.h5s.ALL, h5py.h5s.ALL, arrays[field], memory_type)
            yield StoredEpisode(arrays, {})


def _hdf5_paths(space: spaces.Space, path: str) -> Iterator[str]:
    if not isinstance(space, NestedSpace):
        yield path
        return
    prefix = "_index_" if isinstance(space, spaces.Tuple) else ""
    for key, part in space.parts():
        yield from _hdf5_paths(part, f"{path}/{prefix}{key}")
