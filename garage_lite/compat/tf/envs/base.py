"""The adapter that garage's TensorFlow scripts used until 2020."""

from garage_lite.compat.envs.garage_env import GarageEnv


class TfEnv(GarageEnv):
    """A `GarageEnv` under its other name."""

    @property
    def max_episode_steps(self) -> int | None:
        """The time limit."""
        return self.spec.max_episode_length
