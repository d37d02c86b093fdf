"""The transitions of each training task, for off-policy meta-learning."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from garage_lite.core import (
    EnvSpec,
    EpisodeBatch,
    State,
    StateError,
    Stateful,
    pickling,
    seeding,
    tree,
)
from garage_lite.core.state import Pickled, capture
from garage_lite.core.tree import Tree
from garage_lite.envs.tasks.distribution import task_key
from garage_lite.replay_buffer import ReplayBuffer, Transitions

#: The transitions that a task is inferred from, under the keys "observations", "actions", "rewards"
#: and "next_observations".
Context = dict[str, Tree]


def context_of(episodes: EpisodeBatch) -> Context:
    """The episodes' transitions, with the actions clipped as the env received them."""
    return {
        "observations": episodes.observations,
        "actions": episodes.env_spec.action_space.clip(episodes.actions),
        "rewards": episodes.rewards.astype(np.float32),
        "next_observations": episodes.next_observations,
    }


@dataclasses.dataclass
class _Stored:
    replay: ReplayBuffer
    context: Context


class TaskBuffers(Stateful):
    """For each task, a `ReplayBuffer` and a context: the recent transitions to infer it from.

    Attributes:
        tasks: The training tasks. The methods refer to a task by its index in this list.
    """

    def __init__(self, env_spec: EnvSpec, buffer_size: int) -> None:
        self._env_spec = env_spec
        self._buffer_size = buffer_size
        self.tasks: list[Any] = []
        self._stored: dict[int, _Stored] = {}
        self._next_visit = 0

    @property
    def visited(self) -> list[int]:
        """The tasks that have transitions."""
        return sorted(self._stored)

    def replay_buffer(self, task: int) -> ReplayBuffer:
        return self._stored[task].replay

    def resize(self, buffer_size: int) -> None:
        self._buffer_size = buffer_size
        for stored in self._stored.values():
            stored.replay.buffer_size = buffer_size

    def use_tasks(self, tasks: Sequence[object]) -> None:
        """Train on these tasks from now on. A task that was there before keeps its transitions."""
        distinct = {task_key(task): task for task in tasks}
        places = {key: place for place, key in enumerate(distinct)}
        moved = {places.get(task_key(self.tasks[i])): each for i, each in self._stored.items()}
        if moved.pop(None, None) is not None:
            warnings.warn(
                "The training tasks have changed, so the transitions of those that are gone are "
                "dropped. To go on with them, give the run its seed and train_tasks as before.",
                stacklevel=2,
            )
        self.tasks = list(distinct.values())
        self._stored = {place: each for place, each in moved.items() if place is not None}

    def next_tasks(self, count: int) -> list[int]:
        """The indices of the next `count` tasks in rotation, or of all if there are fewer."""
        places = (self._next_visit + np.arange(min(count, len(self.tasks)))) % len(self.tasks)
        self._next_visit = int(places[-1]) + 1
        return list(places.tolist())

    def add(self, task: int, episodes: EpisodeBatch) -> None:
        """Store episodes for replay, but not in the context. The task must have a context."""
        self._stored[task].replay.add(episodes)

    def replace_context(self, task: int, episodes: EpisodeBatch, rng: np.random.Generator) -> None:
        """Store episodes for replay, and make them the task's whole context."""
        if task not in self._stored:
            self._stored[task] = _Stored(self._new_buffer(seeding.draw_seed(rng)), {})
        self._stored[task].context = context_of(episodes)
        self.add(task, episodes)

    def extend_context(self, task: int, episodes: EpisodeBatch) -> None:
        """Store episodes for replay, and add them to the task's context."""
        stored = self._stored[task]
        stored.context = tree.concatenate([stored.context, context_of(episodes)])
        self.add(task, episodes)

    def sample(self, tasks: np.ndarray, size: int, discount: float) -> Transitions:
        """`size` transitions for each entry of `tasks`, in arrays of shape (*tasks.shape, size)."""
        distinct, counts = np.unique(tasks, return_counts=True)
        drawn = [
            self._stored[task].replay.sample((count, size), discount=discount)
            for task, count in zip(distinct.tolist(), counts.tolist(), strict=True)
        ]
        return _in_order_of(tasks, drawn)

    def sample_contexts(self, tasks: np.ndarray, size: int, rng: np.random.Generator) -> Context:
        """As `sample`, from each task's context."""
        drawn = []
        for task, count in zip(*np.unique(tasks, return_counts=True), strict=True):
            context = self._stored[task].context
            drawn.append(
                tree.index(context, rng.integers(tree.length(context), size=(count, size)))
            )
        return _in_order_of(tasks, drawn)

    def get_state(self) -> State:
        stored = {str(task): capture(vars(each)) for task, each in self._stored.items()}
        tasks = Pickled(pickling.dumps(self.tasks)) if self.tasks else None
        return {"tasks": tasks, "stored": stored, "next_visit": self._next_visit}

    def set_state(self, state: State) -> None:
        # Unpickle only a `Pickled`, which a file yields only under `allow_pickle`. Accepting bytes
        # in an array would get around that check.
        if not isinstance(state["tasks"], Pickled | None):
            raise StateError("PEARL's stored tasks are damaged. Use another copy of the file.")
        self.tasks = [] if state["tasks"] is None else pickling.loads(state["tasks"].data)
        self._next_visit = state["next_visit"]
        self._stored = {}
        for task, stored in state["stored"].items():
            replay = self._new_buffer(seed=0)
            replay.set_state(stored["replay"])
            self._stored[int(task)] = _Stored(replay, tree.copy(stored["context"]))

    def _new_buffer(self, seed: int) -> ReplayBuffer:
        with seeding.seeded(seed):
            return ReplayBuffer(self._env_spec, self._buffer_size)


def _in_order_of(tasks: np.ndarray, drawn: list[Tree]) -> Tree:
    """Rearrange rows that were drawn task by task, so that they line up with `tasks`."""
    rows = np.argsort(np.argsort(tasks, axis=None, kind="stable"))
    return tree.index(tree.concatenate(drawn), rows.reshape(tasks.shape))
