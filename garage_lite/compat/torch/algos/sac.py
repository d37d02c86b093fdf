"""Soft actor-critic."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch

from garage_lite import algos
from garage_lite.algos import Loss, Minibatch
from garage_lite.algos.off_policy.caps import CAPS
from garage_lite.compat._algorithm import FIXED_NETWORK, NEVER_CALLED
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._evaluation import Evaluation
from garage_lite.compat._off_policy.actor_critic import ActorCritic
from garage_lite.compat._off_policy.base import apply_optimizer_settings
from garage_lite.compat._off_policy.minibatches import SAC_KEYS
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import OptimizerChoice, ReplayBufferLike, TrainablePolicy
from garage_lite.compat.replay_buffer._paths import flatten_episodes
from garage_lite.compat.replay_buffer.her_replay_buffer import HERReplayBuffer
from garage_lite.compat.replay_buffer.path_buffer import PathBuffer, add_paths
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.torch._adapters import core_q_function
from garage_lite.compat.torch.algos._off_policy import moved_to_device, optimizer_for
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.compat.trainer import Trainer
from garage_lite.core import EnvSpec, tabular
from garage_lite.core.protocols import Env, NativeModule

#: The core keeps the temperature's logarithm, so this stands in for 0.
_LEAST_TEMPERATURE = 1e-30
_N_RECENT_ROUNDS = 30


class SAC(ActorCritic):
    """Soft actor-critic (Haarnoja et al. 2018, arXiv:1812.05905).

    An epoch is `steps_per_epoch` rounds of collecting and learning, and then an evaluation. The
    first round collects `min_buffer_size` steps. The losses are those of `garage_lite.algos.SAC`.

    Paths are stored under the keys `observation`, `action`, `reward`, `next_observation` and
    `terminal`.

    Args:
        gradient_steps_per_itr: The number of gradient steps in a round.
        fixed_alpha: A fixed temperature. Without one, the temperature is learned at `policy_lr`,
            and its logarithm starts at `initial_log_entropy`.
        temporal_regularization_factor: Weights a penalty on the distance between the mean actions
            for an observation and for the next one.
        spatial_regularization_factor: Likewise for an observation and a copy of it with normal
            noise of standard deviation `spatial_regularization_eps`.

    Attributes:
        episode_rewards: The mean return of each of the last 30 rounds in which an episode ended.
    """

    core: algos.SAC
    policy: Policy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_gradient_steps": "core.gradient_steps",
        "_reward_scale": "core.reward_scale",
        "_target_entropy": "core.target_entropy",
        "_log_alpha": "_log_temperature",
        "_policy_lr": "core.policy_lr",
        "_qf_lr": "core.value_lr",
        "_temporal_regularization_factor": "core.temporal_weight",
        "_spatial_regularization_factor": "core.spatial_weight",
        "_num_evaluation_episodes": "_evaluation.n_episodes",
        "_use_deterministic_evaluation": "_evaluation.deterministic",
        **refused("_qf1 _qf2", FIXED_NETWORK),
        **refused(
            "train_once optimize_policy _update_targets _evaluate_policy _actor_objective "
            "_critic_objective _temperature_objective _get_log_alpha "
            "_caps_regularization_objective _log_statistics",
            NEVER_CALLED,
        ),
        **refused(
            "_fixed_alpha _use_automatic_entropy_tuning _initial_log_entropy "
            "_spatial_regularization_dist _target_qf1 _target_qf2 _optimizer _policy_optimizer "
            "_qf1_optimizer _qf2_optimizer _alpha_optimizer"
        ),
    }
    _columns: ClassVar[Mapping[str, str]] = {"PolicyLoss": "Policy/Loss"}

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        qf1: torch.nn.Module,
        qf2: torch.nn.Module,
        replay_buffer: ReplayBufferLike,
        sampler: Sampler | None = None,
        *,
        max_episode_length_eval: int | None = None,
        gradient_steps_per_itr: int,
        fixed_alpha: float | None = None,
        target_entropy: float | None = None,
        initial_log_entropy: float = 0.0,
        discount: float = 0.99,
        buffer_batch_size: int = 64,
        min_buffer_size: float = 10_000,
        target_update_tau: float = 5e-3,
        policy_lr: float = 3e-4,
        qf_lr: float = 3e-4,
        reward_scale: float = 1.0,
        optimizer: OptimizerChoice = torch.optim.Adam,
        steps_per_epoch: int = 1,
        num_evaluation_episodes: int = 10,
        eval_env: Env | Sequence[Env] | None = None,
        use_deterministic_evaluation: bool = True,
        temporal_regularization_factor: float = 0.0,
        spatial_regularization_factor: float = 0.0,
        spatial_regularization_eps: float = 1.0,
        max_path_length: int | None = None,
    ) -> None:
        super().__init__(
            env_spec,
            policy,
            sampler,
            max_path_length,
            replay_buffer=replay_buffer,
            exploration_policy=None,
            steps_per_epoch=steps_per_epoch,
            buffer_batch_size=buffer_batch_size,
            evaluation=Evaluation(
                num_evaluation_episodes,
                max_episode_length_eval or max_path_length,
                deterministic=use_deterministic_evaluation,
            ),
            eval_env=eval_env,
        )
        self._qf1 = qf1
        self._qf2 = qf2
        self.episode_rewards: list[float] = []
        temperature = math.exp(initial_log_entropy) if fixed_alpha is None else fixed_alpha
        policy_optimizer = optimizer_for(optimizer, policy_lr)
        core_class = self._core_class()
        if temporal_regularization_factor or spatial_regularization_factor:
            core_class = functools.partial(
                CAPS,
                temporal_weight=temporal_regularization_factor,
                spatial_weight=spatial_regularization_factor,
                spatial_std=spatial_regularization_eps,
            )
        self._build_core(
            core_class,
            [core_q_function(qf, env_spec) for qf in (qf1, qf2)],
            policy_optimizer,
            optimizer_for(optimizer, qf_lr),
            lr=policy_lr,
            tau=target_update_tau,
            discount=discount,
            reward_scale=reward_scale,
            temperature=temperature or _LEAST_TEMPERATURE,
            learn_temperature=fixed_alpha is None,
            target_entropy=target_entropy,
            **self._shared_settings(min_buffer_size, gradient_steps_per_itr),
        )
        apply_optimizer_settings(self.core.temperature_optimizer, policy_optimizer)

    @property
    def networks(self) -> list[NativeModule]:
        """The policy and the Q-functions, and then their targets, which are the core's networks."""
        return [self.policy, self._qf1, self._qf2, *self.core.target_critics]

    def to(self, device: torch.device | str | None = None) -> None:
        """Move the networks and the optimizers, by default to `global_device()`."""
        self.core = moved_to_device(self.core, [self.policy, self._qf1, self._qf2], device)

    @property
    def _log_temperature(self) -> torch.Tensor:
        (variable,) = self.core.log_temperature.named_variables().values()
        return variable

    @_log_temperature.setter
    def _log_temperature(self, value: torch.Tensor | float) -> None:
        core, variable = self.core, self._log_temperature
        values = torch.as_tensor(value).detach().cpu().float().numpy().ravel()
        has_one_for_each = values.size == variable.numel() and (
            core.learn_temperature or np.unique(values).size == 1  # Fixed ones must be equal.
        )
        if not (values.size == 1 or has_one_for_each) or not np.isfinite(values).all():
            advice = "Give one finite number, or one for each temperature that is learned."
            refuse(self, "_log_alpha", value, advice)
        if not core.learn_temperature:  # A resumed run starts again from this setting.
            core.temperature = math.exp(values[0])
        core.backend.assign(variable, np.resize(values, core.temperature_shape))

    def _core_class(self) -> Callable[..., algos.SAC]:
        return algos.SAC

    def _run_epoch(self, trainer: Trainer) -> None:
        for _ in range(self._steps_per_epoch):
            self._run_round(trainer)
        self._evaluate(trainer)
        recent = np.mean(self.episode_rewards) if self.episode_rewards else math.nan
        tabular.record("Average/TrainAverageReturn", float(recent))
        tabular.record("ReplayBuffer/buffer_size", self.replay_buffer.n_transitions_stored)
        trainer.step_itr += 1

    def _run_round(self, trainer: Trainer) -> None:
        sampler = trainer.runner.sampler
        n_earlier = len(sampler.recent_scores)
        size = None if self._has_enough_steps else self.core.min_buffer_size
        trainer.step_episode = episodes = trainer.obtain_episodes(trainer.step_itr, size)
        if returns := [score.value for score in sampler.recent_scores[n_earlier:]]:
            self.episode_rewards.append(sum(returns) / len(returns))
            del self.episode_rewards[:-_N_RECENT_ROUNDS]
        self._learn_from(trainer.step_itr, episodes)

    def _store(self, episodes: EpisodeBatch) -> None:
        buffer = self.replay_buffer
        has_usual_keys = isinstance(buffer, PathBuffer) and "rewards" in buffer._buffer
        if has_usual_keys or isinstance(buffer, HERReplayBuffer):
            super()._store(episodes)
        else:
            rows = {SAC_KEYS[key]: array for key, array in flatten_episodes(episodes).items()}
            add_paths(buffer, rows, episodes.lengths)

    def _log_minibatch(self, batch: Minibatch) -> None:
        core = self.core
        targets = core.clipped_targets(batch)
        for number, critic in enumerate(core.critics, 1):
            values = critic(batch.observations, batch.actions)[:, 0]
            loss = Loss.of(core.value_loss(values, targets, batch))
            tabular.record(f"QF/Qf{number}Loss", float(loss.value))
        tabular.record("AlphaTemperature/mean", float(core.current_temperature().mean()))
