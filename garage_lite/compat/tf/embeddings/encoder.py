"""The bases of garage's TensorFlow encoders."""

import abc
from typing import NoReturn

import numpy as np

from garage_lite.compat.np.embeddings import encoder
from garage_lite.compat.tf._graphs import NO_GRAPHS
from garage_lite.core.tree import Tree


class Encoder(encoder.Encoder):
    """Maps an input, such as a task's id, to a latent vector."""

    @abc.abstractmethod
    def get_latent(self, input_value: Tree) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A latent, and an info about how it was chosen."""

    @abc.abstractmethod
    def get_latents(self, input_values: Tree) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """As `get_latent`, for a batch of inputs."""


class StochasticEncoder(Encoder, encoder.StochasticEncoder):
    """An encoder that draws its latents."""

    @property
    def distribution(self) -> NoReturn:
        """In garage, a node of the graph. The info of `get_latent` describes the distribution."""
        raise AttributeError(f"{type(self).__name__} has no distribution. {NO_GRAPHS}")
