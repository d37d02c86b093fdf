"""One object for each env's step, in place of Gymnasium's parallel arrays."""

import dataclasses
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from garage_lite.core import ConfigError, StepType, tree
from garage_lite.envs.protocol import Info
from garage_lite.envs.vector.resets import (
    EpisodeAwareWrapper,
    InfosByEnv,
    final_observation,
    takes_reset_mask,
)


@dataclasses.dataclass(frozen=True, eq=False)
class StepInfo:
    """Exactly one of `first`, `mid` and `last` holds. `info[key]` can be read as `self[key]`.

    Attributes:
        last_observation: The one that ended the episode, which the reset has replaced. Else None.
    """

    step_type: StepType
    info: Info
    last_observation: Any = None

    @property
    def first(self) -> bool:
        return self.step_type is StepType.FIRST

    @property
    def mid(self) -> bool:
        return self.step_type is StepType.MID

    @property
    def terminal(self) -> bool:
        return self.step_type is StepType.TERMINAL

    @property
    def time_limit(self) -> bool:
        return self.step_type is StepType.TIMEOUT

    @property
    def last(self) -> bool:
        return self.terminal or self.time_limit

    done = last

    def __getitem__(self, key: str) -> Any:
        return self.info[key]

    def __contains__(self, key: str) -> bool:
        return key in self.info


class VecStepInfo(EpisodeAwareWrapper):
    """The outermost wrapper. `step` gives `(observations, rewards, step_infos)`.

    Whatever the env's reset mode, an env whose episode ends shows its next episode at once.
    """

    _is_outermost = True

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        if self._mode is AutoresetMode.NEXT_STEP and not takes_reset_mask(env):
            raise ConfigError(
                "This vector env spends a step on each reset, and cannot reset envs one by one. "
                "Make it with make_vec_env, or with autoreset_mode=AutoresetMode.SAME_STEP."
            )
        self._is_first = np.ones(self.num_envs, bool)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, list[StepInfo]]:  # type: ignore[override]
        observations, rewards, terminals, timeouts, infos = self.env.step(actions)
        ends, by_env = np.logical_or(terminals, timeouts), InfosByEnv(infos, self.num_envs)
        is_reset, step_infos = self._mode is AutoresetMode.SAME_STEP, []
        for i, flags in enumerate(zip(self._is_first, terminals, timeouts, strict=True)):
            last = None
            if ends[i]:
                last = final_observation(infos, i) if is_reset else tree.index(observations, i)
                last = tree.copy(last)
            step_type = StepType.of(first=flags[0], terminal=flags[1], timeout=flags[2])
            step_infos.append(StepInfo(step_type, by_env[i], last))
        if ends.any() and not is_reset:
            restarted, _ = self.env.reset(options={"reset_mask": ends})
            tree.assign(observations, ends, tree.index(restarted, ends))
        self._is_first = ends
        return observations, rewards, step_infos

    def _after_reset(self, observations: Any, envs: np.ndarray) -> Any:
        self._is_first = self._is_first | envs
        return observations
