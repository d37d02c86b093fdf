"""An agent that acts at random, as a baseline for the agents that learn."""

import copy
from typing import Any

from garage_lite.agents.agent import Agent
from garage_lite.agents.state import PLACEMENT
from garage_lite.core import ConfigError, StepBatch, new_generator
from garage_lite.core.action_masks import MaskLayout, has_action_mask
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.hints import unknown_setting
from garage_lite.core.seeding import draw_seed
from garage_lite.core.tree import Tree


class RandomAgent(Agent):
    """Takes uniformly random legal actions. It has no networks and no buffer."""

    name = "Random"
    actor = critic = policy = buffer = None

    def _build(self, settings: dict[str, Any]) -> dict[str, Any]:
        if unknown := settings.keys() - PLACEMENT:
            raise ConfigError(unknown_setting("RandomAgent setting", min(unknown), PLACEMENT))
        self._rng = new_generator()
        self._space = copy.deepcopy(self.env_spec.action_space)
        self._is_masked = has_action_mask(self.env_spec)
        return settings

    def _act(self, observations: Tree, deterministic: bool) -> Tree:
        space = self._space
        if self._is_masked:
            return MaskLayout(space).sample(observations[ACTION_MASK], self._rng)
        space.seed(draw_seed(self._rng))
        return space.batch([space.sample() for _ in range(self.num_workers)])

    def _learn(self, steps: StepBatch) -> None:
        """There is nothing to learn."""

    def _learner_parts(self) -> dict[str, object]:
        return {"rng": self._rng}
