"""The columns of a replay buffer: ring buffers that are indexed by the transitions' ids."""

import math
import zlib
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from garage_lite import spaces
from garage_lite.core import ConfigError, State, StateError, Stateful
from garage_lite.core.state import capture
from garage_lite.spaces.base import ArraySpace

#: A column that begins with one env reserves room for the frame stacks of up to so many.
_MANY_ENVS = 256


class Ring(Stateful):
    """A ring buffer of the newest `capacity` rows. Its memory is touched only as it fills.

    Args:
        first_id: The id of the first row that will be appended.
        n_spare: Further rows to reserve, so that `grown` need not copy.
    """

    def __init__(
        self,
        capacity: int,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        first_id: int = 0,
        n_spare: int = 0,
    ) -> None:
        self._rows = np.zeros((capacity + n_spare, *shape), dtype)[:capacity]
        self._capacity = capacity
        self._n_written = first_id
        self._shape = tuple(shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row."""
        return self._shape

    @property
    def dtype(self) -> np.dtype:
        return self._rows.dtype

    @property
    def capacity(self) -> int:
        return self._capacity

    @property
    def nbytes(self) -> int:
        return self._rows[: self._n_written].nbytes

    def check(self, name: str, values: np.ndarray) -> None:
        _check_shape(name, values, self._shape)

    def widen(self, dtype: np.dtype) -> None:
        """Change to a dtype that can also hold values of `dtype`."""
        if (wider := np.promote_types(self._rows.dtype, dtype)) != self._rows.dtype:
            self._rows = self._rows.astype(wider)

    def append(self, rows: np.ndarray) -> None:
        start, count = self._n_written % self._capacity, len(rows)
        self._n_written += count
        if start + count <= self._capacity:
            self._rows[start : start + count] = rows
        else:
            kept = rows[-self._capacity :]
            self[np.arange(self._n_written - len(kept), self._n_written)] = kept

    def append_steps(self, steps: np.ndarray) -> None:
        """Append a (time, env, ...) array."""
        shape = steps.shape
        self.append(steps.reshape((shape[0] * shape[1], *self._shape)))

    def __getitem__(self, ids: np.ndarray) -> np.ndarray:
        has_wrapped = self._n_written > self._capacity
        return self._rows.take(ids % self._capacity if has_wrapped else ids, 0)

    def __setitem__(self, ids: np.ndarray, rows: ArrayLike) -> None:
        self._rows[ids % self._capacity] = rows

    def copy_newest(self, other: "Ring") -> None:
        """Fill a new ring with the rows of one of another capacity, under the same ids."""
        end = self._n_written = other._n_written
        start = max(end - min(self._capacity, other._capacity), 0)
        while start < end:  # By slices, which need no third copy of the rows.
            target, source = start % self._capacity, start % other._capacity
            count = min(end - start, self._capacity - target, other._capacity - source)
            self._rows[target : target + count] = other._rows[source : source + count]
            start += count

    def grown(self, capacity: int) -> "Ring":
        """A ring with these rows and more room. It is this ring, if its spare rows suffice."""
        allocated = self._rows.base
        if allocated is not None and self._n_written <= self._capacity < capacity <= len(allocated):
            self._rows, self._capacity = allocated[:capacity], capacity
            return self
        larger = Ring(capacity, self._shape, self.dtype)
        larger.copy_newest(self)
        return larger

    def get_state(self) -> State:
        return {"rows": capture(self._rows[: self._n_written]), "n_written": self._n_written}

    def set_state(self, state: State) -> None:
        rows = state["rows"]
        if rows.shape != self._rows[: state["n_written"]].shape:
            raise StateError(
                f"A stored buffer of shape {rows.shape} does not fit one of {self._rows.shape}: "
                "use the same spaces."
            )
        self._rows[: len(rows)], self._n_written = rows, state["n_written"]


class PairColumn(Stateful):
    """Small observations. Each transition stores both its observation and the next one."""

    state_fields = ("_current", "_next")

    def __init__(self, space: ArraySpace, capacity: int) -> None:
        self._current, self._next = (Ring(capacity, space.shape, space.dtype) for _ in range(2))

    @property
    def nbytes(self) -> int:
        return self._current.nbytes + self._next.nbytes

    def check(self, current: np.ndarray, following: np.ndarray) -> None:
        self._current.check("observations", current)

    def append(self, current: np.ndarray, following: np.ndarray, first_id: int) -> None:
        self._current.append_steps(current)
        self._next.append_steps(following)

    def copy_newest(self, other: "PairColumn") -> None:
        self._current.copy_newest(other._current)
        self._next.copy_newest(other._next)

    def current(self, ids: np.ndarray) -> np.ndarray:
        return self._current[ids]

    def following(self, ids: np.ndarray) -> np.ndarray:
        return self._next[ids]


class FrameColumn(Stateful):
    """Images or stacks of them, with each frame stored once.

    A transition adds only the newest frame of its next observation. The older frames are those of
    the transitions before it, back to the start of its *chain*: the point where an observation is
    not the last one's successor, usually the start of an episode. Those first observations are
    kept aside, compressed, since an Atari life can be over in 30 steps. A transition's *age* is
    its distance from the start of its chain, capped at the number of frames in a stack.

    The transitions before `first_shared_id` are those of a single env.
    """

    state_fields = ("_frames", "_ages", "_latest")

    def __init__(
        self, space: spaces.Box, capacity: int, n_envs: int, first_shared_id: int = 0
    ) -> None:
        self._space, self._n_envs = space, n_envs
        self._depth = space.stacked_frames
        shape = space.shape
        axis = self._axis = _stacking_axis(space)
        self._first_shared_id = first_shared_id
        self._split_shape = (
            *shape[:axis],
            self._depth,
            shape[axis] // self._depth,
            *shape[axis + 1 :],
        )
        frame_shape = self._split_shape[:axis] + self._split_shape[axis + 1 :]
        self._span = capacity + self._depth * n_envs  # The oldest stacks reach further back.
        # Untouched rows cost no memory, and spare `share_among` a copy of all frames.
        n_spare = self._depth * min(capacity, _MANY_ENVS) if n_envs == 1 else 0
        self._frames = Ring(self._span, frame_shape, space.dtype, n_spare=n_spare)
        self._ages = Ring(capacity, (), np.min_scalar_type(self._depth))
        self._latest = np.zeros((0, *shape), space.dtype)
        self._starts: dict[int, bytes] = {}

    @property
    def nbytes(self) -> int:
        starts = sum(map(len, self._starts.values()))
        return self._frames.nbytes + self._ages.nbytes + self._latest.nbytes + starts

    def check(self, current: np.ndarray, following: np.ndarray) -> None:
        _check_shape("observations", current, self._space.shape)
        if not is_moved_on_by_a_frame(self._space, current, following):
            raise ConfigError(
                f"The observation space says that it stacks {self._depth} frames, but an "
                "observation is not the one before it moved on by a frame. Apply StackFrames "
                "after every wrapper that changes observations."
            )

    def append(self, current: np.ndarray, following: np.ndarray, first_id: int) -> None:
        current, following = (np.asarray(x, self._space.dtype) for x in (current, following))
        n_envs, ages = self._n_envs, np.zeros(current.shape[:2], np.int64)
        age = self._ages[np.arange(first_id - n_envs, first_id)].astype(np.int64)
        for t, row in enumerate(current):
            previous = following[t - 1] if t else self._latest
            for env, observation in enumerate(row):
                if len(previous) and np.array_equal(observation, previous[env]):
                    age[env] = min(age[env] + 1, self._depth)
                else:
                    age[env] = 0
                    self._starts[first_id + t * n_envs + env] = zlib.compress(
                        observation.tobytes(), 1
                    )
            ages[t] = age
        self._ages.append(ages.ravel())
        self._frames.append(self._by_frame(following)[:, -1])
        self._latest = following[-1].copy()
        oldest = first_id + ages.size - self._span
        while self._starts and (start := next(iter(self._starts))) < oldest:
            del self._starts[start]

    def share_among(self, n_envs: int, first_id: int) -> None:
        """After the steps of one env, take those of several. Each starts a new chain."""
        self._span += self._depth * (n_envs - self._n_envs)
        self._frames, self._latest = self._frames.grown(self._span), self._latest[:0]
        self._n_envs, self._first_shared_id = n_envs, first_id

    def copy_newest(self, other: "FrameColumn") -> None:
        self._frames.copy_newest(other._frames)
        self._ages.copy_newest(other._ages)
        oldest = other._frames._n_written - self._span
        self._latest = other._latest
        self._starts = {start: data for start, data in other._starts.items() if start >= oldest}

    def current(self, ids: np.ndarray) -> np.ndarray:
        return self._stacks(ids, 0)

    def following(self, ids: np.ndarray) -> np.ndarray:
        return self._stacks(ids, 1)

    def get_state(self) -> State:
        return {
            **super().get_state(),
            "start_ids": np.array(list(self._starts), np.int64),
            "start_sizes": np.array([len(data) for data in self._starts.values()], np.int64),
            "starts": np.frombuffer(b"".join(self._starts.values()), np.uint8),
        }

    def set_state(self, state: State) -> None:
        super().set_state(state)
        parts = np.split(state["starts"], np.cumsum(state["start_sizes"]))[:-1]
        ids = state["start_ids"].tolist()
        self._starts = {i: part.tobytes() for i, part in zip(ids, parts, strict=True)}

    def _by_frame(self, stacks: np.ndarray) -> np.ndarray:
        """A view of shape (n, depth, ...)."""
        return np.moveaxis(stacks.reshape(-1, *self._split_shape), self._axis + 1, 1)

    def _stacks(self, ids: np.ndarray, shift: int) -> np.ndarray:
        """Rebuild the observations (`shift` 0) or the next observations (`shift` 1) of ids."""
        stacks = np.empty((*ids.shape, *self._space.shape), self._space.dtype)
        frames, ids = self._by_frame(stacks), ids.ravel()
        strides = strides_of(ids, self._n_envs, self._first_shared_id)
        for i in range(self._depth):
            frames[:, i] = self._frames[ids - (self._depth - i - shift) * strides]
        ages = self._ages[ids].astype(np.int64)
        start_ids = ids - ages * strides
        for row in np.flatnonzero(ages + shift < self._depth):
            data = zlib.decompress(self._starts[int(start_ids[row])])
            start = self._by_frame(np.frombuffer(data, self._space.dtype))[0]
            n_gone = ages[row] + shift
            frames[row, : self._depth - n_gone] = start[n_gone:]
        return stacks


def strides_of(ids: np.ndarray, n_envs: int, first_shared_id: int) -> np.ndarray:
    """How far each transition's id is from that of the next step of its episode.

    Envs take turns from `first_shared_id` on. Before that come whole episodes, as from a dataset.
    """
    return np.where(ids < first_shared_id, 1, n_envs)


def is_moved_on_by_a_frame(space: spaces.Box, current: np.ndarray, following: np.ndarray) -> bool:
    """Whether each following stack holds the frames of the current one, less the oldest."""
    if space.stacked_frames == 1:
        return True
    axis = _stacking_axis(space)
    width = space.shape[axis] // space.stacked_frames
    old, new = (np.moveaxis(x, axis - len(space.shape), 0) for x in (current, following))
    return np.array_equal(old[width:], new[:-width])


def _stacking_axis(space: spaces.Box) -> int:
    is_stack = space.stacked_frames > 1 and len(space.shape) > 1
    return len(space.shape) - 1 if is_stack and space.resolve_image_format() == "NHWC" else 0


def _check_shape(name: str, values: np.ndarray, shape: tuple[int, ...]) -> None:
    """For (time, env, ...) arrays, which NumPy would otherwise broadcast into the rows."""
    if values.shape[2:] != shape:
        raise ConfigError(
            f"These steps have {name} of shape {values.shape[2:]}, but the buffer's env_spec says "
            f"{shape}. Build the buffer from the spec of the env that they come from."
        )


def holds_frames(space: spaces.Space) -> TypeGuard[spaces.Box]:
    """Whether its observations are images or frame stacks, which go into a `FrameColumn`."""
    if not isinstance(space, spaces.Box):
        return False
    is_picture = space.dtype == np.uint8 and len(space.shape) >= 2
    return is_picture or space.stacked_frames > 1


def bytes_per_transition(space: ArraySpace) -> int:
    size = math.prod(space.shape) * space.dtype.itemsize
    return int(size // space.stacked_frames + 1 if holds_frames(space) else 2 * size)
