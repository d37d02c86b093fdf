"""The base of garage's TensorFlow policies."""

from garage_lite.compat.np.policies.policy import Policy as BasePolicy


class Policy(BasePolicy):
    """Chooses actions. One of your own can be sampled and evaluated, but not trained."""

    @property
    def state_info_specs(self) -> list[tuple[str, tuple[int, ...]]]:
        """The name and the shape of each entry of its info that is also one of its inputs."""
        return []

    @property
    def state_info_keys(self) -> list[str]:
        return [name for name, _ in self.state_info_specs]
