"""The replay buffer.

Transitions are numbered in the order in which they were added, and that number is called an *id*.
Transition `id` lies in row `id % buffer_size` of each column, which is called its *slot*.
"""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.core import (
    ConfigError,
    EnvSpec,
    EpisodeBatch,
    NonFiniteError,
    State,
    StateError,
    StepBatch,
    configurable,
    new_generator,
    tree,
)
from garage_lite.core.adjustable import Adjustable, setting_types
from garage_lite.core.env_spec import check_env_spec
from garage_lite.core.settings import Count, NonNegative, Span, check
from garage_lite.core.state import borrowing, capture, restore
from garage_lite.core.tree import Tree
from garage_lite.functional import n_step_returns
from garage_lite.replay_buffer import columns
from garage_lite.replay_buffer.columns import FrameColumn, PairColumn, Ring
from garage_lite.replay_buffer.episode_index import EpisodeIndex
from garage_lite.replay_buffer.hindsight import HER
from garage_lite.replay_buffer.infos import ENV_INFOS, InfoColumns, infos_in
from garage_lite.replay_buffer.memory import check_fits
from garage_lite.replay_buffer.priorities import Priorities
from garage_lite.replay_buffer.reward_check import RewardCheck
from garage_lite.spaces.base import ArraySpace
from garage_lite.spaces.nested import map_spaces

# For each transition: its reward, its terminal flag, and the steps left in its episode.
_BOOKKEEPING_BYTES = 9
# For each transition: its priority, and its part of the trees of sums and of minima.
_PRIORITY_BYTES = 25


class Transitions(NamedTuple):
    """Sampled transitions. The target for each is `rewards + discounts * value(next_observations)`.

    Attributes:
        actions: As the env took them, within the bounds.
        rewards: The discounted sum over up to `n_steps` steps.
        discounts: The discount to the power of the number of steps summed. It is 0 after a
            terminal step, but not after a time limit.
        weights: Importance weights. None unless the buffer is prioritised.
        ids: For `update_priorities`. None unless the buffer is prioritised.
        extras: The buffer's further columns by name, if it has any.
    """

    observations: Tree
    actions: Tree
    rewards: np.ndarray
    discounts: np.ndarray
    next_observations: Tree
    weights: np.ndarray | None = None
    ids: np.ndarray | None = None
    extras: dict[str, Tree] | None = None

    @property
    def env_infos(self) -> dict[str, np.ndarray]:
        """The entries of each step's info that were asked for by `info_keys`."""
        return infos_in(self.extras)


@configurable
class ReplayBuffer(Adjustable):
    """The newest `buffer_size` transitions. Each frame of an image or a stack is stored once.

    Priorities, hindsight and n-step returns go together in any combination. `buffer_size`,
    `prioritized`, `priority_alpha` and `her` can be assigned at any time.

    Attributes:
        prioritized: Sample in proportion to priority to the power `priority_alpha`.
        extras: The shapes of further float columns, by name, such as `{"log_probs": ()}`.
        filled_from: The dataset that an algorithm has loaded into it, so that it is loaded once.
    """

    env_spec: EnvSpec = field(kw_only=False)
    buffer_size: Count = field(default=1_000_000, kw_only=False)
    prioritized: bool = False
    priority_alpha: NonNegative = 0.5
    her: HER | None = None
    extras: dict[str, tuple[int, ...]] | None = None

    fixed_settings: ClassVar[tuple[str, ...]] = ("env_spec", "extras")
    state_fields = ("_rng", "_n_added")

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        super().__post_init__()
        self._rng = new_generator()
        self._n_added = self._n_envs = 0
        self._first_id = 0  # Older transitions were dropped before `buffer_size` last changed.
        # Transitions before this id are whole episodes of one env, such as a dataset's. From it
        # on, the `n_envs` envs take turns.
        self._first_shared_id = 0
        self.filled_from: str | None = None
        self._columns: dict[str, Tree] = {}
        self._priorities = self._converted_priorities(None)
        self._infos, self._reward_check = InfoColumns(), RewardCheck()

    def check_settings(self) -> None:
        if self.her is not None:
            if not isinstance(self.her, HER):
                raise ConfigError(f"her must be HER(goal_env), not {self.her!r}.")
            self.her._check_spec(self.env_spec)
        check_fits(self.buffer_size * self._bytes_per_transition(), self.buffer_size)

    def apply_setting(self, name: str) -> None:
        if name == "her":
            self._reward_check = RewardCheck()
        if name == "buffer_size" and self._columns:
            self._move_to_new_columns()
        if name in ("buffer_size", "prioritized", "priority_alpha"):
            self._priorities = self._converted_priorities(self._priorities)

    def __eq__(self, other: object) -> bool:
        """Whether it has the same settings, steps and priorities. Its next draws may differ."""
        if not isinstance(other, ReplayBuffer) or type(other) is not type(self):
            return NotImplemented
        return other is self or tree.equal(self._contents(), other._contents())

    __hash__ = object.__hash__  # Released programs may keep buffers in sets and as keys.

    def __len__(self) -> int:
        return min(self._n_added - self._first_id, self.buffer_size)

    @property
    def n_added(self) -> int:
        """How many transitions were ever added, including those that have been dropped."""
        return self._n_added

    @property
    def n_envs(self) -> int:
        """How many envs every batch must come from, or 0 before the first."""
        return self._n_envs

    @property
    def nbytes(self) -> int:
        """The memory that the stored transitions take."""
        parts = tree.leaves([self._columns, self._priorities, self._infos])
        return sum(part.nbytes for part in parts)

    def add(
        self, batch: StepBatch | EpisodeBatch, info_keys: Sequence[str] = (), **extras: np.ndarray
    ) -> None:
        """Store a batch of steps. Every batch must come from the same number of envs.

        The one exception: whole episodes, such as a dataset's, may come before the steps of several
        envs.

        Args:
            info_keys: The entries of the batch's `env_infos` to keep, beside those that HER needs.
            extras: An array for each of the buffer's `extras`, with a value for each step.
        """
        if extras or self.extras:
            extras = self._extra_rows(extras, batch.rewards.shape)
        steps = batch.to_steps() if isinstance(batch, EpisodeBatch) else batch
        n_rows, n_envs = steps.rewards.shape
        if not self._columns:
            self._columns = self._new_columns(self.buffer_size, n_envs, 0)
            self._n_envs = n_envs
        if n_envs != self._n_envs:
            self._share_among(n_envs)
        stored, first_id = self._columns, self._n_added
        # Everything is checked before anything is stored, so an error leaves the buffer whole.
        parts = stored["observations"], steps.observations, steps.next_observations
        tree.map_leaves(lambda column, *pair: column.check(*pair), *parts)
        tree.map_leaves(lambda ring, a: ring.check("actions", a), stored["actions"], steps.actions)
        if info_keys or self.her is not None or self._infos.entries:
            self._add_infos(steps, info_keys)
        tree.map_leaves(lambda column, *pair: column.append(*pair, first_id), *parts)
        actions = self.env_spec.action_space.clip(steps.actions)
        tree.map_leaves(Ring.append_steps, stored["actions"], actions)
        stored["rewards"].append_steps(steps.rewards)
        stored["terminals"].append_steps(steps.terminals)
        stored["episodes"].append(steps, first_id)
        for name, rows in extras.items():
            stored["extras"][name].append(rows)
        # This skips the checks of `Adjustable.__setattr__`, which would cost time at every step.
        object.__setattr__(self, "_n_added", first_id + n_rows * n_envs)
        if self._priorities:
            self._priorities.add(np.arange(first_id, self._n_added) % self.buffer_size)

    def sample(
        self,
        size: int | tuple[int, ...],
        *,
        discount: float = 1.0,
        n_steps: int = 1,
        beta: float = 1.0,
        info_keys: Sequence[str] = (),
    ) -> Transitions:
        """Draw transitions, with replacement. A shape as `size` gives several minibatches.

        Args:
            n_steps: Sum this many rewards, or as many as the episode has left in the buffer.
            beta: How fully the weights undo prioritised sampling, from 0 to 1.
            info_keys: The entries for `env_infos`. They are those of the first of the `n_steps`.
        """
        ids = self._draw_ids(size)
        return self._with_infos(
            self._gather(ids, discount, n_steps, beta, self.her), ids, info_keys
        )

    def transitions(
        self, *, discount: float = 1.0, n_steps: int = 1, beta: float = 1.0
    ) -> Transitions:
        """Everything stored, oldest first, with the goals that were really pursued."""
        return self._gather(np.arange(self._oldest(), self._n_added), discount, n_steps, beta, None)

    def update_priorities(self, ids: ArrayLike, priorities: ArrayLike) -> None:
        """Give sampled transitions new priorities. Those that have left the buffer are skipped."""
        if self._priorities is None:
            raise ConfigError("This buffer has no priorities: build it with prioritized=True.")
        ids, priorities = np.ravel(ids), np.ravel(priorities)
        if len(ids) != len(priorities):
            raise ConfigError(
                f"Got {len(ids)} ids and {len(priorities)} priorities: give one each."
            )
        if not np.isfinite(priorities).all():
            raise NonFiniteError("Training diverged: a replay priority is not finite. Lower lr.")
        kept = (ids >= self._oldest()) & (ids < self._n_added)
        self._priorities.update(ids[kept] % self.buffer_size, priorities[kept])

    def probabilities(self) -> np.ndarray:
        """The chance that a draw gives each stored transition, oldest first."""
        ids = np.arange(self._oldest(), self._n_added)
        if self._priorities is None:
            return np.full(len(ids), 1 / len(ids))
        return self._priorities.probabilities(ids % self.buffer_size)

    def get_state(self) -> State:
        state = {
            **super().get_state(),
            "priorities": capture(self._priorities),
            "first_id": self._first_id,
            "n_envs": self._n_envs,
            "columns": capture(self._columns),
        }
        if self._first_shared_id:
            state["first_shared_id"] = self._first_shared_id
        if self.filled_from:
            state["filled_from"] = self.filled_from
        if self._infos.entries:
            state["infos"] = self._infos.get_state()
        if self.her is not None:
            state["reward_check"] = self._reward_check.get_state()
        return state

    def set_state(self, state: State) -> None:
        """Restore a state. One from a buffer of another size or priorities is converted to fit.

        If the state is refused, the buffer stays as it was.
        """
        before = dict(vars(self))
        try:
            self._load(state)
        except (ConfigError, StateError):
            vars(self).update(before)
            raise

    def _contents(self) -> list[object]:
        """What `__eq__` compares."""
        with borrowing():
            state = self.get_state()
        settings = {name: getattr(self, name) for name in setting_types(type(self))}
        spec = settings.pop("env_spec")
        ignored = ("rng", "reward_check", "filled_from")
        stored = {key: part for key, part in state.items() if key not in ignored}
        return [spec.observation_space, spec.action_space, settings, stored]

    def _load(self, state: State) -> None:
        if missing := sorted({"n_added", "n_envs", "columns"} - state.keys()):
            raise StateError(f"This is no state of a {type(self).__name__}: it lacks {missing}.")
        self._n_added, self._n_envs = state["n_added"], state["n_envs"]
        self._first_id = state.get("first_id", 0)
        self._columns = {}
        self._first_shared_id = state.get("first_shared_id", 0)
        self.filled_from = state.get("filled_from")
        self._infos, self._reward_check = InfoColumns(), RewardCheck()
        if "reward_check" in state:
            self._reward_check.set_state(state["reward_check"])
        size = self.buffer_size
        if self._n_envs:
            # A ring that has not wrapped has the same layout in any size that holds it.
            n_rows = len(state["columns"]["rewards"]["rows"])
            size = n_rows if n_rows < self._n_added else max(n_rows, size)
            self._columns = self._new_columns(size, self._n_envs, self._first_shared_id)
            restore(self._columns, state["columns"])
            self._infos = InfoColumns.from_state(state.get("infos", []), size)
        if size != self.buffer_size:
            self._move_to_new_columns()
        stored = None
        if self.prioritized and state.get("priorities") is not None:
            stored = Priorities(size, self.priority_alpha)
            stored.set_state(state["priorities"])
        fits = stored is not None and size == self.buffer_size
        self._priorities = stored if fits else self._converted_priorities(stored)
        super().set_state(state)

    def _share_among(self, n_envs: int) -> None:
        """Prepare for the steps of several envs, after the whole episodes of one."""
        if self._n_envs != 1 or not self._columns["episodes"].is_between_episodes:
            raise ConfigError(
                f"This buffer holds steps of {self._n_envs} envs, and cannot take steps of "
                f"{n_envs}. Keep n_envs as it was; whole episodes count as one env."
            )
        _check_room_for_envs(self.buffer_size, n_envs)
        for column in tree.leaves(self._columns):
            if isinstance(column, FrameColumn | EpisodeIndex):  # Only these depend on `n_envs`.
                column.share_among(n_envs, self._n_added)
        self._n_envs, self._first_shared_id = n_envs, self._n_added

    def _move_to_new_columns(self) -> None:
        """Keep the newest transitions in columns of `buffer_size` rows."""
        old = self._columns
        new = self._new_columns(self.buffer_size, self._n_envs, self._first_shared_id)
        tree.map_leaves(lambda column, source: column.copy_newest(source), new, old)
        self._infos = self._infos.resized(self.buffer_size)
        n_kept = min(old["rewards"].capacity, self.buffer_size)
        self._columns = new
        self._first_id = max(self._first_id, self._n_added - n_kept)

    def _converted_priorities(self, old: Priorities | None) -> Priorities | None:
        """Priorities for the present settings. Without old ones, all transitions get the same."""
        if not self.prioritized:
            return None
        new = Priorities(self.buffer_size, self.priority_alpha)
        ids = np.arange(self._n_added - len(self), self._n_added)
        if old is None:
            new.add(ids % self.buffer_size)
        else:
            new.copy_from(old, ids)
        return new

    def _oldest(self) -> int:
        """The id of the oldest stored transition."""
        if not self._n_added:
            raise ConfigError("The replay buffer is empty: add steps first.")
        return self._n_added - len(self)

    def _add_infos(self, steps: StepBatch, keys: Sequence[str]) -> None:
        """Store the steps' infos. If it refuses the steps, it has changed nothing."""
        if missing := [key for key in keys if key not in steps.env_infos]:
            raise ConfigError(
                f"These steps have no env_infos[{missing[0]!r}]: collect them with "
                f"infos={list(keys)}. If HER needs infos too, name them in its info_keys."
            )
        infos = {key: steps.env_infos[key] for key in keys}
        if self.her is not None:
            for_her = self.her._choose_infos(steps.env_infos)
            infos.update(for_her)
            self._reward_check(self.her, steps, for_her)
        if infos or self._infos.entries:
            self._infos.append(infos, self._n_added, len(steps), self.buffer_size)

    def _extra_rows(self, given: dict[str, np.ndarray], leading: tuple[int, ...]) -> Tree:
        shapes = self.extras or {}
        expected = {name: (*leading, *shape) for name, shape in shapes.items()}
        found = {name: np.shape(values) for name, values in given.items()}
        if found != expected:
            raise ConfigError(f"These steps need extras of the shapes {expected}, not {found}.")
        return {name: np.reshape(values, (-1, *shapes[name])) for name, values in given.items()}

    def _bytes_per_transition(self) -> int:
        sizes = tree.leaves(
            map_spaces(columns.bytes_per_transition, self.env_spec.observation_space)
        )
        sizes += [leaf.nbytes for leaf in tree.leaves(self.env_spec.action_space.zeros())]
        sizes += [4 * math.prod(shape) for shape in (self.extras or {}).values()]
        if self.prioritized:
            sizes.append(_PRIORITY_BYTES)
        return int(sum(sizes)) + _BOOKKEEPING_BYTES

    def _new_columns(self, size: int, n_envs: int, first_shared_id: int) -> dict[str, Tree]:
        spec = self.env_spec
        _check_room_for_envs(size, n_envs)

        def observation_column(space: ArraySpace) -> PairColumn | FrameColumn:
            if columns.holds_frames(space):
                return FrameColumn(space, size, n_envs, first_shared_id)
            return PairColumn(space, size)

        new = {
            "observations": map_spaces(observation_column, spec.observation_space),
            "actions": map_spaces(lambda s: Ring(size, s.shape, s.dtype), spec.action_space),
            "rewards": Ring(size, (), np.float32),
            "terminals": Ring(size, (), bool),
            "episodes": EpisodeIndex(size, n_envs),
        }
        if self.extras:
            rings = {name: Ring(size, shape, np.float32) for name, shape in self.extras.items()}
            new["extras"] = rings
        return new

    def _draw_ids(self, size: int | tuple[int, ...]) -> np.ndarray:
        """The ids of a sample."""
        oldest = self._oldest()
        if self._priorities is None:
            return self._rng.integers(oldest, self._n_added, size)
        offsets = self._rng.random(size)  # Stratified: one draw from each equal share of the mass.
        slots = self._priorities.find((np.arange(offsets.shape[-1]) + offsets) / offsets.shape[-1])
        return oldest + (slots - oldest) % self.buffer_size

    def _gather(
        self, ids: np.ndarray, discount: float, n_steps: int, beta: float, her: HER | None
    ) -> Transitions:
        if n_steps == 1 and her is None:
            return self._with_weights(self._single_steps(ids, discount), ids, beta)
        rewards, discounts, last_ids, goals = self._look_ahead(ids, discount, n_steps, her)
        batch = self._transitions_between(ids, last_ids, rewards, discounts)
        if goals is not None:
            is_relabelled, values = goals
            batch.observations["desired_goal"][is_relabelled] = values
            batch.next_observations["desired_goal"][is_relabelled] = values
        return self._with_weights(batch, ids, beta)

    def _single_steps(self, ids: np.ndarray, discount: float = 1.0) -> Transitions:
        """Single steps, as they were stored."""
        stored = self._columns
        discounts = np.array([discount, 0], np.float32).take(stored["terminals"][ids])
        return self._transitions_between(ids, ids, stored["rewards"][ids], discounts)

    def _transitions_between(
        self, ids: np.ndarray, last_ids: np.ndarray, rewards: np.ndarray, discounts: np.ndarray
    ) -> Transitions:
        stored = self._columns
        observations = tree.map_leaves(lambda c: c.current(ids), stored["observations"])
        following = tree.map_leaves(lambda c: c.following(last_ids), stored["observations"])
        actions = tree.index(stored["actions"], ids)
        extras = tree.index(stored["extras"], ids) if self.extras else None
        return Transitions(observations, actions, rewards, discounts, following, extras=extras)

    def _with_weights(self, batch: Transitions, ids: np.ndarray, beta: float) -> Transitions:
        if self._priorities is None:
            return batch
        weights = self._priorities.weights(ids % self.buffer_size, beta)
        return batch._replace(weights=weights.astype(np.float32), ids=ids)

    def _with_infos(self, batch: Transitions, ids: np.ndarray, keys: Sequence[str]) -> Transitions:
        if not keys:
            return batch
        infos = self._infos.arrays(ids, keys)
        return batch._replace(extras={**(batch.extras or {}), ENV_INFOS: infos})

    def _look_ahead(
        self, ids: np.ndarray, discount: float, n_steps: int, her: HER | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray] | None]:
        """Follow each transition for up to `n_steps`, within its episode.

        Returns:
            The n-step rewards, the discounts, and the id of each transition's last step. Last comes
                None or, if HER chose new goals, flags for the relabelled transitions and their
                goals.
        """
        stored = self._columns
        goals = None
        stride = columns.strides_of(ids, self._n_envs, self._first_shared_id)
        n_remaining = stored["episodes"].n_remaining(ids, self._n_added)
        offsets = np.arange(check("n_steps", n_steps, Span)).reshape(-1, *[1] * ids.ndim)
        window = ids + np.minimum(offsets, n_remaining) * stride
        rewards, terminals = stored["rewards"][window], stored["terminals"][window]
        if her is not None and (chosen := self._rng.random(ids.shape) < her.ratio).any():
            reached = stored["observations"]["achieved_goal"].following
            ahead = her._steps_ahead(n_remaining[chosen], self._rng)
            new_goals = reached(ids[chosen] + ahead * stride[chosen])
            for k in range(n_steps):
                step_ids = window[k][chosen]
                infos = self._infos.rows(step_ids)
                outcome = her._outcomes(reached(step_ids), new_goals, infos, terminals[k][chosen])
                rewards[k][chosen], terminals[k][chosen] = outcome
            goals = chosen, new_goals
        returns, discounts, lengths = n_step_returns(
            rewards=rewards,
            discounts=discount * ~terminals,
            ends=terminals | (offsets >= n_remaining),
        )
        last_ids = ids + (lengths - 1) * stride
        return returns.astype(np.float32), discounts.astype(np.float32), last_ids, goals


def _check_room_for_envs(size: int, n_envs: int) -> None:
    if size < n_envs:
        raise ConfigError(f"buffer_size ({size}) must be at least n_envs ({n_envs}).")
