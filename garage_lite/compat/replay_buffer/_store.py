"""The storage behind `PathBuffer`, built from the ring buffers of the core's replay buffer.

The core's buffer itself cannot serve: it takes only transitions from a fixed number of envs, while
a path may have any keys and come from anywhere.
"""

import bisect
from typing import NamedTuple

import numpy as np

from garage_lite import spaces
from garage_lite.compat.replay_buffer._paths import Path, length_of
from garage_lite.core import Configurable, configurable
from garage_lite.replay_buffer.columns import FrameColumn, Ring, holds_frames

_OBSERVATION_KEYS = ("observations", "next_observations")


class RowFormat(NamedTuple):
    width: int
    dtype: str


@configurable
class PathStore(Configurable):
    """The newest `capacity` rows. Rows and paths are numbered in the order of their arrival.

    Attributes:
        frame_space: The observation space, if it holds images. Each frame is then stored only once.
    """

    capacity: int
    formats: dict[str, RowFormat]
    frame_space: spaces.Box | None = None

    state_fields = ("_rings", "_frames", "_path_starts", "_n_rows", "_n_paths")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._frames = None
        if self.frame_space is not None:
            self._frames = FrameColumn(self.frame_space, self.capacity, n_envs=1)
        self._rings = {
            key: Ring(self.capacity, (width,), dtype)
            for key, (width, dtype) in self.formats.items()
            if self._frames is None or key not in _OBSERVATION_KEYS
        }
        self._path_starts = Ring(self.capacity, (), np.int64)
        self._n_rows = self._n_paths = 0

    @classmethod
    def for_path(cls, path: Path, capacity: int, space: spaces.Space | None) -> "PathStore":
        """An empty store for paths like this one. `space` is the observation space, if known."""
        formats = {key: RowFormat(rows.shape[1], rows.dtype.str) for key, rows in path.items()}
        frame_space = None
        if isinstance(space, spaces.Box) and holds_frames(space):
            picture = RowFormat(space.flat_dim, space.dtype.str)
            if all(formats.get(key) == picture for key in _OBSERVATION_KEYS):
                frame_space = space
        return cls(capacity=capacity, formats=formats, frame_space=frame_space)

    def __len__(self) -> int:
        return min(self._n_rows, self.capacity)

    def add(self, rows: Path, starts: np.ndarray) -> None:
        """Append consecutive paths that begin at the rows `starts`. An error changes nothing."""
        widths = {key: array.shape[1] for key, array in rows.items()}
        expected = {key: each.width for key, each in self.formats.items()}
        if widths != expected:
            raise ValueError(
                f"This buffer's paths have rows of the lengths {expected}, so it cannot take one "
                f"of {widths}. Give every path the same keys, or call clear() first."
            )
        if self._frames is not None and self.frame_space is not None:
            pair = [self.frame_space.batch(rows[key])[:, None] for key in _OBSERVATION_KEYS]
            self._frames.check(*pair)
            self._frames.append(pair[0], pair[1], self._n_rows)
        for key, ring in self._rings.items():
            ring.append(rows[key])
        self._path_starts.append(self._n_rows + starts)
        self._n_rows += length_of(rows)
        self._n_paths += len(starts)

    def draw_rows(self, n_rows: int) -> Path:
        return self._gather(np.random.randint(self._n_rows - len(self), self._n_rows, n_rows))

    def draw_path(self) -> Path:
        """A random path, among those of which no row has been overwritten yet."""
        known = range(max(self._n_paths - self.capacity, 0), self._n_paths)
        first_whole = bisect.bisect_left(known, self._n_rows - len(self), key=self._start_of)
        number = np.random.randint(known[first_whole], self._n_paths)
        return self._gather(np.arange(self._start_of(number), self._start_of(number + 1)))

    def _start_of(self, path_number: int) -> int:
        """The number of a path's first row. For the path after the newest, the number of rows."""
        is_stored = path_number < self._n_paths
        return int(self._path_starts[np.array(path_number)]) if is_stored else self._n_rows

    def _gather(self, ids: np.ndarray) -> Path:
        rows = {key: ring[ids] for key, ring in self._rings.items()}
        if self._frames is not None:
            pair = self._frames.current(ids), self._frames.following(ids)
            for key, stacks in zip(_OBSERVATION_KEYS, pair, strict=True):
                rows[key] = stacks.reshape(len(ids), self.formats[key].width)
        return {key: rows[key] for key in self.formats}
