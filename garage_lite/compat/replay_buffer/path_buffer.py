"""The replay buffer of garage's algorithms."""

from collections.abc import Mapping

import numpy as np

from garage_lite.compat._dtypes import EpisodeBatch, TimeStepBatch
from garage_lite.compat._environment import StepType
from garage_lite.compat.replay_buffer._paths import Path, flatten_episodes, length_of, split
from garage_lite.compat.replay_buffer._store import PathStore
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.settings import Count, check
from garage_lite.replay_buffer.columns import Ring

_STEP_TYPES = np.fromiter([StepType.MID, StepType.TERMINAL], object)


class PathBuffer:
    """The newest `capacity_in_transitions` steps of paths.

    A path is a dict of arrays of shape (steps, n). The first one fixes the keys, widths and dtypes.
    """

    def __init__(self, capacity_in_transitions: float, env_spec: EnvSpec | None = None) -> None:
        self._capacity: int = check("capacity_in_transitions", capacity_in_transitions, Count)
        self._env_spec = env_spec
        self._store: PathStore | None = None

    @property
    def n_transitions_stored(self) -> int:
        return 0 if self._store is None else len(self._store)

    def add_episode_batch(self, episodes: EpisodeBatch) -> None:
        """Add a path for each episode, with flattened values.

        Its keys are `observations`, `next_observations`, `actions`, `rewards` and `terminals`.
        """
        self._env_spec = self._env_spec or episodes.env_spec
        add_paths(self, flatten_episodes(episodes), episodes.lengths)

    def add_path(self, path: Mapping[str, np.ndarray]) -> None:
        rows = self._checked(path)
        self._add_rows(rows, starts=np.zeros(1, np.int64))

    def sample_path(self) -> Path:
        """A random path, among those of which no step has been overwritten yet."""
        return self._filled_store().draw_path()

    def sample_transitions(self, batch_size: int) -> Path:
        """Random rows, drawn with replacement."""
        return self._filled_store().draw_rows(batch_size)

    def sample_timesteps(self, batch_size: int) -> TimeStepBatch:
        """As `sample_transitions`, for the keys of `add_episode_batch`. It has no infos."""
        rows = self.sample_transitions(batch_size)
        return TimeStepBatch(
            env_spec=self._env_spec,  # type: ignore[arg-type]
            episode_infos={},
            observations=rows["observations"],
            actions=rows["actions"],
            rewards=rows["rewards"].ravel(),
            next_observations=rows["next_observations"],
            agent_infos={},
            env_infos={},
            step_types=_STEP_TYPES.take(rows["terminals"].ravel() != 0),
        )

    def clear(self) -> None:
        """Forget all paths, and their keys."""
        self._store = None

    @property
    def _buffer(self) -> dict[str, Ring]:
        """garage's name for the stored rows, which programs look into."""
        return {} if self._store is None else self._store._rings

    def _checked(self, path: Mapping[str, np.ndarray]) -> Path:
        rows = {key: np.asarray(array) for key, array in path.items()}
        for key, array in rows.items():
            if array.ndim != 2:
                raise ValueError(
                    f"A path's {key!r} has shape {array.shape}, but needs a flat row for each "
                    "step. Reshape it to (steps, -1)."
                )
        self._check_length(length_of(rows))
        return rows

    def _check_length(self, length: int) -> None:
        if length > self._capacity:
            raise ValueError(
                f"A path of {length} steps does not fit capacity_in_transitions={self._capacity}."
            )

    def _add_rows(self, rows: Path, starts: np.ndarray) -> None:
        store = self._store
        if store is None:
            space = None if self._env_spec is None else self._env_spec.observation_space
            store = PathStore.for_path(rows, self._capacity, space)
        store.add(rows, starts)
        self._store = store

    def _filled_store(self) -> PathStore:
        if self._store is None:
            raise ConfigError(f"This {type(self).__name__} is empty: add a path first.")
        return self._store


def add_paths(buffer: PathBuffer, rows: Path, lengths: np.ndarray) -> None:
    """Add consecutive paths: all at once, or one by one if a user has overridden `add_path`."""
    if type(buffer).add_path is PathBuffer.add_path:
        buffer._check_length(lengths.max())
        buffer._add_rows(rows, starts=np.cumsum(lengths) - lengths)
    else:
        for path in split(rows, lengths):
            buffer.add_path(path)
