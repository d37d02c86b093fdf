"""garage's records of experience: one step, a batch of steps, and a batch of whole episodes.

A value of a `Dict` or `Tuple` space is one object in its array. The core keeps such values as a
dict or tuple of arrays, and `from_core` and `to_core` convert between the two.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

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
from garage_lite.core import tree
from garage_lite.core.tree import Tree
from garage_lite.spaces.nested import NestedSpace

#: Indexed with numbers, it gives garage's kind of array, which holds the members themselves.
_STEP_TYPES = np.fromiter(StepType, object)

_OF_EACH_STEP = ("observations", "actions", "rewards", "env_infos", "agent_infos", "step_types")
_OF_EACH_TRANSITION = (*_OF_EACH_STEP, "next_observations", "episode_infos")


@dataclasses.dataclass(frozen=True, eq=False)
class TimeStep:
    """One transition, with what the env and the policy said about it. It compares by value."""

    env_spec: core.EnvSpec
    episode_info: Entries
    observation: Any
    action: Any
    reward: float
    next_observation: Any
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
        last_observation: Any,
        agent_info: Entries,
        episode_info: Entries,
    ) -> Self:
        """Complete an env's step with the observation that the policy acted on."""
        known = {
            field.name: getattr(env_step, field.name) for field in dataclasses.fields(env_step)
        }
        known.update(observation=last_observation, next_observation=env_step.observation)
        return cls(agent_info=agent_info, episode_info=episode_info, **known)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TimeStep) and tree.equal(vars(self), vars(other))

    __hash__ = None  # type: ignore[assignment]


@dataclasses.dataclass(frozen=True, eq=False)
class TimeStepBatch:
    """Transitions in no particular order. Each array has a row for each, in the infos too."""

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
        n_steps, following = len(self.rewards), self.next_observations
        checks.check_rows("next_observations", following, n_steps, "rewards")
        checks.check_infos("episode_infos", self.episode_infos, n_steps, "rewards")
        if self.env_spec is not None:
            checks.check_space("next_observation", following, self.env_spec.observation_space)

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
        arrays = self._attributes(_OF_EACH_TRANSITION)
        return [slice_nested_dict(arrays, row, row + 1) for row in range(len(self.rewards))]

    @classmethod
    def from_time_step_list(
        cls, env_spec: core.EnvSpec, ts_samples: Sequence[Entries]
    ) -> "TimeStepBatch":
        """The inverse of `to_time_step_list`. A dict may hold any number of steps."""
        if not ts_samples:
            raise ValueError("from_time_step_list needs at least one dict.")
        parts = [{name: sample[name] for name in _OF_EACH_TRANSITION} for sample in ts_samples]
        return TimeStepBatch(env_spec, **_join(parts))

    def _attributes(self, names: Sequence[str]) -> Entries:
        return {name: getattr(self, name) for name in names}

    def _arrays(self) -> Entries:
        """The constructor's arguments, but for the spec."""
        return self._attributes(_OF_EACH_TRANSITION)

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
        episode_infos: What each `reset` said, with a row for each episode. It is kept as
            `episode_infos_by_episode`, while the attribute `episode_infos` has one for each step.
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
        vars(self).update(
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
        """The same episodes as a batch of the core holds, sharing its arrays where it can."""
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
        """The core's batch, whose `to_steps()` an algorithm learns from. Only numeric infos go."""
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
    def from_list(cls, env_spec: core.EnvSpec, paths: Sequence[Mapping[str, Any]]) -> Self:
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
        steps = self._attributes((*_OF_EACH_STEP, "next_observations"))
        return self._by_episode(steps, {"episode_infos": self.episode_infos_by_episode})

    def split(self) -> list[Self]:
        """A batch for each episode."""
        parts = self._by_episode(self._attributes(_OF_EACH_STEP), self._arrays_of_episodes())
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

    def _padded(self, values: Any) -> Any:
        limit = self.env_spec.max_episode_length
        return map_entries(lambda rows: pad_batch_array(rows, self.lengths, limit), values)

    def _arrays(self) -> Entries:
        return self._attributes(_OF_EACH_STEP) | self._arrays_of_episodes()

    def _arrays_of_episodes(self) -> Entries:
        arrays = self._attributes(("last_observations", "lengths"))
        return {**arrays, "episode_infos": self.episode_infos_by_episode}

    def _by_episode(self, of_steps: Entries, of_episodes: Entries) -> list[Entries]:
        """Each episode's rows of both dicts."""
        bounds = [0, *np.cumsum(self.lengths).tolist()]
        return [
            slice_nested_dict(of_steps, bounds[i], bounds[i + 1])
            | slice_nested_dict(of_episodes, i, i + 1)
            for i in range(len(self.lengths))
        ]

    def _check_episodes(self) -> None:
        checks.check_vector("lengths", self.lengths, "iu", "whole numbers")
        if (total := self.lengths.sum()) != len(self.rewards):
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
    first = {name: _shared([part[name] for part in parts]) for name in parts[0]}
    return join_entries(np.concatenate, [first, *parts[1:]])


def _shared(values: Sequence[Any]) -> Any:
    """The first of the values, with only the keys that all of them have."""
    if not isinstance(values[0], Mapping):
        return values[0]
    keys = [key for key in values[0] if all(key in value for value in values)]
    return {key: _shared([value[key] for value in values]) for key in keys}


def _read_path(path: Mapping[str, Any]) -> Entries:
    """The arrays of a batch that holds this episode alone, but for its `episode_infos`."""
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
    if isinstance(space, NestedSpace):
        return np.fromiter(space.unbatch(batch), object)
    return batch


def to_tree(space: Any, rows: np.ndarray) -> Tree:
    """The core's batch of a space's values, from garage's array of shaped or flattened ones."""
    if not isinstance(space, NestedSpace):
        is_whole = rows.size == len(rows) * math.prod(space.shape)
        return rows.reshape(len(rows), *space.shape) if is_whole else space.batch(rows)
    is_flattened = rows.dtype != object and rows.shape[1:] == (space.flat_dim,)
    return space.batch(rows if is_flattened else rows.tolist())


def _numeric(infos: Entries) -> dict[str, np.ndarray]:
    return {
        key: entry
        for key, entry in infos.items()
        if isinstance(entry, np.ndarray) and entry.dtype.kind in "biuf"
    }
