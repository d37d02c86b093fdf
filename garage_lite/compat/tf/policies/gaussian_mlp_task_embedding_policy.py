"""An MLP that draws continuous actions for an observation and a latent."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from garage_lite import spaces
from garage_lite.compat._environment import EnvSpec
from garage_lite.compat._refusals import refuse
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Initializer,
    dense_layers,
    standard_deviation,
)
from garage_lite.compat.tf._task_ids import spec_with_ids
from garage_lite.compat.tf.embeddings.gaussian_mlp_encoder import GaussianMLPEncoder
from garage_lite.compat.tf.policies._network_policy import NetworkPolicy
from garage_lite.compat.tf.policies.task_embedding_policy import ArrayWithInfo, TaskEmbeddingPolicy
from garage_lite.components.layers import Nonlinearity
from garage_lite.components.named_inputs import with_input
from garage_lite.components.task_embeddings import LATENT, bare_spec, skill_spec
from garage_lite.core import tree
from garage_lite.core.protocols import Observation
from garage_lite.core.tree import Tree
from garage_lite.tf import policies, task_embeddings


class GaussianMLPTaskEmbeddingPolicy(NetworkPolicy, TaskEmbeddingPolicy):
    """A `GaussianMLPPolicy` that also sees a latent from its `encoder`.

    The encoder's weights count among its own. In a sampler each episode keeps one latent.
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        encoder: GaussianMLPEncoder,
        name: str = "GaussianMLPTaskEmbeddingPolicy",
        hidden_sizes: Sequence[int] = (32, 32),
        hidden_nonlinearity: Nonlinearity = tf.nn.tanh,
        hidden_w_init: Initializer = GLOROT_UNIFORM,
        hidden_b_init: Initializer = ZEROS,
        output_nonlinearity: Nonlinearity = None,
        output_w_init: Initializer = GLOROT_UNIFORM,
        output_b_init: Initializer = ZEROS,
        learn_std: bool = True,
        adaptive_std: bool = False,
        std_share_network: bool = False,
        init_std: float = 1.0,
        min_std: float | None = 1e-6,
        max_std: float | None = None,
        std_hidden_sizes: Sequence[int] = (32, 32),
        std_hidden_nonlinearity: Nonlinearity = tf.nn.tanh,
        std_output_nonlinearity: Nonlinearity = None,
        std_parameterization: str = "exp",
        layer_normalization: bool = False,
    ) -> None:
        layers = dense_layers(
            hidden_sizes,
            hidden_nonlinearity,
            hidden_w_init,
            hidden_b_init,
            output_nonlinearity,
            output_w_init,
            output_b_init,
            layer_normalization,
        )
        std_settings = standard_deviation(
            learn_std=learn_std,
            adaptive_std=adaptive_std,
            std_share_network=std_share_network,
            init_std=init_std,
            min_std=min_std,
            max_std=max_std,
            std_hidden_sizes=std_hidden_sizes,
            std_hidden_nonlinearity=std_hidden_nonlinearity,
            std_output_nonlinearity=std_output_nonlinearity,
            std_parameterization=std_parameterization,
            output_nonlinearity=output_nonlinearity,
        )
        if not isinstance(encoder, GaussianMLPEncoder):
            refuse(self, "encoder", encoder, "Pass a GaussianMLPEncoder.")
        if isinstance(space := env_spec.observation_space, spaces.Dict | spaces.Tuple):
            refuse(self, "env_spec", space, "Flatten the env's observations first.")
        self._env_spec = EnvSpec.from_core(env_spec)
        self._encoder = encoder
        spec_with_task = spec_with_ids(env_spec, encoder.input_dim)
        spec_with_latent = skill_spec(
            bare_spec(name, spec_with_task, encoder.input_dim), encoder.output_dim
        )
        skill = policies.GaussianMLPPolicy(spec_with_latent, **layers, **std_settings)
        super().__init__(
            task_embeddings.TaskEmbeddingPolicy(spec_with_task, skill, encoder.core, name=name)
        )

    @property
    def env_spec(self) -> EnvSpec:
        """The spec of the env, whose observations do not include the task's id."""
        return self._env_spec

    @property
    def encoder(self) -> GaussianMLPEncoder:
        return self._encoder

    @property
    def obs_dim(self) -> int:
        return self.input_dim

    @property
    def action_dim(self) -> int:
        return int(self.action_space.flat_dim)

    def get_actions(self, observations: Tree) -> ArrayWithInfo:
        """Act on observations that end in a task's id. Every call draws new latents."""
        flat, task_ids = self.split_augmented_observation(np.asarray(observations))
        return self._act(flat, self._encoder.get_latents(task_ids)[0])

    def get_action_given_task(self, observation: Observation, task_id: np.ndarray) -> ArrayWithInfo:
        return self.get_action_given_latent(observation, self.get_latent(task_id)[0])

    def get_actions_given_tasks(self, observations: Tree, task_ids: np.ndarray) -> ArrayWithInfo:
        return self.get_actions_given_latents(observations, self._encoder.get_latents(task_ids)[0])

    def get_action_given_latent(
        self, observation: Observation, latent: np.ndarray
    ) -> ArrayWithInfo:
        return tree.index(
            self.get_actions_given_latents([observation], np.asarray(latent)[None]), 0
        )

    def get_actions_given_latents(self, observations: Tree, latents: np.ndarray) -> ArrayWithInfo:
        return self._act(self.observation_space.flatten_n(observations), latents)

    def _act(self, flat_observations: np.ndarray, latents: np.ndarray) -> ArrayWithInfo:
        flat_latents = self.latent_space.flatten_n(latents)
        inputs = with_input(self.core.bare_space, flat_observations, LATENT, flat_latents)
        return self.core.skill.get_actions(inputs)
