"""The replay buffer."""

from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from garage_lite.core import (
    ConfigError,
    Configurable,
    EnvSpec,
    EpisodeBatch,
    State,
    StepBatch,
    configurable,
    new_generator,
    tree,
)
from garage_lite.core.env_spec import check_env_spec
from garage_lite.core.settings import Count
from garage_lite.core.state import capture, restore
from garage_lite.core.tree import Tree
from garage_lite.replay_buffer import columns
from garage_lite.replay_buffer.columns import FrameColumn, PairColumn, Ring
from garage_lite.replay_buffer.memory import check_fits
from garage_lite.spaces.nested import map_spaces


class Transitions(NamedTuple):
    """Sampled transitions. The target for each is `rewards + discounts * value(next_observations)`.

    Attributes:
        actions: As the env took them, within the bounds.
        discounts: 0 after a terminal step, but not after a time limit.
    """

    observations: Tree
    actions: Tree
    rewards: np.ndarray
    discounts: np.ndarray
    next_observations: Tree


@configurable
class ReplayBuffer(Configurable):
    """The newest `buffer_size` transitions. Each frame of an image or a stack is stored once."""

    env_spec: EnvSpec = field(kw_only=False)
    buffer_size: Count = field(default=1_000_000, kw_only=False)

    state_fields = ("_rng", "_n_added")

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        super().__post_init__()
        sizes = map_spaces(columns.bytes_per_transition, self.env_spec.observation_space)
        action_size = sum(leaf.nbytes for leaf in tree.leaves(self.env_spec.action_space.zeros()))
        check_fits(self.buffer_size * (sum(tree.leaves(sizes)) + action_size + 6), self.buffer_size)
        self._rng = new_generator()
        self._n_added = 0
        self._n_envs = 0
        self._columns: dict[str, Any] = {}

    def __len__(self) -> int:
        return min(self._n_added, self.buffer_size)

    @property
    def nbytes(self) -> int:
        """The memory that the stored transitions take."""
        return sum(column.nbytes for column in tree.leaves(self._columns))

    def add(self, batch: StepBatch | EpisodeBatch) -> None:
        """Store steps. Every batch must come from the same number of envs."""
        steps = batch.to_steps() if isinstance(batch, EpisodeBatch) else batch
        if not self._columns:
            self._allocate(steps.n_envs)
        if steps.n_envs != self._n_envs:
            raise ConfigError(
                f"This buffer holds steps of {self._n_envs} envs, and cannot take steps of "
                f"{steps.n_envs}. Keep n_envs as it was; whole episodes count as one env."
            )
        stored, pair = self._columns, (steps.observations, steps.next_observations)
        tree.map_leaves(lambda column, *both: column.check(*both), stored["observations"], *pair)
        tree.map_leaves(
            lambda column, *both: column.append(*both, self._n_added), stored["observations"], *pair
        )
        actions = self.env_spec.action_space.clip(steps.actions)
        tree.map_leaves(Ring.append, stored["actions"], tree.merge_leading(actions))
        stored["rewards"].append(steps.rewards.ravel())
        stored["terminals"].append(steps.terminals.ravel())
        self._n_added += len(steps)

    def sample(self, size: int | tuple[int, ...], *, discount: float = 1.0) -> Transitions:
        """Transitions drawn uniformly, with replacement. A shape gives several minibatches."""
        if not self._n_added:
            raise ConfigError("The replay buffer is empty: add steps before sampling.")
        ids = self._rng.integers(self._n_added - len(self), self._n_added, size)
        return self._gather(ids, discount)

    def transitions(self, *, discount: float = 1.0) -> Transitions:
        """Everything stored, oldest first."""
        if not self._n_added:
            raise ConfigError("The replay buffer is empty: add steps before reading it.")
        return self._gather(np.arange(self._n_added - len(self), self._n_added), discount)

    def get_state(self) -> State:
        return {**super().get_state(), "n_envs": self._n_envs, "columns": capture(self._columns)}

    def set_state(self, state: State) -> None:
        self._columns, self._n_envs = {}, 0
        if state["n_envs"]:
            self._allocate(state["n_envs"])
            restore(self._columns, state["columns"])
        super().set_state(state)

    def _allocate(self, n_envs: int) -> None:
        size = self.buffer_size
        if size < n_envs:
            raise ConfigError(f"buffer_size ({size}) must be at least n_envs ({n_envs}).")

        def observation_column(space: Any) -> PairColumn | FrameColumn:
            if columns.holds_frames(space):
                return FrameColumn(space, size, n_envs)
            return PairColumn(space, size)

        self._n_envs = n_envs
        self._columns = {
            "observations": map_spaces(observation_column, self.env_spec.observation_space),
            "actions": map_spaces(
                lambda s: Ring(size, s.shape, s.dtype), self.env_spec.action_space
            ),
            "rewards": Ring(size, (), np.float32),
            "terminals": Ring(size, (), bool),
        }

    def _gather(self, ids: np.ndarray, discount: float) -> Transitions:
        stored = self._columns
        return Transitions(
            observations=tree.map_leaves(lambda c: c.current(ids), stored["observations"]),
            actions=tree.index(stored["actions"], ids),
            rewards=stored["rewards"][ids],
            discounts=np.float32(discount) * ~stored["terminals"][ids],
            next_observations=tree.map_leaves(lambda c: c.following(ids), stored["observations"]),
        )
