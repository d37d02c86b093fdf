"""The base of exploration policies."""

import abc
from typing import Any

from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._types import Agent
from garage_lite.compat.np.policies.policy import ResetFlags
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.tree import Tree


class ExplorationPolicy(abc.ABC):
    """Acts in place of `policy` while an algorithm collects steps."""

    def __init__(self, policy: Agent) -> None:
        self.policy: Any = policy  # Which other methods it needs depends on what is called.

    @abc.abstractmethod
    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        """The action to try, and an info."""

    @abc.abstractmethod
    def get_actions(self, observations: Tree) -> tuple[Tree, Info]:
        """As `get_action`, with a row for each env."""

    def reset(self, dones: ResetFlags | None = None) -> None:
        """Reset the policy in the flagged envs, which start new episodes."""
        self.policy.reset(dones)

    def update(self, episode_batch: EpisodeBatch) -> None:  # noqa: B027
        """Called with each batch that was collected, for example to decay the noise."""

    def get_param_values(self) -> Any:
        """What `set_param_values` needs to make a copy act the same."""
        return self.policy.get_param_values()

    def set_param_values(self, params: Any) -> None:
        self.policy.set_param_values(params)
