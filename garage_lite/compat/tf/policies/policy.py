"""The base of garage's TensorFlow policies."""

from garage_lite.compat.np.policies.policy import Policy as BasePolicy


class Policy(BasePolicy):
    """Chooses actions. Samplers accept your own subclass, but built-in algorithms do not."""

    @property
    def state_info_specs(self) -> list[tuple[str, tuple[int, ...]]]:
        """The name and shape of each agent info that the policy also takes as an input."""
        return []

    @property
    def state_info_keys(self) -> list[str]:
        return [name for name, _ in self.state_info_specs]
