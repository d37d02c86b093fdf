"""Batches of experience: `StepBatch` has a fixed length, and `EpisodeBatch` whole episodes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from typing import NamedTuple, Self

import numpy as np

from garage_lite.core import tree
from garage_lite.core.backend import backend_holding
from garage_lite.core.blueprint import Configurable, configurable
from garage_lite.core.env_spec import EnvSpec, StepType
from garage_lite.core.paths import read_path
from garage_lite.core.tree import Tree


class _ReturnAndLength(NamedTuple):
    value: float
    length: int


class Score(_ReturnAndLength):
    """A finished episode as it is reported: for Atari the whole game, with rewards unclipped.

    It is a pair that unpacks as `value, length`. The other attributes are not part of the pair.

    Attributes:
        success: What the env's infos said under `is_success` or `success`, or None.
        task: The text under `task_name` in the episode's last info, or None.
        agent_returns: For a team, each agent's return. `value` is their mean.
    """

    success: bool | None = None
    task: str | None = None
    agent_returns: dict[str, float] | None = None

    def __new__(
        cls,
        value: float,
        length: int,
        success: bool | None = None,
        task: str | None = None,
        agent_returns: dict[str, float] | None = None,
    ) -> Self:
        score = super().__new__(cls, value, length)
        score.success, score.task, score.agent_returns = success, task, agent_returns
        return score


def success_rate(scores: Sequence[Score]) -> float | None:
    """The share of episodes that succeeded, or None if no episode reported either way.

    An episode that reported nothing counts as a failure, since many envs report only success.
    """
    if all(score.success is None for score in scores):
        return None
    return sum(bool(score.success) for score in scores) / len(scores)


def means_by_agent(scores: Sequence[Score]) -> dict[str, float]:
    """Each agent's mean return. It is empty unless the episodes are a team's."""
    returns = [score.agent_returns for score in scores if score.agent_returns]
    agents = returns[0] if returns else ()
    return {agent: sum(each[agent] for each in returns) / len(returns) for agent in agents}


@configurable
class StepBatch(Configurable):
    """Consecutive steps of several envs, in arrays of shape (time, env, ...).

    Episodes start and end anywhere inside it. After a step that ends one, `observations` goes on
    with the first observation of the next.

    Attributes:
        actions: As the policy sampled them, before clipping to the bounds.
        terminals: The step reached a terminal state.
        timeouts: The episode was cut off after this step. Never set together with `terminals`.
        timesteps: How many steps of its episode came before this one.
        last_observations: What each env showed after the last row, shape (env, ...).
        final_observations: The true last observation of each episode that ended, in the order
            of `np.nonzero(ends)`.
        env_infos: The entries of each step's info that were asked for.
        agent_infos: The entries of the policy's info that it lists in `recorded_info`.
    """

    observations: Tree
    actions: Tree
    rewards: np.ndarray
    terminals: np.ndarray
    timeouts: np.ndarray
    timesteps: np.ndarray
    last_observations: Tree
    final_observations: Tree
    env_infos: dict[str, np.ndarray] = field(default_factory=dict)
    agent_infos: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Nothing is checked, since off-policy loops build a batch every few steps."""

    def __len__(self) -> int:
        return math.prod(self.rewards.shape)

    @property
    def n_envs(self) -> int:
        return self.rewards.shape[1]

    @property
    def ends(self) -> np.ndarray:
        """Whether each step ended its episode, by a terminal state or a time limit."""
        return self.terminals | self.timeouts

    @property
    def next_observations(self) -> Tree:
        """The observation that each step led to, never one from a reset."""
        return tree.map_leaves(
            self.successors, self.observations, self.last_observations, self.final_observations
        )

    def successors(self, current: np.ndarray, last: np.ndarray, final: np.ndarray) -> np.ndarray:
        """For a quantity that belongs to each observation, such as V(s), give V(s') of each step.

        Args:
            current: The quantity for `observations`.
            last: The quantity for `last_observations`.
            final: The quantity for `final_observations`.
        """
        following = backend_holding(current).concat([current[1:], last[None]], 0)
        if len(final):
            following[self.ends] = final
        return following

    def to_transitions(self) -> dict[str, Tree]:
        """The keyword arguments of `from_transitions`, without the infos."""
        return {
            "observations": self.observations,
            "actions": self.actions,
            "rewards": self.rewards,
            "terminals": self.terminals,
            "timeouts": self.timeouts,
            "timesteps": self.timesteps,
            "next_observations": self.next_observations,
        }

    @classmethod
    def from_transitions(
        cls, *, next_observations: Tree, terminals: np.ndarray, timeouts: np.ndarray, **rest: Tree
    ) -> Self:
        """Build a batch from (time, env, ...) arrays that spell out every next observation."""
        return cls(
            terminals=terminals,
            timeouts=timeouts & ~terminals,
            last_observations=tree.index(next_observations, -1),
            final_observations=tree.index(next_observations, terminals | timeouts),
            **rest,
        )

    @classmethod
    def side_by_side(cls, batches: Sequence["StepBatch"]) -> "StepBatch":
        """Join equally long batches of different envs."""
        if len(batches) == 1:
            return batches[0]
        parts = [batch.arguments() for batch in batches]
        for infos in ("env_infos", "agent_infos"):
            _keep_shared_entries(parts, infos, n_leading=2)
        last = tree.concatenate([part.pop("last_observations") for part in parts])
        final = tree.concatenate([part.pop("final_observations") for part in parts])
        times = np.concatenate([np.nonzero(batch.ends)[0] for batch in batches])
        return cls(
            last_observations=last,
            final_observations=tree.index(final, np.argsort(times, kind="stable")),
            **tree.concatenate(parts, axis=1),
        )


@configurable
class EpisodeBatch(Configurable):
    """Whole episodes, one after another, in arrays of shape (total steps, ...).

    The `padded_` views have the shape (episode, time, ...), with zeros after an episode's end,
    where `valids` is 0. Their time axis is `max_episode_length`, or else the longest episode.

    Attributes:
        last_observations: The observation after each episode's last step.
        actions: As the policy sampled them, before clipping to the bounds.
        step_types: A `StepType` for each step.
        lengths: The number of steps in each episode.
        env_infos: The numeric entries that the env's info had at every step.
        agent_infos: The same for the policy's info.
        episode_infos: The numeric entries that the info of every `reset` had, with a row for each
            episode.
    """

    env_spec: EnvSpec
    observations: Tree
    last_observations: Tree
    actions: Tree
    rewards: np.ndarray
    step_types: np.ndarray
    lengths: np.ndarray
    env_infos: dict[str, np.ndarray]
    agent_infos: dict[str, np.ndarray]
    episode_infos: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        n_steps = int(np.sum(self.lengths))
        for name, array in tree.named_leaves(self._per_step()):
            if len(array) != n_steps:
                raise ValueError(f"{name} has {len(array)} rows, but lengths sum to {n_steps}.")
        for name, array in tree.named_leaves(self._per_episode()):
            n_rows = len(array) if np.ndim(array) else "no"
            if n_rows != len(self.lengths):
                raise ValueError(
                    f"{name} has {n_rows} rows, but there are {len(self.lengths)} episodes."
                )

    @property
    def terminals(self) -> np.ndarray:
        return self.step_types == StepType.TERMINAL

    @property
    def timesteps(self) -> np.ndarray:
        """How many steps of its episode came before each step."""
        return np.arange(len(self.rewards)) - np.repeat(self._starts, self.lengths)

    @property
    def next_observations(self) -> Tree:
        return tree.merge_leading(self.to_steps().next_observations)

    @property
    def undiscounted_returns(self) -> np.ndarray:
        """The sum of each episode's rewards."""
        return np.add.reduceat(self.rewards, self._starts, dtype=np.float64)

    @property
    def observations_list(self) -> list[Tree]:
        """The observations of each episode, without its last."""
        return self._by_episode(self.observations)

    @property
    def actions_list(self) -> list[Tree]:
        return self._by_episode(self.actions)

    @property
    def valids(self) -> np.ndarray:
        """1.0 at each real step of the padded views, and 0.0 at the padding."""
        return self._padded(np.ones(len(self.rewards), np.float32))

    @property
    def padded_observations(self) -> Tree:
        return self._padded(self.observations)

    @property
    def padded_next_observations(self) -> Tree:
        return self._padded(self.next_observations)

    @property
    def padded_actions(self) -> Tree:
        return self._padded(self.actions)

    @property
    def padded_rewards(self) -> np.ndarray:
        return self._padded(self.rewards)

    @property
    def padded_step_types(self) -> np.ndarray:
        """The padding is 0, which is also `StepType.FIRST`: tell them apart by `valids`."""
        return self._padded(self.step_types)

    @property
    def padded_env_infos(self) -> dict[str, np.ndarray]:
        return self._padded(self.env_infos)

    @property
    def padded_agent_infos(self) -> dict[str, np.ndarray]:
        return self._padded(self.agent_infos)

    def split(self) -> list["EpisodeBatch"]:
        """A batch for each episode."""
        return [
            EpisodeBatch(
                env_spec=self.env_spec,
                **tree.index(self._per_episode(), slice(i, i + 1)),
                **tree.index(self._per_step(), slice(start, start + self.lengths[i])),
            )
            for i, start in enumerate(self._starts)
        ]

    def to_list(self) -> list[dict[str, Tree]]:
        """A dict for each episode: the paths that baselines take, once `returns` is added.

        Its `episode_infos` are that episode's own, and every other array has a row for each step.
        """
        return [
            {
                **episode._per_step(),
                "next_observations": episode.next_observations,
                "episode_infos": tree.index(episode.episode_infos, 0),
            }
            for episode in self.split()
        ]

    @classmethod
    def from_list(cls, env_spec: EnvSpec, paths: Iterable[Mapping[str, object]]) -> "EpisodeBatch":
        """The inverse of `to_list`. The dicts may hold lists in place of arrays.

        Each needs `observations`, `actions` and `rewards`. Without `next_observations`, the
        observations must include the last one. Flags under `terminals` can replace `step_types`.
        The infos are optional, and entries that some episodes lack are left out.
        """
        if not isinstance(env_spec, EnvSpec):
            raise ValueError("from_list takes an EnvSpec first: pass GymEnv(env).spec.")
        paths = [] if isinstance(paths, Mapping) else list(paths)
        if not paths:
            raise ValueError("from_list needs a list with a dict for each episode, at least one.")
        episodes = []
        for number, path in enumerate(paths):
            try:
                episodes.append(cls(env_spec=env_spec, **read_path(env_spec, path)))
            except ValueError as error:
                raise ValueError(f"In episode {number}: {error}") from None
        return cls.concatenate(*episodes)

    def to_steps(self) -> StepBatch:
        """The same steps, as if one env had played the episodes in turn."""
        ends = np.zeros(len(self.rewards), bool)
        ends[self._starts + self.lengths - 1] = True
        columns = {
            "observations": self.observations,
            "actions": self.actions,
            "rewards": self.rewards,
            "terminals": self.terminals,
            "timeouts": ends & ~self.terminals,
            "timesteps": self.timesteps,
            "env_infos": self.env_infos,
            "agent_infos": self.agent_infos,
        }
        return StepBatch(
            last_observations=tree.index(self.last_observations, slice(-1, None)),
            final_observations=self.last_observations,
            **tree.index(columns, np.s_[:, None]),
        )

    @classmethod
    def concatenate(cls, *batches: "EpisodeBatch") -> "EpisodeBatch":
        """Join batches. Info entries that some of them lack are left out."""
        parts = [batch.arguments() for batch in batches]
        for infos in ("env_infos", "agent_infos", "episode_infos"):
            _keep_shared_entries(parts, infos, n_leading=1)
        del parts[0]["env_spec"]
        return cls(env_spec=batches[0].env_spec, **tree.concatenate(parts))

    @property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def _per_step(self) -> dict[str, Tree]:
        return {
            "observations": self.observations,
            "actions": self.actions,
            "rewards": self.rewards,
            "step_types": self.step_types,
            "env_infos": self.env_infos,
            "agent_infos": self.agent_infos,
        }

    def _per_episode(self) -> dict[str, Tree]:
        return {
            "last_observations": self.last_observations,
            "lengths": self.lengths,
            "episode_infos": self.episode_infos,
        }

    def _by_episode(self, values: Tree) -> list[Tree]:
        spans = zip(self._starts, self._starts + self.lengths, strict=True)
        return [tree.index(values, slice(*span)) for span in spans]

    def _padded(self, values: Tree) -> Tree:
        width = np.max(self.lengths, initial=self.env_spec.max_episode_length or 0)
        is_real = np.arange(width) < np.asarray(self.lengths)[:, None]

        def pad(array: np.ndarray) -> np.ndarray:
            padded = np.zeros((*is_real.shape, *array.shape[1:]), array.dtype)
            padded[is_real] = array
            return padded

        return tree.map_leaves(pad, values)


def _keep_shared_entries(parts: list[dict[str, Tree]], name: str, n_leading: int) -> None:
    """Drop from the first part's infos each entry that another part lacks or shapes differently.

    The first part decides which keys the joined batch has, so the others need no change.
    """
    parts[0][name] = {
        key: array
        for key, array in parts[0][name].items()
        if all(
            key in part[name] and part[name][key].shape[n_leading:] == array.shape[n_leading:]
            for part in parts
        )
    }
