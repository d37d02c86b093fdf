"""The base of exploration policies."""

import abc
from collections.abc import Sequence
from typing import Any

from garage_lite.compat._dtypes import EpisodeBatch


class ExplorationPolicy(abc.ABC):
    """Acts in place of `policy` while an algorithm collects steps."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy

    @abc.abstractmethod
    def get_action(self, observation: Any) -> tuple[Any, dict[str, Any]]:
        """The action to try, and an info."""

    @abc.abstractmethod
    def get_actions(self, observations: Any) -> tuple[Any, dict[str, Any]]:
        """As `get_action`, with a row for each env."""

    def reset(self, dones: Sequence[bool] | None = None) -> None:
        """Hear that the flagged envs start new episodes."""
        self.policy.reset(dones)

    def update(self, episode_batch: EpisodeBatch) -> None:  # noqa: B027
        """Hear of the steps that were just collected."""

    def get_param_values(self) -> Any:
        """What `set_param_values` needs to make a copy act the same."""
        return self.policy.get_param_values()

    def set_param_values(self, params: Any) -> None:
        self.policy.set_param_values(params)
