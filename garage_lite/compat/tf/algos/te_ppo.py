"""PPO with task embeddings."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from garage_lite import algos, spaces
from garage_lite.algos.on_policy.solvers import Descent
from garage_lite.compat._algorithm import FIXED_NETWORK, NEVER_CALLED, TranslatedAlgorithm
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._environment import InOutSpec
from garage_lite.compat._facade import core_of
from garage_lite.compat._functions import log_performance
from garage_lite.compat._on_policy import record_columns
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import OptimizerChoice
from garage_lite.compat.np._functions import Entries
from garage_lite.compat.np.baselines.baseline import Path
from garage_lite.compat.tf._adam_steps import require_plain_adam
from garage_lite.compat.tf._task_ids import with_ids
from garage_lite.compat.tf.algos.te import TaskEmbeddingWorker
from garage_lite.compat.tf.embeddings.gaussian_mlp_encoder import GaussianMLPEncoder
from garage_lite.compat.tf.optimizers._choice import solver_for
from garage_lite.compat.tf.optimizers.first_order_optimizer import FirstOrderOptimizer
from garage_lite.compat.tf.policies.gaussian_mlp_task_embedding_policy import (
    GaussianMLPTaskEmbeddingPolicy,
)
from garage_lite.components.named_inputs import without_input
from garage_lite.core import ConfigError, EnvSpec, StepBatch, tabular, tree
from garage_lite.core.protocols import FittedBaseline
from garage_lite.sampler import Sampler as CoreSampler

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler
    from garage_lite.compat.trainer import Trainer

_USUAL_OPTIMIZER_ARGS = {"batch_size": 32, "max_optimization_epochs": 10}
_INFERENCE_LOG_PROB_LIMIT = 3.0


class TEPPO(TranslatedAlgorithm):
    """Trains a policy and its task encoder together (Hausman et al. 2018).

    The sampler needs `worker_class=TaskEmbeddingWorker`. The baseline's paths hold "tasks" and
    "latents" beside the observations.

    Args:
        inference: An encoder on `get_infer_spec`, which guesses the latent from recent
            observations.
        inference_ce_coeff: The weight in the reward of its cross-entropy, which is a penalty.
        policy_ent_coeff: The weight in the reward of the policy's entropy.
        encoder_ent_coeff: The weight in the objective of the encoder's entropy.
    """

    core: algos.TEPPO
    policy: GaussianMLPTaskEmbeddingPolicy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_discount": "core.discount",
        "_gae_lambda": "core.gae_lambda",
        "_center_adv": "core.center_adv",
        "_positive_adv": "core.positive_adv",
        "_lr_clip_range": "core.clip_range",
        "_use_softplus_entropy": "core.softplus_entropy",
        "_policy_ent_coeff": "core.entropy_reward_weight",
        "encoder_ent_coeff": "core.encoder_entropy_weight",
        "inference_ce_coeff": "core.inference_weight",
        **refused("_baseline _inference", FIXED_NETWORK),
        **refused(
            "_init_opt _build_inputs _build_policy_loss _build_entropy_terms _build_encoder_kl "
            "_build_inference_loss _optimize_policy _process_episodes _evaluate "
            "_train_policy_and_encoder_networks _train_inference_network _policy_opt_input_values "
            "_inference_opt_input_values _visualize_distribution _get_latent_space",
            NEVER_CALLED,
        ),
        **refused(
            "_optimizer inference_optimizer _max_kl_step _stop_ce_gradient _fixed_horizon _scope "
            "_name _name_scope _old_policy _old_inference _policy_network _old_policy_network "
            "_encoder_network _old_encoder_network _infer_network _old_infer_network "
            "_policy_opt_inputs _inference_opt_inputs _f_rewards _f_returns _f_policy_kl "
            "_f_policy_entropy _f_encoder_kl _f_encoder_entropy _f_task_entropies _f_inference_ce"
        ),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: GaussianMLPTaskEmbeddingPolicy,
        baseline: FittedBaseline,
        sampler: "Sampler | None" = None,
        scope: str | None = None,
        discount: float = 0.99,
        gae_lambda: float = 0.98,
        center_adv: bool = True,
        positive_adv: bool = False,
        fixed_horizon: bool = False,
        lr_clip_range: float = 0.01,
        max_kl_step: float = 0.01,
        optimizer: OptimizerChoice | None = None,
        optimizer_args: Mapping[str, object] | None = None,
        policy_ent_coeff: float = 1e-3,
        encoder_ent_coeff: float = 1e-3,
        use_softplus_entropy: bool = False,
        stop_ce_gradient: bool = False,
        inference: GaussianMLPEncoder | None = None,
        inference_optimizer: OptimizerChoice | None = None,
        inference_optimizer_args: Mapping[str, object] | None = None,
        inference_ce_coeff: float = 1e-3,
        name: str = "PPOTaskEmbedding",
        max_path_length: int | None = None,
    ) -> None:
        del scope, name  # They name parts of TF 1's graph.
        del fixed_horizon  # garage never reads it.
        del stop_ce_gradient  # The reward reaches the encoder through the advantages either way.
        super().__init__(env_spec, policy, sampler, max_path_length)
        if not isinstance(policy, GaussianMLPTaskEmbeddingPolicy):
            refuse(self, "policy", policy, "Pass a GaussianMLPTaskEmbeddingPolicy.")
        if not isinstance(inference, GaussianMLPEncoder):
            advice = "Pass a GaussianMLPEncoder that is built on TEPPO.get_infer_spec(...)."
            refuse(self, "inference", inference, advice)
        self._baseline = baseline
        self._inference = inference
        self._steps = self._gradient_steps("optimizer", optimizer, optimizer_args, max_kl_step)
        self._inference_steps = self._gradient_steps(
            "inference_optimizer", inference_optimizer, inference_optimizer_args, max_kl_step
        )
        self.core = algos.TEPPO(
            policy.core.env_spec,
            core_of(policy),
            _BaselineOnLatents(baseline, policy.observation_space),
            core_of(inference),
            n_tasks=policy.encoder.input_dim,
            discount=discount,
            gae_lambda=gae_lambda,
            center_adv=center_adv,
            positive_adv=positive_adv,
            clip_range=lr_clip_range,
            max_grad_norm=None,
            lr=self._steps.optimizer["lr"],
            update_epochs=self._steps.n_passes,
            inference_lr=self._inference_steps.optimizer["lr"],
            inference_epochs=self._inference_steps.n_passes,
            entropy_reward_weight=policy_ent_coeff,
            encoder_entropy_weight=encoder_ent_coeff,
            inference_weight=inference_ce_coeff,
            inference_log_prob_limit=_INFERENCE_LOG_PROB_LIMIT,
            softplus_entropy=use_softplus_entropy,
            batches_vary=True,
        )

    @classmethod
    def get_encoder_spec(cls, task_space: spaces.Box, latent_dim: int) -> InOutSpec:
        """The spec for the policy's encoder, which maps a task's id to a latent."""
        return InOutSpec(task_space, spaces.Box(0.0, 1.0, (latent_dim,)))

    @classmethod
    def get_infer_spec(
        cls, env_spec: EnvSpec, latent_dim: int, inference_window_size: int
    ) -> InOutSpec:
        """The spec for `inference`. Its input has a row for each observation in the window."""
        space = env_spec.observation_space
        low = np.tile(np.ravel(space.low), (inference_window_size, 1))
        high = np.tile(np.ravel(space.high), (inference_window_size, 1))
        return cls.get_encoder_spec(spaces.Box(low, high), latent_dim)

    def sampler_for_run(
        self, env: object, sampler: "Sampler", batch_size: int | None
    ) -> CoreSampler:
        if not issubclass(sampler.worker_class, TaskEmbeddingWorker):
            raise ConfigError("TEPPO needs a sampler with worker_class=TaskEmbeddingWorker.")
        return super().sampler_for_run(env, sampler, batch_size)

    def train(self, trainer: "Trainer") -> float | None:
        """Returns the mean return of the last batch."""
        mean_return = None
        for _ in trainer.step_epochs():
            trainer.step_episode = episodes = trainer.obtain_episodes(trainer.step_itr)
            mean_return = self._train_once(trainer.step_itr, episodes)
            trainer.step_itr += 1
        return mean_return

    def _train_once(self, itr: int, episodes: EpisodeBatch) -> float:
        core = self.core
        n_steps, n_episodes = len(episodes.rewards), len(episodes.lengths)
        returns = log_performance(itr, episodes, core.discount)
        # garage sizes minibatches in episodes, and the core in steps.
        core.minibatch_size = math.ceil(n_steps / self._steps.count_minibatches(n_episodes))
        core.inference_minibatch_size = math.ceil(
            n_steps / self._inference_steps.count_minibatches(n_episodes)
        )
        baseline = cast(_BaselineOnLatents, core.baseline)
        baseline.embeddings = self.policy.encoder.get_latents(np.eye(core.n_tasks))[1]
        core.learn(self._as_steps(episodes))
        self._record_update(core.take_metrics())
        _record_tasks(episodes)
        return float(np.mean(returns))

    def _gradient_steps(
        self,
        argument: str,
        optimizer: OptimizerChoice | None,
        arguments: Mapping[str, object] | None,
        max_kl_step: float,
    ) -> Descent:
        chosen, arguments = optimizer or FirstOrderOptimizer, arguments or _USUAL_OPTIMIZER_ARGS
        return require_plain_adam(self, argument, solver_for(self, chosen, arguments, max_kl_step))

    def _as_steps(self, episodes: EpisodeBatch) -> StepBatch:
        """The core's batch, with each task's id appended to the observations.

        Every episode's end counts as terminal, because garage does not bootstrap at a time limit.
        """
        batch, space = episodes.to_core(), self.policy.observation_space
        ids = batch.env_infos["task_onehot"]
        steps = dataclasses.replace(
            batch,
            env_spec=self.core.env_spec,
            observations=with_ids(space, batch.observations, ids),
            last_observations=with_ids(space, batch.last_observations, _by_episode(episodes, ids)),
        ).to_steps()
        return dataclasses.replace(steps, terminals=steps.ends, timeouts=np.zeros_like(steps.ends))

    def _record_update(self, metrics: Mapping[str, float]) -> None:
        """Each column is a mean over the update's minibatches."""
        bonuses = metrics["InferenceReward"] + metrics.get("EntropyReward", 0.0)
        names = {"KL": "ApproxKL", "Entropy": "Entropy", "Encoder/Entropy": "EncoderEntropy"}
        found = {column: metrics[name] for column, name in names.items() if name in metrics}
        record_columns(self.policy, EntRewards=bonuses, **found)
        record_columns(self._baseline, ExplainedVariance=metrics.get("ExplainedVariance", 0.0))
        if "InferenceLoss" in metrics:
            tabular.record("Inference/Loss", metrics["InferenceLoss"])


class _BaselineOnLatents:
    """Gives a baseline garage's paths, with "tasks" and "latents".

    The core's paths hold only the noise that each latent was drawn with.

    Attributes:
        embeddings: The "mean" and the "log_std" of each task's latent, from the present encoder.
    """

    def __init__(self, baseline: FittedBaseline, observation_space: spaces.Space) -> None:
        self._baseline = baseline
        self._space = observation_space
        self.embeddings: dict[str, np.ndarray] = {}

    def fit(self, paths: Sequence[Path]) -> None:
        self._baseline.fit(list(map(self._translated, paths)))

    def predict(self, path: Path) -> ArrayLike:
        return self._baseline.predict(self._translated(path))

    def _translated(self, path: Path) -> Entries:
        seen = path["observations"]
        flat, ids = np.split(without_input(self._space, seen), [self._space.flat_dim], axis=1)
        normal = tree.index(self.embeddings, ids.argmax(1))
        return {
            **path,
            "observations": self._space.unflatten_n(flat),
            "tasks": ids,
            "latents": normal["mean"] + np.exp(normal["log_std"]) * seen["latent_noise"],
        }


def _by_episode(episodes: EpisodeBatch, rows: np.ndarray) -> np.ndarray:
    """The row of each episode's last step."""
    return rows[np.cumsum(episodes.lengths) - 1]


def _record_tasks(episodes: EpisodeBatch) -> None:
    ids = _by_episode(episodes, episodes.env_infos["task_onehot"])
    limit = episodes.env_spec.max_episode_length or math.inf
    for task, is_own in enumerate(ids.T.astype(bool)):
        lengths = episodes.lengths[is_own]
        for column, values in {
            "EpisodeLength": lengths,
            "TerminationRate": lengths < limit,
        }.items():
            mean = float(values.mean()) if len(values) else math.nan
            tabular.record(f"Tasks/{column}/t={task}", mean)
