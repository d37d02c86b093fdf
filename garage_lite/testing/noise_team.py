"""A team whose agents differ, join and leave, for checking that an algorithm handles that."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import EnvError
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.seeding import draw_seed
from garage_lite.core.teams import with_mask
from garage_lite.testing.noise_env import NoiseEnv

_JOINING_STEP = 2
_STATE_SIZE = 2
#: The lowest action of the agent that has a mask. It is not 0, to catch code that assumes so.
_FIRST_MASKED_ACTION = -1


class NoiseTeam:
    """A PettingZoo parallel env, in which each agent plays a `NoiseEnv` and leaves when that ends.

    "first" and "late" play copies of `env`, and so can share weights. "late" joins after two steps.
    "other" has spaces of its own. It needs no PettingZoo.

    Args:
        has_mask: Give "other" `Discrete` actions, and a mask that it must obey. False gives it the
            actions of `env`.
        has_state: Whether it has a `state()`, which is noise too.
    """

    possible_agents = ("first", "late", "other")

    def __init__(self, env: NoiseEnv, *, has_mask: bool = True, has_state: bool = True) -> None:
        seen: spaces.Space = spaces.Box(-1.0, 1.0, (5,))
        actions = env.action_space
        if has_mask:
            seen = spaces.Dict(with_mask(seen, spaces.MultiBinary(4)))
            actions = spaces.Discrete(4, start=_FIRST_MASKED_ACTION)
        envs = copy.deepcopy(env), copy.deepcopy(env), NoiseEnv(seen, actions)
        self._envs = dict(zip(self.possible_agents, envs, strict=True))
        self._has_mask, self._has_state = has_mask, has_state
        self._rng = np.random.default_rng(0)
        self._n_steps = 0
        self._state = np.zeros(_STATE_SIZE, np.float32)
        self._seen: dict[str, Observation] = {}
        self.agents: list[str] = []

    def observation_space(self, agent: str) -> spaces.Space:
        return self._envs[agent].observation_space

    def action_space(self, agent: str) -> spaces.Space:
        return self._envs[agent].action_space

    def state(self) -> np.ndarray:
        if not self._has_state:
            raise NotImplementedError
        return self._state

    def reset(self, seed: int | None = None, options: object = None) -> tuple[dict[str, Any], ...]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.agents = ["first", "other"]
        self._n_steps = 0
        self._show({agent: self._first_observation(agent) for agent in self.agents})
        return self._seen, {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Action]) -> tuple[dict[str, Any], ...]:
        if actions.keys() != set(self.agents):
            raise EnvError(f"{list(actions)} have acted, but {self.agents} are present.")
        if self._has_mask and "other" in actions:
            mask, action = self._seen["other"][ACTION_MASK], actions["other"]
            if not mask[action - _FIRST_MASKED_ACTION]:
                raise EnvError(f"The action {action} is ruled out by the mask {mask}.")
        results = {agent: self._envs[agent].step(actions[agent]) for agent in self.agents}
        self._n_steps += 1
        if self._n_steps == _JOINING_STEP:
            results["late"] = self._first_observation("late"), 0.0, False, False, {}
        seen, rewards, terminals, timeouts, infos = (
            dict(zip(results, column, strict=True))
            for column in zip(*results.values(), strict=True)
        )
        self.agents = [agent for agent in results if not (terminals[agent] or timeouts[agent])]
        self._show(seen)
        return seen, rewards, terminals, timeouts, infos

    def close(self) -> None:
        return

    def _first_observation(self, agent: str) -> Observation:
        return self._envs[agent].reset(seed=draw_seed(self._rng))[0]

    def _show(self, observations: dict[str, Observation]) -> None:
        self._seen = observations
        self._state = self._rng.standard_normal(_STATE_SIZE, np.float32)
