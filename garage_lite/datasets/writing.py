"""Writes episodes as a Minari dataset."""

import contextlib
import dataclasses
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec as GymSpec

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec, EpisodeBatch, StorageError, tree
from garage_lite.core.env_spec import check_same_env
from garage_lite.core.errors import import_extra
from garage_lite.core.protocols import EnvSource
from garage_lite.core.tree import Tree
from garage_lite.datasets import location, matching
from garage_lite.datasets.arrays import episodes_of_log
from garage_lite.datasets.chunks import Chunk, nested
from garage_lite.datasets.dataset import Dataset
from garage_lite.datasets.files import HDF5_FILE, StoredEpisode
from garage_lite.datasets.metadata import OWN_ENTRY, describe_env
from garage_lite.datasets.origin import Origin, origin_of
from garage_lite.envs import as_gym_env, chain
from garage_lite.spaces.nested import NestedSpace

_PARTIAL = ".partial-"


def write_dataset(
    folder: str | os.PathLike[str],
    episodes: EpisodeBatch | Iterable[EpisodeBatch] | Mapping[str, Tree],
    env: EnvSource | EnvSpec | None = None,
    *,
    description: str | None = None,
) -> Dataset:
    """Write a new dataset, whole or not at all. Images keep every pixel.

    Args:
        folder: A new or empty one. Under `MINARI_DATASETS_PATH`, its path there is its id, and
            must end in a version such as `-v0`.
        episodes: A batch, or batches that are written as they come. Or a log: a dict with a row
            for each step in `observations`, `actions`, `rewards` and `terminals`, and if you have
            them in `timeouts`, `next_observations` and each entry of `env_infos`.
        env: An env, a Gymnasium id or an `EnvSpec`. A log needs it for the spaces. The env's id is
            stored, so that Minari's `recover_environment` can make it again.
    """
    folder = check_destination(folder)
    spec, gym_spec, origin = _specs_of(env)
    if isinstance(episodes, Mapping):
        if spec is None:
            raise ConfigError("A log of arrays does not say its spaces: pass an env or an EnvSpec.")
        stored = episodes_of_log(episodes, spec)
    else:
        batches = _batches(episodes)
        if (first := next(batches, None)) is None:
            raise ConfigError("There are no episodes to write.")
        if spec is not None:
            matching.check_spaces(str(folder), first.env_spec, spec)
        spec = first.env_spec
        stored = _episodes_of_batches(itertools.chain([first], batches), spec)
    _check_keys(spec.observation_space)
    _check_keys(spec.action_space)
    with _writing_atomically(folder) as partial:
        _write(partial, folder, spec, gym_spec, origin, stored, description)
    return Dataset(folder)


def check_destination(folder: str | os.PathLike[str]) -> Path:
    """The absolute folder, if a dataset can be written there. Call it before a long recording."""
    for module in ("minari", "h5py", "PIL"):
        import_extra(module, "minari")
    path = location.absolute(folder)
    if path.is_file() or any(not each.name.startswith(_PARTIAL) for each in path.glob("*")):
        raise StorageError(f"{path} exists already, and is never overwritten. Name a new folder.")
    location.id_of(path)
    return path


def _write(
    partial: Path,
    folder: Path,
    spec: EnvSpec,
    gym_spec: GymSpec | None,
    origin: Origin | None,
    episodes: Iterable[StoredEpisode],
    description: str | None,
) -> None:
    import h5py
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    def checked(number: int, episode: StoredEpisode) -> EpisodeBuffer:
        arrays = Chunk(str(folder), spec, number, [episode]).arrays
        n_steps = len(arrays["rewards"])
        return EpisodeBuffer(
            observations=nested(spec.observation_space, "observations", arrays),
            actions=nested(spec.action_space, "actions", arrays),
            infos={key: _with_reset_row(rows, n_steps) for key, rows in episode.infos.items()},
            **{key: arrays[key] for key in ("rewards", "terminations", "truncations")},
        )

    storage = MinariStorage.new(
        partial, spec.observation_space, spec.action_space, gym_spec, jpeg_encoding=False
    )
    # Minari counts the episodes before it adds each. Only a file that tracks their order can do
    # so at once: in any other, the time to write grows with the square of their number.
    h5py.File(partial / HDF5_FILE, "w", track_order=True).close()
    storage.update_episodes(itertools.starmap(checked, enumerate(episodes)))
    if not storage.total_episodes:
        raise ConfigError("There are no episodes to write.")
    entries = {"dataset_id": location.id_of(folder), "minari_version": minari.__version__}
    if description:
        entries["description"] = description
    storage.update_metadata({**entries, OWN_ENTRY: describe_env(spec, origin)})


@contextlib.contextmanager
def _writing_atomically(folder: Path) -> Iterator[Path]:
    """Yields a hidden folder, which then becomes `folder/data`. No reader finds half a dataset."""
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=folder) as hidden:
            partial = Path(hidden) / "data"
            yield partial
            partial.rename(folder / "data")  # It fails if another writer was first.
    except OSError as error:
        raise StorageError(f"Cannot write the dataset {folder}: {error}") from error
    finally:
        if is_new:
            with contextlib.suppress(OSError):  # It is removed only if it is still empty.
                folder.rmdir()


def _batches(given: EpisodeBatch | Iterable[EpisodeBatch]) -> Iterator[EpisodeBatch]:
    for batch in given if isinstance(given, Iterable) else [given]:
        if not isinstance(batch, EpisodeBatch):
            raise ConfigError(
                f"write_dataset takes EpisodeBatches or one dict of arrays, not a "
                f"{type(batch).__name__}. EpisodeBatch.from_list joins a dict for each episode."
            )
        yield batch


def _episodes_of_batches(batches: Iterable[EpisodeBatch], spec: EnvSpec) -> Iterator[StoredEpisode]:
    for batch in batches:
        check_same_env("A batch of episodes", batch.env_spec, spec)
        for episode in batch.split():
            is_last = episode.timesteps == len(episode.rewards) - 1
            fields = {
                "observations": tree.concatenate([episode.observations, episode.last_observations]),
                "actions": spec.action_space.clip(episode.actions),  # As the env took them.
                "rewards": episode.rewards,
                "terminations": episode.terminals,
                "truncations": is_last & ~episode.terminals,
            }
            yield StoredEpisode(dict(tree.named_leaves(fields)), _infos_of(episode))


def _infos_of(episode: EpisodeBatch) -> dict[str, np.ndarray]:
    """Each info entry that holds numbers. If the reset's info has it too, that value is row 0."""
    infos, at_reset = {}, dict(_numbers_in(episode.episode_infos))
    for path, rows in _numbers_in(episode.env_infos):
        first = at_reset.get(path, rows[:0])
        infos[path] = np.concatenate([first, rows]) if first.shape[1:] == rows.shape[1:] else rows
    return infos


def _numbers_in(
    infos: Mapping[str, np.ndarray], path: str = ""
) -> Iterator[tuple[str, np.ndarray]]:
    """The entries that hold numbers. Nested ones get paths like "costs/speed", as HDF5 groups."""
    for key, rows in infos.items():
        if rows.dtype.kind in "biuf" and rows.size:
            yield f"{path}{key}", rows
        elif rows.dtype == object and all(isinstance(row, Mapping) for row in rows):
            inner = {}
            for name in rows[0]:
                with contextlib.suppress(KeyError, ValueError):  # It is not alike at every step.
                    inner[name] = np.array([row[name] for row in rows])
            yield from _numbers_in(inner, f"{path}{key}/")


def _with_reset_row(rows: np.ndarray, n_steps: int) -> np.ndarray:
    """Minari's infos begin with that of the reset. Zeros stand in where it is not known."""
    return np.concatenate([np.zeros_like(rows[:1]), rows]) if len(rows) == n_steps else rows


def _specs_of(
    env: EnvSource | EnvSpec | None,
) -> tuple[EnvSpec | None, GymSpec | None, Origin | None]:
    """The env's spec, its Gymnasium spec if JSON can hold that, and its `Origin`."""
    if env is None or isinstance(env, EnvSpec):
        return env, None, None
    opened = as_gym_env(env)
    with contextlib.nullcontext() if chain.is_env(env) else contextlib.closing(opened):
        limit, origin = opened.spec.max_episode_length, origin_of(opened)
        for layer in chain.layers(opened):
            found = layer.spec if isinstance(layer, gymnasium.Env) else None
            if isinstance(found, GymSpec) and _is_portable(found):
                return opened.spec, dataclasses.replace(found, max_episode_steps=limit), origin
        return opened.spec, None, origin


def _is_portable(spec: GymSpec) -> bool:
    try:
        spec.to_json()
    except (TypeError, ValueError):
        return False
    return all(wrapper.kwargs is not None for wrapper in spec.additional_wrappers)


def _check_keys(space: spaces.Space) -> None:
    if not isinstance(space, NestedSpace):
        return
    for key, part in space.parts():
        if isinstance(space, spaces.Dict) and (not isinstance(key, str) or "/" in key):
            raise ConfigError(f"Minari cannot store the key {key!r}: use a text without a slash.")
        _check_keys(part)
