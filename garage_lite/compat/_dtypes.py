"""garage's records of experience: one step, a batch of steps, and a batch of whole episodes.

A value of a `Dict` or `Tuple` space is one object in its array. The core keeps such values as a
dict or tuple of arrays, and `from_core` and `to_core` convert between the two.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from garage_lite import core, spaces
from garage_lite.compat import _batch_checks as checks
from garage_lite.compat._environment import EnvSpec, StepType
from garage_lite.compat.np._functions import (
    Entries,
    join_entries,
    map_entries,
    pad_batch_array,
    slice_nested_dict,
    stack_tensor_dict_list,
    stack_values,
)
from garage_lite.compat.np.baselines.baseline import Path
from garage_lite.core import tree
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.tree import Tree
from garage_lite.spaces.nested import NestedSpace

#: `_STEP_TYPES[codes]` turns the core's integer codes into garage's array of `StepType` objects.
_STEP_TYPES = np.fromiter(StepType, object)

_STEP_FIELDS = ("observations", "actions", "rewards", "env_infos", "agent_infos", "step_types")
_TRANSITION_FIELDS = (*_STEP_FIELDS, "next_observations", "episode_infos")


@dataclasses.dataclass(frozen=True, eq=False)
class TimeStep:
    """One transition, with the env's and the policy's infos. It compares by value."""

    env_spec: core.EnvSpec
    episode_info: Entries
    observation: Observation
    action: Action
    reward: float
    next_observation: Observation
    env_info: Entries
    agent_info: Entries
    step_type: StepType

    first = core.EnvStep.first
    mid = core.EnvStep.mid
    terminal = core.EnvStep.terminal
    timeout = core.EnvStep.timeout
    last = core.EnvStep.last

    @classmethod
    def from_env_step(
        cls,
        env_step: core.EnvStep,
        last_observation: Observation,
        agent_info: Entries,
        episode_info: Entries,
    ) -> Self:
        """Complete an env's step with the observation that the policy acted on."""
        return cls(
            env_spec=env_step.env_spec,
            episode_info=episode_info,
            observation=last_observation,
            action=env_step.action,
            reward=env_step.reward,
            next_observation=env_step.observation,
            env_info=env_step.env_info,
            agent_info=agent_info,
            step_type=StepType(env_step.step_type),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TimeStep) and tree.equal(vars(self), vars(other))

    __hash__ = None  # type: ignore[assignment]


@dataclasses.dataclass(frozen=True, eq=False)
class TimeStepBatch:
    """Transitions in no particular order. Every array, in the infos too, has a row for each."""

    env_spec: core.EnvSpec
    episode_infos: Entries
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    agent_infos: Entries
    env_infos: Entries
    step_types: np.ndarray

    def __post_init__(self) -> None:
        self._check_steps()
        n_steps = len(self.rewards)
        checks.check_rows("next_observations", self.next_observations, n_steps, "rewards")
        checks.check_infos("episode_infos", self.episode_infos, n_steps, "rewards")
        if self.env_spec is not None:
            space = self.env_spec.observation_space
            checks.check_space("next_observation", self.next_observations, space)

    @property
    def terminals(self) -> np.ndarray:
        """Whether each step reached a terminal state. A timeout does not."""
        return self.step_types == StepType.TERMINAL

    @classmethod
    def concatenate(cls, *batches: Self) -> Self:
        if not batches:
            raise ValueError("concatenate needs at least one batch.")
        return cls(batches[0].env_spec, **_join([batch._arrays() for batch in batches]))

    def split(self) -> list[Self]:
        """A batch for each step."""
        return [type(self)(self.env_spec, **step) for step in self.to_time_step_list()]

    def to_time_step_list(self) -> list[Entries]:
        """A dict for each step, whose arrays have one row."""
        arrays = self._attributes(_TRANSITION_FIELDS)
        return [slice_nested_dict(arrays, row, row + 1) for row in range(len(self.rewards))]

    @classmethod
    def from_time_step_list(
        cls, env_spec: core.EnvSpec, ts_samples: Sequence[Entries]
    ) -> "TimeStepBatch":
        """The inverse of `to_time_step_list`. A dict may hold any number of steps."""
        if not ts_samples:
            raise ValueError("from_time_step_list needs at least one dict.")
        parts = [{name: sample[name] for name in _TRANSITION_FIELDS} for sample in ts_samples]
        return TimeStepBatch(env_spec, **_join(parts))

    def _attributes(self, names: Sequence[str]) -> Entries:
        return {name: getattr(self, name) for name in names}

    def _arrays(self) -> Entries:
        """The constructor's arguments, except `env_spec`."""
        return self._attributes(_TRANSITION_FIELDS)

    def _check_steps(self) -> None:
        checks.check_vector("rewards", self.rewards, "biufO", "numbers")
        n_steps = len(self.rewards)
        for name in ("observations", "actions", "step_types"):
            checks.check_rows(name, getattr(self, name), n_steps, "rewards")
        checks.check_vector("step_types", self.step_types, "iuO", "StepTypes")
        checks.check_infos("env_infos", self.env_infos, n_steps, "rewards")
        checks.check_infos("agent_infos", self.agent_infos, n_steps, "rewards")
        if self.env_spec is not None:
            checks.check_space("observation", self.observations, self.env_spec.observation_space)
            checks.check_space("action", self.actions, self.env_spec.action_space)


class EpisodeBatch(TimeStepBatch):
    """Episodes, one after another, in arrays with a row for each step.

    The `padded_` views have the shape (episode, time, ...), with zeros after an episode's end,
    where `valids` is 0. Their time axis is `max_episode_length`, or else the longest episode.

    Args:
        episode_infos: The infos from `reset`, with a row for each episode. They are kept as
            `episode_infos_by_episode`, while the attribute `episode_infos` has a row a step.
        last_observations: The observation after each episode's last step.
        lengths: The number of steps in each episode.
    """

    episode_infos_by_episode: Entries
    last_observations: np.ndarray
    lengths: np.ndarray

    def __init__(
        self,
        env_spec: core.EnvSpec,
        episode_infos: Entries,
        observations: np.ndarray,
        last_observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        env_infos: Entries,
        agent_infos: Entries,
        step_types: np.ndarray,
        lengths: np.ndarray,
    ) -> None:
        vars(self).update(  # The base class is frozen, so plain assignments would fail.
            env_spec=env_spec,
            episode_infos_by_episode=episode_infos,
            observations=observations,
            last_observations=last_observations,
            actions=actions,
            rewards=rewards,
            env_infos=env_infos,
            agent_infos=agent_infos,
            step_types=step_types,
            lengths=lengths,
        )
        self._check_steps()
        self._check_episodes()

    @classmethod
    def from_core(cls, episodes: core.EpisodeBatch) -> Self:
        """Convert the core's batch. The two share their arrays wherever they can."""
        spec = EnvSpec.from_core(episodes.env_spec)
        return cls(
            spec,
            dict(episodes.episode_infos),
            _to_rows(spec.observation_space, episodes.observations),
            _to_rows(spec.observation_space, episodes.last_observations),
            _to_rows(spec.action_space, episodes.actions),
            episodes.rewards,
            dict(episodes.env_infos),
            dict(episodes.agent_infos),
            _STEP_TYPES[episodes.step_types],
            episodes.lengths,
        )

    def to_core(self) -> core.EpisodeBatch:
        """Convert to the core's batch. Infos that are not numeric arrays are left out."""
        spec = self.env_spec
        is_float = self.rewards.dtype.kind == "f"
        return core.EpisodeBatch(
            env_spec=spec,
            observations=to_tree(spec.observation_space, self.observations),
            last_observations=to_tree(spec.observation_space, self.last_observations),
            actions=to_tree(spec.action_space, self.actions),
            rewards=self.rewards if is_float else self.rewards.astype(np.float64),
            step_types=self.step_types.astype(np.int8),
            lengths=self.lengths,
            env_infos=_numeric(self.env_infos),
            agent_infos=_numeric(self.agent_infos),
            episode_infos=_numeric(self.episode_infos_by_episode),
        )

    @classmethod
    def from_list(cls, env_spec: core.EnvSpec, paths: Sequence[Path]) -> Self:
        """Join episodes given as dicts, such as those of `rollout`.

        An episode's last observation is the extra row of its `observations`, or else the last of
        its `next_observations`, or else the last that it acted on. Flags under `dones` can
        replace `step_types`.
        """
        if not paths:
            raise ValueError("from_list needs a dict for each episode, at least one.")
        episode_infos = stack_tensor_dict_list([path.get("episode_infos", {}) for path in paths])
        return cls(env_spec, episode_infos, **_join([_read_path(path) for path in paths]))

    def to_list(self) -> list[Entries]:
        """A dict for each episode. Its `episode_infos` have one row."""
        steps = self._attributes((*_STEP_FIELDS, "next_observations"))
        return self._by_episode(steps, {"episode_infos": self.episode_infos_by_episode})

    def split(self) -> list[Self]:
        """A batch for each episode."""
        parts = self._by_episode(self._attributes(_STEP_FIELDS), self._arrays_of_episodes())
        return [type(self)(self.env_spec, **part) for part in parts]

    @property
    def next_observations(self) -> np.ndarray:
        following = np.concatenate([self.observations[1:], self.last_observations[-1:]])
        following[np.cumsum(self.lengths) - 1] = self.last_observations
        return following

    @property
    def episode_infos(self) -> Entries:
        """Each episode's info, repeated for every one of its steps."""
        episode_of_step = np.repeat(np.arange(len(self.lengths)), self.lengths)
        return map_entries(lambda rows: rows[episode_of_step], self.episode_infos_by_episode)

    @property
    def observations_list(self) -> list[np.ndarray]:
        """The observations of each episode, without its last."""
        return np.split(self.observations, np.cumsum(self.lengths[:-1]))

    @property
    def actions_list(self) -> list[np.ndarray]:
        return np.split(self.actions, np.cumsum(self.lengths[:-1]))

    @property
    def valids(self) -> np.ndarray:
        """1 at each real step of the padded views, and 0 at the padding."""
        return self._padded(np.ones(len(self.rewards), self.rewards.dtype))

    @property
    def padded_observations(self) -> np.ndarray:
        return self._padded(self.observations)

    @property
    def padded_next_observations(self) -> np.ndarray:
        return self._padded(self.next_observations)

    @property
    def padded_actions(self) -> np.ndarray:
        return self._padded(self.actions)

    @property
    def padded_rewards(self) -> np.ndarray:
        return self._padded(self.rewards)

    @property
    def padded_step_types(self) -> np.ndarray:
        return self._padded(self.step_types)

    @property
    def padded_env_infos(self) -> Entries:
        return self._padded(self.env_infos)

    @property
    def padded_agent_infos(self) -> Entries:
        return self._padded(self.agent_infos)

    def _padded(self, values: Tree) -> Tree:
        limit = self.env_spec.max_episode_length
        return map_entries(lambda rows: pad_batch_array(rows, self.lengths, limit), values)

    def _arrays(self) -> Entries:
        return self._attributes(_STEP_FIELDS) | self._arrays_of_episodes()

    def _arrays_of_episodes(self) -> Entries:
        arrays = self._attributes(("last_observations", "lengths"))
        return {**arrays, "episode_infos": self.episode_infos_by_episode}

    def _by_episode(self, of_steps: Entries, of_episodes: Entries) -> list[Entries]:
        """A dict for each episode, with its rows of the per-step and the per-episode arrays."""
        bounds = [0, *np.cumsum(self.lengths).tolist()]
        return [
            slice_nested_dict(of_steps, bounds[i], bounds[i + 1])
            | slice_nested_dict(of_episodes, i, i + 1)
            for i in range(len(self.lengths))
        ]

    def _check_episodes(self) -> None:
        checks.check_vector("lengths", self.lengths, "iu", "whole numbers")
        total = self.lengths.sum()
        if total != len(self.rewards):
            raise ValueError(f"lengths sum to {total}, but there are {len(self.rewards)} rewards.")
        n_episodes, last = len(self.lengths), self.last_observations
        checks.check_infos("episode_infos", self.episode_infos_by_episode, n_episodes, "episodes")
        checks.check_rows("last_observations", last, n_episodes, "episodes")
        if self.env_spec is not None and not checks.fits(last, self.env_spec.observation_space):
            raise ValueError(
                "last_observations must have the same number of entries in a row as a value of "
                f"{self.env_spec.observation_space} has, not the shape {last.shape[1:]}."
            )


def _join(parts: Sequence[Entries]) -> Entries:
    """Concatenate dicts of arrays. Info entries that some of them lack are left out."""
    first = {name: _with_common_keys([part[name] for part in parts]) for name in parts[0]}
    return join_entries(np.concatenate, [first, *parts[1:]])


def _with_common_keys(values: Sequence[Tree]) -> Tree:
    """The first value. If the values are dicts, it keeps only the keys that all of them have."""
    if not isinstance(values[0], Mapping):
        return values[0]
    keys = [key for key in values[0] if all(key in value for value in values)]
    return {key: _with_common_keys([value[key] for value in values]) for key in keys}


def _read_path(path: Path) -> Entries:
    """`EpisodeBatch`'s arguments for this one episode, except the spec and `episode_infos`."""
    n_steps, observations = len(path["rewards"]), stack_values(path["observations"])
    last = observations[-1:]
    if len(observations) == n_steps + 1:
        observations = observations[:-1]
    elif path.get("next_observations") is not None:
        last = stack_values(path["next_observations"][-1:])
    if "step_types" in path:
        codes = np.asarray(path["step_types"], np.int8)
    elif "dones" in path:
        codes = np.where(path["dones"], StepType.TERMINAL, StepType.MID)
    else:
        raise ValueError("Each episode needs step_types or dones, to say how it ended.")
    return {
        "observations": observations,
        "last_observations": last,
        "actions": stack_values(path["actions"]),
        "rewards": path["rewards"],
        "env_infos": path.get("env_infos", {}),
        "agent_infos": path.get("agent_infos", {}),
        "step_types": _STEP_TYPES[codes],
        "lengths": [n_steps],
    }


def _to_rows(space: spaces.Space, batch: Tree) -> np.ndarray:
    """garage's array for a batch of the core. Each dict or tuple becomes one object in it."""
    if isinstance(space, NestedSpace):
        return np.fromiter(space.unbatch(batch), object)
    return batch


def to_tree(space: spaces.Space, rows: np.ndarray) -> Tree:
    """The core's batch for one of garage's arrays, whose rows may be shaped or flattened."""
    if isinstance(space, NestedSpace):
        is_flattened = rows.dtype != object and rows.shape[1:] == (space.flat_dim,)
        return space.batch(rows if is_flattened else rows.tolist())
    shape = (len(rows), *(space.shape or ()))
    # One-hot rows have more numbers than the values that they stand for.
    return rows.reshape(shape) if rows.size == math.prod(shape) else space.batch(rows)


def _numeric(infos: Entries) -> dict[str, np.ndarray]:
    return {
        key: entry
        for key, entry in infos.items()
        if isinstance(entry, np.ndarray) and entry.dtype.kind in "biuf"
    }
