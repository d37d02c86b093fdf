"""Several episodes on one task as a single long one."""

import math
from dataclasses import field

import numpy as np

from garage_lite.core import EnvSpec, State, configurable, pickling
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.settings import Span, check
from garage_lite.envs import chain, protocol
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.scores import RAW_RETURN
from garage_lite.envs.tasks.extra_input import ExtraInput
from garage_lite.envs.wrappers.base import Wrapper
from garage_lite.spaces import Box, Space

#: Info keys: which of the trial's episodes a step belongs to, and each one's return so far.
EPISODE_IN_TRIAL, EPISODE_RETURNS = "episode_in_trial", "episode_returns"


@configurable
class RL2Env(Wrapper):
    """What an RL² policy sees: each of its episodes is a trial of `episodes_per_trial` episodes.

    The observation gains the last action, flattened, the last reward, and a flag that this step
    ended an episode. A trial's end is terminal, since there is no return beyond it.

    Attributes:
        last_returns: The return of each episode in the last trial that ended.
    """

    episodes_per_trial: Span = field(default=2, kw_only=False)

    state_fields = ("_episode", "_returns", "last_returns")

    @staticmethod
    def spec_for(env_spec: EnvSpec, episodes_per_trial: int = 2) -> EnvSpec:
        """The spec of an env once it is wrapped. Build the networks for `RL2` from this."""
        count = check("episodes_per_trial", episodes_per_trial, Span)
        space = _with_last_step(env_spec.observation_space, env_spec.action_space).space
        limit = env_spec.max_episode_length
        return EnvSpec(space, env_spec.action_space, limit and limit * count)

    def set_task(self, task: object) -> None:
        """Set the task from the next reset on, so that a trial keeps one task throughout."""
        self._waiting = [task]

    def get_state(self) -> State:
        return {**super().get_state(), "waiting": pickling.dump(self._waiting)}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._waiting = pickling.load(state["waiting"])

    def _get_pickled_state(self) -> State:
        return {**super()._get_pickled_state(), "waiting": pickling.dump(self._waiting)}

    def _set_up(self) -> None:
        self._input = _with_last_step(self.observation_space, self.action_space)
        self.observation_space = self._input.space
        if self._steps_per_episode:
            self._steps_per_episode *= self.episodes_per_trial
        self._episode, self._waiting = 0, []
        self._returns, self.last_returns = np.zeros((2, self.episodes_per_trial))

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        if self._waiting:
            chain.find_attribute(self.env, "set_task")(self._waiting.pop())
        observation, info = self._reset_inner(seed, options)
        self._episode, self._returns = 0, np.zeros(self.episodes_per_trial)
        return self._input.join(observation, np.zeros(self.action_space.flat_dim + 2)), info

    def _step(self, action: Action) -> StepValues:
        observation, reward, terminal, timeout, info = self._step_inner(action)
        reward, episode, is_end = protocol.read_reward(reward), self._episode, terminal or timeout
        self._returns = returns = self._returns.copy()  # Earlier infos still hold the old array.
        returns[episode] = info.get(RAW_RETURN, returns[episode] + reward)
        info = {**info, EPISODE_IN_TRIAL: episode, EPISODE_RETURNS: returns}
        info[RAW_RETURN] = sum(returns.tolist())
        is_over = bool(is_end) and episode + 1 == self.episodes_per_trial
        if is_over:
            self.last_returns = returns
        elif is_end:
            self._episode += 1
            _, observation, _ = protocol.reset(self.env, None, None)
        # Keep a NaN out of the observation, so that the sampler's error names the reward.
        shown = reward if math.isfinite(reward) else 0.0
        last_step = np.concatenate([self.action_space.flatten(action), (shown, is_end)])
        return self._input.join(observation, last_step), reward, is_over, False, info


def _with_last_step(observation_space: Space, action_space: Space) -> ExtraInput:
    extra = Box(-np.inf, np.inf, (action_space.flat_dim + 2,))
    return ExtraInput(observation_space, "last_step", extra)
