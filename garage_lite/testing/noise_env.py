"""An env with any spaces, for checking that an algorithm handles them."""

import copy
import math
from collections.abc import Mapping

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.core import EnvError
from garage_lite.core.action_masks import observed_mask
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.protocols import Action, Info, Observation, SpaceLike
from garage_lite.core.seeding import draw_seed


class NoiseEnv(gymnasium.Env[Observation, Action]):
    """Shows random observations, rewards the size of the action, and refuses illegal actions.

    For meta-learning it has tasks: numbers that scale the reward for the action.

    Args:
        ending: Episodes of 4 to 8 steps end in a "terminal" state, by "timeout", or "either".
        final_observation: Shown at the end of every episode, in place of a random one.
        nan_at: The step whose reward is NaN, counted from 1 over all episodes.
        episode_length: The length of every episode, in place of 4 to 8 steps.
    """

    observation_space: spaces.Space
    action_space: spaces.Space

    _task = 1.0
    _episode_length: int | None = None  # For an env that was pickled without one.

    def __init__(
        self,
        observation_space: SpaceLike,
        action_space: SpaceLike,
        *,
        ending: str = "either",
        final_observation: Observation | None = None,
        nan_at: int | None = None,
        episode_length: int | None = None,
    ) -> None:
        self.observation_space = copy.deepcopy(spaces.from_gym(observation_space))
        self.action_space = self._actions = spaces.from_gym(action_space)
        self._terminal_share = {"terminal": 1.0, "timeout": 0.0, "either": 0.5}[ending]
        self._final_observation, self._nan_at = final_observation, nan_at
        self._episode_length = episode_length
        self._steps_left = self._steps_taken = 0

    def sample_tasks(self, n_tasks: int) -> list[float]:
        return list(self.np_random.uniform(-1, 1, n_tasks).tolist())

    def set_task(self, task: float) -> None:
        self._task = task

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, object] | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self.observation_space.seed(draw_seed(self.np_random))
        self._steps_left = self._episode_length or int(self.np_random.integers(4, 9))
        return self._observe(), {}

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, Info]:
        if action not in self._actions:
            raise EnvError(f"The action {action!r} is not in {self.action_space}.")
        self._steps_left -= 1
        self._steps_taken += 1
        flat = self._actions.flatten(action)
        reward = self._task * math.tanh(np.average(flat, weights=np.arange(1, len(flat) + 1)) / 10)
        reward += self.np_random.normal(0, 0.5)
        if self._steps_taken == self._nan_at:
            reward = math.nan
        observation = self._observe()
        if self._steps_left:
            return observation, reward, False, False, {}
        is_terminal = bool(self.np_random.random() < self._terminal_share)
        if self._final_observation is not None:
            observation = self._final_observation
        return observation, reward, is_terminal, not is_terminal, {}

    def _observe(self) -> Observation:
        """A random observation. Any mask in it allows at least one choice for each entry."""
        observation = self.observation_space.sample()
        if layout := observed_mask(self.observation_space, self._actions):
            mask = observation[ACTION_MASK]
            mask[...] = mask > 0
            for low, high in layout.spans:
                if not mask[low:high].any():
                    mask[low:high] = 1
        return observation
