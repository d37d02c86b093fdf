"""What the policies that learn nothing share."""

from typing import Any

from garage_lite.compat.np.policies.policy import Policy


class WeightlessPolicy(Policy):
    """Has garage's methods for parameters, so that it fits wherever a network does."""

    #: Samplers hand its actions to the env as they are.
    clip_actions = False

    def get_param_values(self) -> tuple[()]:
        return ()

    def set_param_values(self, params: Any) -> None:
        del params  # It has no parameters.

    def _acts_as(self, cls: type) -> bool:
        """Whether no subclass has changed how `cls` acts, so that the core can stand in for it."""
        methods = ("get_action", "get_actions", "reset")
        return all(getattr(type(self), name) is getattr(cls, name) for name in methods)
