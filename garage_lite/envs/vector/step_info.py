"""One object for each env's step, in place of Gymnasium's parallel arrays."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from garage_lite.core import ConfigError, StepType, tree
from garage_lite.core.protocols import Info, Observation
from garage_lite.core.tree import Tree
from garage_lite.envs.vector.resets import (
    EpisodeAwareWrapper,
    InfosByEnv,
    final_observation,
    takes_reset_mask,
)


@dataclasses.dataclass(frozen=True, eq=False)
class StepInfo:
    """What one env reports about a step.

    Exactly one of `first`, `mid` and `last` is true. `self[key]` is short for `self.info[key]`.

    Attributes:
        last_observation: On a last step, the observation that ended the episode, which the reset
            has replaced. `info` then has it too, under the same name. On other steps it is None.
    """

    step_type: StepType
    info: Info
    last_observation: Observation = None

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


def step_info(step_type: StepType, info: Info, last_observation: Observation = None) -> StepInfo:
    """A `StepInfo` whose `info` has the last observation too, if there is one."""
    if last_observation is not None:
        info = {"last_observation": last_observation, **info}
    return StepInfo(step_type, info, last_observation)


class _ResetInfos(dict[Any, Any]):
    """A sequence of each env's `StepInfo`, which also gives Gymnasium's reset infos by key."""

    def __init__(self, infos: Info, step_infos: list[StepInfo]) -> None:
        super().__init__(infos)
        self._step_infos = step_infos

    def __getitem__(self, key: Any) -> Any:
        is_position = isinstance(key, int | np.integer | slice)
        return self._step_infos[key] if is_position else super().__getitem__(key)

    def __iter__(self) -> Iterator[StepInfo]:
        return iter(self._step_infos)

    def __len__(self) -> int:
        return len(self._step_infos)

    def __bool__(self) -> bool:
        return super().__len__() > 0

    def __repr__(self) -> str:
        return repr(self._step_infos)


class VecStepInfo(EpisodeAwareWrapper):
    """Makes `step` return `(observations, rewards, step_infos)`, with a `StepInfo` for each env.

    It must be the outermost wrapper. `reset` returns `(observations, step_infos)`, where a key such
    as `step_infos["lives"]` also gives Gymnasium's array for all envs.

    Whatever the reset mode, an env whose episode ends shows its next episode at once.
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

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Tree, _ResetInfos]:
        observations, infos = super().reset(seed=seed, options=options)
        by_env = InfosByEnv(infos, self.num_envs)
        step_infos = [
            StepInfo(StepType.FIRST if is_first else StepType.MID, by_env.of_reset(i))
            for i, is_first in enumerate(self._is_first)
        ]
        # Around `DictInfoToList` there are no arrays for all envs, and `step_infos[i][key]` works.
        return observations, _ResetInfos(infos if isinstance(infos, dict) else {}, step_infos)

    def step(self, actions: Tree) -> tuple[Tree, np.ndarray, list[StepInfo]]:  # type: ignore[override]
        observations, rewards, terminals, timeouts, infos = self.env.step(actions)
        ends, by_env = np.logical_or(terminals, timeouts), InfosByEnv(infos, self.num_envs)
        is_reset = self._mode is AutoresetMode.SAME_STEP
        step_infos = []
        flags = zip(self._is_first, terminals, timeouts, strict=True)
        for i, (first, terminal, timeout) in enumerate(flags):
            last = None
            if ends[i]:
                last = final_observation(infos, i) if is_reset else tree.index(observations, i)
                last = tree.copy(last)
            step_type = StepType.of(first=first, terminal=terminal, timeout=timeout)
            step_infos.append(step_info(step_type, by_env[i], last))
        if ends.any() and not is_reset:
            restarted, _ = self.env.reset(options={"reset_mask": ends})
            tree.assign(observations, ends, tree.index(restarted, ends))
        self._is_first = ends
        return observations, rewards, step_infos

    def _after_reset(self, observations: Tree, envs: np.ndarray) -> Tree:
        self._is_first = self._is_first | envs
        return observations
