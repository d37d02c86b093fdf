"""A replay buffer that draws equally often from each task."""

import numpy as np

from garage_lite.core import ConfigError, State, configurable
from garage_lite.core.settings import Width
from garage_lite.envs.tasks.task_ids import check_has_task_id, task_numbers
from garage_lite.replay_buffer.buffer import ReplayBuffer

# So many observations are read at once, which bounds the memory that frames take.
_CHUNK = 1024


@configurable
class BalancedReplayBuffer(ReplayBuffer):
    """Each minibatch has equally many transitions of each task that the buffer holds.

    If the minibatch size is no multiple of the number of tasks, some tasks, chosen at random, get
    one more. All tasks share the `buffer_size`. The observations must hold the task's one-hot id,
    as those of a `MultiTaskEnv` do.
    """

    n_tasks: Width

    fixed_settings = ("n_tasks",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._index = _TaskIndex(self.n_tasks)

    def check_settings(self) -> None:
        super().check_settings()
        check_has_task_id(type(self).__name__, self.env_spec.observation_space, self.n_tasks)
        if self.prioritized:
            raise ConfigError(
                "Replay cannot be both balanced over tasks and prioritised. Set prioritized=False, "
                "or pass a plain ReplayBuffer as replay_buffer."
            )

    def probabilities(self) -> np.ndarray:
        held, chances = self._ids_by_task(), np.empty(len(self))
        for ids in held:
            chances[ids - self._oldest()] = 1 / (len(held) * len(ids))
        return chances

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._index = _TaskIndex(self.n_tasks)  # It is rebuilt from the observations when needed.

    def _draw_ids(self, size: int | tuple[int, ...]) -> np.ndarray:
        held, uniforms = self._ids_by_task(), self._rng.random(size)
        turns = np.arange(uniforms.shape[-1])
        if len(turns) % len(held):
            turns = turns + self._rng.integers(len(held), size=(*uniforms.shape[:-1], 1))
        tasks = np.broadcast_to(turns % len(held), uniforms.shape)
        drawn = np.empty(uniforms.shape, np.int64)
        for task, ids in enumerate(held):
            is_own = tasks == task
            drawn[is_own] = ids[(uniforms[is_own] * len(ids)).astype(np.int64)]
        return drawn

    def _ids_by_task(self) -> list[np.ndarray]:
        """The stored ids of each task that has any."""
        index, oldest = self._index, self._oldest()
        for first in range(max(index.n_seen, oldest), self.n_added, _CHUNK):
            ids = np.arange(first, min(first + _CHUNK, self.n_added))
            index.add(ids, task_numbers(self._single_steps(ids).observations, self.n_tasks))
        return [ids for ids in index.since(oldest) if len(ids)]


class _TaskIndex:
    """The transition ids of each task, in rising order.

    Each task's ids are a slice of an array that has room to grow.
    """

    def __init__(self, n_tasks: int) -> None:
        self.n_seen = 0
        self._arrays = [np.empty(0, np.int64) for _ in range(n_tasks)]
        self._starts, self._stops = [0] * n_tasks, [0] * n_tasks

    def add(self, ids: np.ndarray, tasks: np.ndarray) -> None:
        for task in set(tasks.tolist()):
            new, start, stop = ids[tasks == task], self._starts[task], self._stops[task]
            if stop + len(new) > len(self._arrays[task]):
                kept = self._arrays[task][start:stop]
                self._arrays[task] = np.pad(kept, (0, len(kept) + len(new)))
                self._starts[task], stop = 0, len(kept)
            self._arrays[task][stop : stop + len(new)] = new
            self._stops[task] = stop + len(new)
        self.n_seen = int(ids[-1]) + 1

    def since(self, oldest: int) -> list[np.ndarray]:
        """Each task's ids from this one on. Older ones are forgotten."""
        spans = []
        for task, array in enumerate(self._arrays):
            ids = array[self._starts[task] : self._stops[task]]
            n_gone = int(ids.searchsorted(oldest))
            self._starts[task] += n_gone
            spans.append(ids[n_gone:])
        return spans
