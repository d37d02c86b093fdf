"""What the policies that learn nothing share."""

from garage_lite.compat.np.policies.policy import Policy


class WeightlessPolicy(Policy):
    """Has garage's methods for parameters, so that it fits wherever a network does."""

    #: Samplers hand its actions to the env as they are.
    clip_actions = False

    def get_param_values(self) -> tuple[()]:
        return ()

    def set_param_values(self, params: object) -> None:
        del params  # It has no parameters.

    def _acts_as(self, cls: type) -> bool:
        """Whether its acting methods are still those of `cls`, so the core can act in its place."""
        methods = ("get_action", "get_actions", "reset")
        return all(getattr(type(self), name) is getattr(cls, name) for name in methods)
