"""The bases of encoders, which map a task or some experience to a latent vector."""

import abc
from typing import Any

from garage_lite.compat._environment import InOutSpec
from garage_lite.compat.np.policies.policy import ResetFlags


class Encoder(abc.ABC):
    """Maps values of `spec.input_space` to latent vectors in `spec.output_space`."""

    @property
    @abc.abstractmethod
    def spec(self) -> InOutSpec:
        """The input space and the latent space."""

    @property
    @abc.abstractmethod
    def input_dim(self) -> int:
        """The length of a flattened input."""

    @property
    @abc.abstractmethod
    def output_dim(self) -> int:
        """The length of a latent vector."""

    def reset(self, do_resets: ResetFlags | None = None) -> None:
        """Forget the episodes of the envs that are flagged, or by default of the only env."""
        del do_resets  # An encoder without a memory has nothing to forget.


class StochasticEncoder(Encoder):
    """An encoder that draws its latent vectors."""

    @property
    @abc.abstractmethod
    def distribution(self) -> Any:
        """The distribution that latent vectors are drawn from."""
