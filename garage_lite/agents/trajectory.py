"""One episode, or a stretch of one, built step by step."""

import numpy as np

from garage_lite.core import ConfigError, EnvError, EnvSpec, EpisodeBatch, StepType, tree
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.tree import Tree
from garage_lite.envs.protocol import Info
from garage_lite.envs.vector.step_info import StepInfo, step_info
from garage_lite.sampler.infos import copy_info
from garage_lite.spaces.base import to_array


class Trajectory:
    """Holds T actions, T rewards and T + 1 observations. It starts from the first observation.

    Attributes:
        step_infos: A `StepInfo` for each step.
        reach_terminal: Whether the episode ended in a terminal state, whose value is 0.
        reach_time_limit: Whether it was cut off, so that its last observation still has a value.
    """

    def __init__(self, observation: Observation) -> None:
        self.observations: list[Observation] = [copy_value(observation)]
        self.actions: list[Action] = []
        self.rewards: list[float] = []
        self.step_infos: list[StepInfo] = []
        self.reach_terminal = self.reach_time_limit = False

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"Trajectory(steps={len(self)}, completed={self.completed})"

    def add(
        self,
        action: Action,
        reward: float,
        observation: Observation,
        terminal: bool = False,
        time_limit: bool = False,
        info: Info | None = None,
    ) -> None:
        """Add a step and the observation after it. If both flags are set, `terminal` wins."""
        if self.completed:
            raise EnvError("This trajectory is completed: start a new one for the next episode.")
        action, reward, observation = copy_value(action), float(reward), copy_value(observation)
        self.actions.append(action)
        self.rewards.append(reward)
        self.observations.append(observation)
        self.reach_terminal = bool(terminal)
        self.reach_time_limit = bool(time_limit and not terminal)
        step_type = StepType.of(first=len(self) == 1, terminal=terminal, timeout=time_limit)
        last = observation if self.completed else None
        self.step_infos.append(step_info(step_type, copy_info(info or {}), last))

    @property
    def completed(self) -> bool:
        return self.reach_terminal or self.reach_time_limit

    @property
    def numpy_observations(self) -> Tree:
        return tree.stack(self.observations)

    @property
    def numpy_actions(self) -> Tree:
        return tree.stack(self.actions) if self.actions else np.zeros(0)

    @property
    def numpy_rewards(self) -> np.ndarray:
        return np.array(self.rewards)

    @property
    def numpy_dones(self) -> np.ndarray:
        """True at the last step of a completed trajectory, however it ended."""
        return (np.arange(len(self)) == len(self) - 1) & self.completed

    @property
    def numpy_masks(self) -> np.ndarray:
        """1 - `numpy_dones`. It is 0 at a time limit too, so bootstrap by `reach_terminal`."""
        return 1 - self.numpy_dones.astype(np.float32)

    def to_episode_batch(self, env_spec: EnvSpec) -> EpisodeBatch:
        """A batch of one episode, which `EpisodeBatch.concatenate` joins to others."""
        if not len(self):
            raise ConfigError("A trajectory needs at least one step to become an EpisodeBatch.")
        step_types = np.full(len(self), StepType.MID, np.int8)
        step_types[0] = StepType.FIRST
        step_types[-1] = StepType.of(
            first=len(self) == 1, terminal=self.reach_terminal, timeout=self.reach_time_limit
        )
        observations = env_spec.observation_space.batch(self.observations)
        return EpisodeBatch(
            env_spec=env_spec,
            observations=tree.index(observations, slice(-1)),
            last_observations=tree.index(observations, slice(-1, None)),
            actions=env_spec.action_space.batch(self.actions),
            rewards=self.numpy_rewards,
            step_types=step_types,
            lengths=np.array([len(self)]),
            env_infos={},
            agent_infos={},
        )

    @classmethod
    def from_episode_batch(cls, batch: EpisodeBatch) -> list["Trajectory"]:
        """One trajectory for each episode."""
        trajectories = []
        for episode in batch.split():
            next_observations = episode.next_observations
            trajectory = cls(tree.index(episode.observations, 0))
            for t, step_type in enumerate(episode.step_types):
                trajectory.add(
                    tree.index(episode.actions, t),
                    episode.rewards[t],
                    tree.index(next_observations, t),
                    terminal=step_type == StepType.TERMINAL,
                    time_limit=step_type == StepType.TIMEOUT,
                    info=tree.index(episode.env_infos, t),
                )
            trajectories.append(trajectory)
        return trajectories


def copy_value(value: Tree) -> Tree:
    """Copy an observation or an action, because envs reuse their arrays.

    Dicts and tuples are copied part by part. A list becomes one array.
    """
    if type(value) is np.ndarray and value.ndim:
        return value.copy()
    if isinstance(value, dict):
        return {key: copy_value(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(copy_value, value))
    return np.array(to_array(value))[()]  # The index turns an array with no axes into a scalar.
