"""The worker for task embeddings."""

from typing import Any

import numpy as np

from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._environment import EnvSpec
from garage_lite.compat.sampler.default_worker import DefaultWorker
from garage_lite.compat.tf._task_ids import ShowTask
from garage_lite.core import ConfigError
from garage_lite.core.protocols import Env
from garage_lite.envs import GymEnv

__all__ = ["TaskEmbeddingWorker"]


class TaskEmbeddingWorker(DefaultWorker):
    """Plays each episode of a `MultiEnvWrapper` on one latent, which is drawn for its task.

    Its batches have "task_onehot" in their `env_infos`, and "latent", "latent_mean" and
    "latent_log_std" in their `agent_infos`.
    """

    @classmethod
    def _env_to_step(cls, env: Env, max_episode_length: float | None) -> GymEnv:
        if not hasattr(env, "num_tasks"):
            raise ConfigError(f"{cls.__name__} needs a MultiEnvWrapper, not {type(env).__name__}.")
        stepped = super()._env_to_step(env, max_episode_length)
        return GymEnv(ShowTask(stepped, n_tasks=env.num_tasks))

    @classmethod
    def _postprocess(cls, episodes: EpisodeBatch, agent: Any) -> EpisodeBatch:
        space = agent.observation_space
        observations, ids = agent.split_augmented_observation(episodes.observations)
        last_observations, _ = agent.split_augmented_observation(episodes.last_observations)
        embeddings = agent.encoder.get_latents(np.eye(ids.shape[1]))[1]
        latent_infos = {f"latent_{key}": rows[ids.argmax(1)] for key, rows in embeddings.items()}
        return EpisodeBatch(
            env_spec=EnvSpec(space, agent.action_space, episodes.env_spec.max_episode_length),
            episode_infos=episodes.episode_infos_by_episode,
            observations=space.unflatten_n(observations),
            last_observations=space.unflatten_n(last_observations),
            actions=episodes.actions,
            rewards=episodes.rewards,
            env_infos={**episodes.env_infos, "task_onehot": ids},
            agent_infos={**episodes.agent_infos, **latent_infos},
            step_types=episodes.step_types,
            lengths=episodes.lengths,
        )
