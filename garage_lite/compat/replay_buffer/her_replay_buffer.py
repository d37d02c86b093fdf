"""Hindsight experience replay, with the new goals chosen as a path is stored."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from garage_lite import spaces
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._environment import StepType
from garage_lite.compat.replay_buffer._paths import Path, flatten_episodes, length_of, split
from garage_lite.compat.replay_buffer.path_buffer import PathBuffer
from garage_lite.core import ConfigError, EnvSpec, tree
from garage_lite.core.settings import Natural, check
from garage_lite.core.tree import Tree

#: An unfinished episode: the bytes of its latest observation, and its fragments so far.
_Running = tuple[bytes, list[Path]]


class HERReplayBuffer(PathBuffer):
    """Also stores `replay_k` copies of each step but the last, with a goal that was reached later.

    Args:
        reward_fn: Gives a copy's reward, as `reward_fn(achieved_goal, desired_goal, None)`.
    """

    def __init__(
        self,
        replay_k: int,
        reward_fn: Callable[[np.ndarray, np.ndarray, None], float],
        capacity_in_transitions: float,
        env_spec: EnvSpec,
    ) -> None:
        super().__init__(capacity_in_transitions, env_spec)
        self._replay_k = check("replay_k", replay_k, Natural)
        self._reward_fn = reward_fn
        space = spaces.from_gym(env_spec.observation_space)
        goal_keys = {"achieved_goal", "desired_goal"}
        if not (isinstance(space, spaces.Dict) and goal_keys <= set(space.spaces)):
            raise ConfigError(
                "HERReplayBuffer needs Dict observations with achieved_goal and desired_goal, "
                f"not {space}."
            )
        self._space = space
        self._running: list[_Running] = []

    def add_episode_batch(self, episodes: EpisodeBatch) -> None:
        """Store the finished episodes, and hold back fragments until their episodes end.

        Goals come from later steps, so they can be chosen only then. An episode that the next batch
        does not continue is stored as it is.
        """
        earlier = self._running
        self._running = []
        last_types = episodes.step_types[np.cumsum(episodes.lengths) - 1]
        limit = episodes.env_spec.max_episode_length or math.inf
        parts = split(flatten_episodes(episodes), episodes.lengths)
        for part, last_type in zip(parts, last_types, strict=True):
            first = part["observations"][0].tobytes()
            before = _pop_episode(self._running, first) or _pop_episode(earlier, first) or []
            pieces = [*before, part]
            is_long = sum(len(piece["rewards"]) for piece in pieces) >= limit
            if is_long or last_type in (StepType.TERMINAL, StepType.TIMEOUT):
                self.add_path(tree.concatenate(pieces))
            else:
                self._running.append((part["next_observations"][-1].tobytes(), pieces))
        for _, pieces in earlier:
            self.add_path(tree.concatenate(pieces))

    def add_path(self, path: Mapping[str, Tree]) -> None:
        """Store an episode and its relabelled copies. Observations may be dicts, or flattened."""
        flattened = {
            key: self._space.flatten_n(list(path[key]))
            for key in ("observations", "next_observations")
        }
        rows = self._checked({**path, **flattened})
        copies = self._with_later_goals(rows)
        # Each copy counts as a path of one step.
        starts = np.arange(len(copies["rewards"]) + 1)
        self._add_rows(tree.concatenate([copies, rows]), starts)

    def clear(self) -> None:
        super().clear()
        self._running = []

    def _with_later_goals(self, rows: Path) -> Path:
        """`replay_k` copies of each step but the last, with goals from random later steps."""
        n_steps = length_of(rows)
        steps = np.repeat(np.arange(n_steps - 1), self._replay_k)
        copies = tree.index(rows, steps)
        goals = self._achieved(rows["observations"])[np.random.randint(steps + 1, n_steps)]
        pairs = zip(self._achieved(copies["next_observations"]), goals, strict=True)
        rewards = [self._reward_fn(achieved, goal, None) for achieved, goal in pairs]
        copies["rewards"] = np.array(rewards, np.float64).reshape(-1, 1)
        copies["terminals"] = np.zeros_like(copies["terminals"])
        for key in ("observations", "next_observations"):
            desired = self._space.split_flat(copies[key])["desired_goal"]  # A view.
            desired[:] = self._space["desired_goal"].flatten_n(goals)
        return copies

    def _achieved(self, observations: np.ndarray) -> np.ndarray:
        flat_goals = self._space.split_flat(observations)["achieved_goal"]
        return self._space["achieved_goal"].batch(flat_goals)


def _pop_episode(running: list[_Running], observation: bytes) -> list[Path] | None:
    """Remove the newest unfinished episode that ends at this observation. Returns its fragments."""
    for position in reversed(range(len(running))):
        if running[position][0] == observation:
            return running.pop(position)[1]
    return None
