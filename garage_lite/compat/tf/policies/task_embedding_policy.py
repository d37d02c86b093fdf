"""The base of policies that know their task by a latent vector."""

import abc
from typing import TypeAlias, cast

import numpy as np

from garage_lite import spaces
from garage_lite.compat.tf.embeddings.encoder import Encoder
from garage_lite.compat.tf.policies.policy import Policy
from garage_lite.core.protocols import Observation
from garage_lite.core.tree import Tree

ArrayWithInfo: TypeAlias = tuple[np.ndarray, dict[str, np.ndarray]]


class TaskEmbeddingPolicy(Policy):
    """Its `get_action` takes an augmented observation: a flat one, followed by the task's id."""

    @property
    @abc.abstractmethod
    def encoder(self) -> Encoder:
        """The encoder, which maps a task's one-hot id to a latent."""

    @property
    def task_space(self) -> spaces.Box:
        return self.encoder.spec.input_space

    @property
    def latent_space(self) -> spaces.Box:
        return self.encoder.spec.output_space

    @property
    def augmented_observation_space(self) -> spaces.Box:
        return cast(spaces.Box, self.observation_space).concat(self.task_space)

    def get_latent(self, task_id: np.ndarray) -> ArrayWithInfo:
        """A latent for the task with this one-hot id, and the encoder's info."""
        return self.encoder.get_latent(task_id)

    def split_augmented_observation(self, collated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat observation, and the task's id."""
        observation, task_id = np.split(collated, [-self.task_space.flat_dim], axis=-1)
        return observation, task_id

    @abc.abstractmethod
    def get_action_given_task(self, observation: Observation, task_id: np.ndarray) -> ArrayWithInfo:
        """An action and its info, on a latent that is newly drawn for the task."""

    @abc.abstractmethod
    def get_actions_given_tasks(self, observations: Tree, task_ids: np.ndarray) -> ArrayWithInfo:
        """As `get_action_given_task`, for batches."""

    @abc.abstractmethod
    def get_action_given_latent(
        self, observation: Observation, latent: np.ndarray
    ) -> ArrayWithInfo:
        """An action and its info."""

    @abc.abstractmethod
    def get_actions_given_latents(self, observations: Tree, latents: np.ndarray) -> ArrayWithInfo:
        """As `get_action_given_latent`, for batches."""
