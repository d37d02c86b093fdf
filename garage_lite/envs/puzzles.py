"""Small tasks that each need one ability. Importing `garage_lite.envs` registers them."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from garage_lite.core import Configurable, configurable
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.settings import Count
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.spaces import Box, Dict, Discrete, MultiBinary


class _Puzzle(Configurable, gymnasium.Env[Observation, Action]):
    state_fields: ClassVar[tuple[str, ...]] = ("np_random", "_time")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._time = 0


@configurable
class RecallEnv(_Puzzle):
    """`garage_lite/Recall-v0`: see a cue, wait, and then name it. It needs a memory.

    The observation is the cue, one-hot, at the first step only, and a flag at the last. The last
    action earns 1 if it is the cue, so a policy without memory averages `1 / n_cues`.
    """

    n_cues: Count = 4
    length: Count = 8

    state_fields = ("_cue",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.observation_space = Box(0.0, 1.0, (self.n_cues + 1,))
        self.action_space = Discrete(self.n_cues)
        self._cue = 0

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self._time, self._cue = 0, int(self.np_random.integers(self.n_cues))
        return self._observe(), {}

    def step(self, action: Action) -> StepValues:
        self._time += 1
        is_over = self._time == self.length
        return self._observe(), float(is_over and action == self._cue), is_over, False, {}

    def _observe(self) -> np.ndarray:
        observation = np.zeros(self.n_cues + 1, np.float32)
        observation[self._cue], observation[-1] = self._time == 0, self._time == self.length - 1
        return observation


@configurable
class BitFlippingEnv(_Puzzle):
    """`garage_lite/BitFlipping-v0`: flip one bit a step until they match the goal. It needs HER.

    Each step earns -1, but for the one that reaches the goal. An episode has at most `n_bits`
    steps, so a return above `-n_bits` is a success (Andrychowicz et al. 2017).
    """

    n_bits: Count = 15

    state_fields = ("_bits", "_goal")

    def __post_init__(self) -> None:
        super().__post_init__()
        bits = MultiBinary(self.n_bits)
        self.observation_space = Dict(observation=bits, achieved_goal=bits, desired_goal=bits)
        self.action_space = Discrete(self.n_bits)
        self._bits, self._goal = bits.zeros(2)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self._time = 0
        while True:
            self._bits, self._goal = self.np_random.integers(
                2, size=(2, self.n_bits), dtype=np.int8
            )
            if (self._bits != self._goal).any():
                return self._observe(), {}

    def step(self, action: Action) -> StepValues:
        self._time += 1
        self._bits[action] ^= 1
        is_solved = bool(self.compute_terminated(self._bits, self._goal, {}))
        is_late = self._time == self.n_bits and not is_solved
        reward = 0.0 if is_solved else -1.0
        return self._observe(), reward, is_solved, is_late, {"is_success": is_solved}

    def compute_reward(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: object
    ) -> Any:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: object
    ) -> Any:
        return (achieved_goal == desired_goal).all(axis=-1)

    def _observe(self) -> dict[str, np.ndarray]:
        bits, goal = self._bits.copy(), self._goal.copy()
        return {"observation": bits, "achieved_goal": bits.copy(), "desired_goal": goal}


gymnasium.register("garage_lite/Recall-v0", "garage_lite.envs:RecallEnv")
gymnasium.register("garage_lite/BitFlipping-v0", "garage_lite.envs:BitFlippingEnv")
