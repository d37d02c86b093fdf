"""A team's episode so far, for envs that can be restored only by playing it again."""

import copy
import dataclasses
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import State, tree
from garage_lite.core.protocols import Action
from garage_lite.core.tree import Tree
from garage_lite.envs import chain
from garage_lite.envs.protocol import Info


@dataclasses.dataclass
class TeamEpisode:
    """Everything that is needed to play an episode again.

    Attributes:
        counters: The numbers that the env and its parts held before the reset. Some outlast it,
            such as the timer that brings the zombies of Knights Archers Zombies.
        actions: For each step, the actions of the agents that were present.
        observation: The latest observation, to which playing again must lead.
    """

    seed: int
    options: Info | None
    counters: dict[str, dict[str, float]]
    actions: list[dict[str, Action]] = dataclasses.field(default_factory=list)
    observation: Tree = None

    @classmethod
    def before_reset(cls, env: object, seed: int, options: Info | None) -> "TeamEpisode":
        counters = {
            place: {name: value for name, value in own.items() if type(value) in (int, float)}
            for place, own in _attributes_by_place(env).items()
        }
        return cls(int(seed), copy.deepcopy(options), counters)

    def restore_counters(self, env: object) -> None:
        for place, own in _attributes_by_place(env).items():
            own.update(self.counters.get(place, {}))

    def to_state(self) -> State:
        """Each agent's actions go into one array, beside the steps at which it took them."""
        steps: dict[str, list[int]] = {}
        for step, taken in enumerate(self.actions):
            for agent in taken:
                steps.setdefault(agent, []).append(step)
        actions = {
            agent: (np.array(own), tree.stack([self.actions[step][agent] for step in own]))
            for agent, own in steps.items()
        }
        start = copy.deepcopy([self.seed, self.options, self.counters])
        return {"start": start, "actions": actions, "observation": tree.copy(self.observation)}

    @classmethod
    def from_state(cls, state: State, action_space: spaces.Dict) -> "TeamEpisode":
        by_step: dict[int, dict[str, Action]] = {}
        for agent in action_space.spaces:
            if agent not in state["actions"]:
                continue
            steps, stacked = state["actions"][agent]
            actions = action_space.spaces[agent].unbatch(stacked)
            for step, action in zip(steps.tolist(), actions, strict=True):
                by_step.setdefault(step, {})[agent] = action
        seed, options, counters = copy.deepcopy(state["start"])
        in_order = [by_step[step] for step in sorted(by_step)]
        return cls(seed, options, counters, in_order, tree.copy(state["observation"]))


def _attributes_by_place(env: object) -> dict[str, dict[str, Any]]:
    """The attributes of each layer, and of each PettingZoo object that a layer holds."""
    found = {}
    for depth, layer in enumerate(chain.layers(env)):
        found[str(depth)] = own = chain.attributes(layer)
        for name, part in own.items():
            if type(part).__module__.startswith("pettingzoo.") and not chain.is_env(part):
                found[f"{depth}.{name}"] = chain.attributes(part)
    return found
