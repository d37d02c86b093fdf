"""PEARL, with garage's networks and its order of collecting."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, overload

import numpy as np
import torch
from torch import nn

from garage_lite import spaces
from garage_lite.algos.meta.original_pearl import OriginalPEARL
from garage_lite.algos.meta.task_buffers import context_of
from garage_lite.compat._algorithm import FIXED_NETWORK, NEVER_CALLED, TranslatedAlgorithm
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._environment import EnvSpec, InOutSpec
from garage_lite.compat._facade import core_of
from garage_lite.compat._refusals import refuse
from garage_lite.compat._tasks import sampler_of_tasks, task_distribution, task_sampler_of
from garage_lite.compat.experiment.meta_evaluator import MetaEvaluator
from garage_lite.compat.experiment.task_sampler import TaskSampler
from garage_lite.compat.np.algos.meta_rl_algorithm import MetaRLAlgorithm
from garage_lite.compat.sampler.default_worker import DefaultWorker
from garage_lite.compat.sampler.env_update import EnvUpdate
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.torch._adapters import core_q_function
from garage_lite.compat.torch._optimizer_settings import optimizer_settings
from garage_lite.compat.torch.algos._off_policy import moved_to_device
from garage_lite.compat.torch.algos._pearl_collector import TaskCollector
from garage_lite.compat.torch.embeddings.mlp_encoder import MLPEncoder
from garage_lite.compat.torch.policies.context_conditioned_policy import ContextConditionedPolicy
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.core import ConfigError, new_generator, tabular
from garage_lite.core import EnvSpec as CoreEnvSpec
from garage_lite.core.errors import unknown_name
from garage_lite.core.protocols import Env, NativeModule
from garage_lite.core.settings import Count, Natural, check
from garage_lite.sampler import MAMLSampler
from garage_lite.torch.task_embeddings import ContextEncoder, FixedLatentPolicy

if TYPE_CHECKING:
    from garage_lite.compat.trainer import Trainer

__all__ = ["PEARL", "PEARLWorker"]


class PEARLWorker(DefaultWorker):
    """The `worker_class` of a sampler or a `MetaEvaluator` for a `ContextConditionedPolicy`.

    A `MetaEvaluator` obeys its `worker_args`, `deterministic` and `accum_context`.
    """

    argument_names = ("deterministic", "accum_context")

    def __init__(
        self,
        *,
        seed: int | None,
        max_episode_length: float | None,
        worker_number: int,
        deterministic: bool = False,
        accum_context: bool = False,
    ) -> None:
        for name, value in {"deterministic": deterministic, "accum_context": accum_context}.items():
            if value:
                refuse(self, name, value, "Only a MetaEvaluator obeys it: pass it to that.")
        super().__init__(
            seed=seed, max_episode_length=max_episode_length, worker_number=worker_number
        )


@dataclasses.dataclass
class _Plan:
    """The arguments of `PEARL` that say how much is collected. Assignments are checked.

    Stored pickles call this by its full name, so it must stay here.
    """

    num_initial_steps: int
    num_tasks_sample: int
    num_steps_prior: int
    num_steps_posterior: int
    num_extra_rl_steps_posterior: int
    update_post_train: int

    def __setattr__(self, name: str, value: int) -> None:
        is_needed = name in ("num_initial_steps", "update_post_train")
        super().__setattr__(name, check(name, value, Count if is_needed else Natural))

    def __post_init__(self) -> None:
        if self.num_tasks_sample and not (self.num_steps_prior or self.num_steps_posterior):
            raise ConfigError("A task needs a context: raise num_steps_prior above 0.")


class PEARL(TranslatedAlgorithm, MetaRLAlgorithm):
    """Off-policy meta-learning, which infers a latent from each task's recent transitions.

    Rakelly et al. 2019, arXiv:1903.08254. At first every task plays `num_initial_steps` steps. Then
    in each epoch `num_tasks_sample` random tasks play, `num_steps_per_epoch` gradient steps follow,
    and the policy is evaluated on the test tasks.

    Args:
        env: The training tasks, as a task sampler's `sample` gives them.
        inner_policy: A tanh-Gaussian policy. Build it and `qf` from `augment_env_spec`.
        vf: A Q-function that is built from `get_env_spec(..., "vf")`.
        num_steps_prior: The steps that a task plays first, with latents from the prior.
        num_steps_posterior: The steps that it plays next, with latents from the posterior. These
            and the prior's steps become its new context.
        num_extra_rl_steps_posterior: Further steps with the posterior, only for the replay buffer.
        update_post_train: The posterior is inferred again after this many full episodes' steps.
        batch_size: In a gradient step, the transitions from each of `meta_batch_size` tasks.
        embedding_batch_size: The number of transitions that a latent is inferred from.
    """

    core: OriginalPEARL
    policy: ContextConditionedPolicy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_policy": "policy",
        "_discount": "core.discount",
        "_reward_scale": "core.reward_scale",
        "_soft_target_tau": "core.tau",
        "_policy_mean_reg_coeff": "core.mean_penalty",
        "_policy_std_reg_coeff": "core.log_std_penalty",
        "_policy_pre_activation_coeff": "core.pre_tanh_penalty",
        "_num_steps_per_epoch": "core.gradient_steps",
        "_batch_size": "core.minibatch_size",
        "_embedding_batch_size": "core.context_size",
        "_kl_lambda": "_kl_weight_per_task",
        "_meta_batch_size": "_tasks_per_step",
        **{f"_{field.name}": f"_plan.{field.name}" for field in dataclasses.fields(_Plan)},
        **refused("_qf1 _qf2 _vf", FIXED_NETWORK),
        **refused(
            "_train_once _optimize_policy _obtain_samples _sample_data _sample_context "
            "_update_target_network",
            NEVER_CALLED,
        ),
        **refused(
            "_env _single_env _num_train_tasks _task_idx _latent_dim _use_information_bottleneck "
            "_use_next_obs_in_context _embedding_mini_batch_size _replay_buffer_size "
            "_replay_buffers _context_replay_buffers _is_resuming target_vf vf_criterion "
            "_policy_optimizer qf1_optimizer qf2_optimizer vf_optimizer context_optimizer"
        ),
    }

    def __init__(
        self,
        env: Sequence[EnvUpdate],
        inner_policy: Policy,
        qf: nn.Module,
        vf: nn.Module,
        sampler: Sampler | None = None,
        *,
        num_train_tasks: int,
        num_test_tasks: int | None = None,
        latent_dim: int,
        encoder_hidden_sizes: Sequence[int],
        test_env_sampler: TaskSampler,
        policy_class: type = ContextConditionedPolicy,
        encoder_class: Callable[..., nn.Module] = MLPEncoder,
        policy_lr: float = 3e-4,
        qf_lr: float = 3e-4,
        vf_lr: float = 3e-4,
        context_lr: float = 3e-4,
        policy_mean_reg_coeff: float = 1e-3,
        policy_std_reg_coeff: float = 1e-3,
        policy_pre_activation_coeff: float = 0.0,
        soft_target_tau: float = 0.005,
        kl_lambda: float = 0.1,
        optimizer_class: Callable[..., object] = torch.optim.Adam,
        use_information_bottleneck: bool = True,
        use_next_obs_in_context: bool = False,
        meta_batch_size: int = 64,
        num_steps_per_epoch: int = 1000,
        num_initial_steps: int = 100,
        num_tasks_sample: int = 100,
        num_steps_prior: int = 100,
        num_steps_posterior: int = 0,
        num_extra_rl_steps_posterior: int = 100,
        batch_size: int = 1024,
        embedding_batch_size: int = 1024,
        embedding_mini_batch_size: int = 1024,
        discount: float = 0.99,
        replay_buffer_size: int = 1000000,
        reward_scale: float = 1,
        update_post_train: int = 1,
        max_path_length: int | None = None,
    ) -> None:
        del embedding_mini_batch_size  # It was meant for recurrent encoders, and garage has none.
        if policy_class is not ContextConditionedPolicy:
            advice = "Training would skip its code. Subclass garage_lite.algos.PEARL instead."
            refuse(self, "policy_class", policy_class, advice)
        if not use_information_bottleneck:
            advice = "The latent is always a Gaussian. To free it from the prior, pass kl_lambda=0."
            refuse(self, "use_information_bottleneck", use_information_bottleneck, advice)
        if check("num_train_tasks", num_train_tasks, Count) > len(env):
            refuse(self, "num_train_tasks", num_train_tasks, f"env lists only {len(env)} tasks.")
        if num_test_tasks is None and test_env_sampler.n_tasks is None:
            raise ConfigError("The test tasks cannot be counted: pass num_test_tasks.")
        self._tasks = list(env[:num_train_tasks])
        self._rng = new_generator()
        self._plan = _Plan(
            num_initial_steps,
            num_tasks_sample,
            num_steps_prior,
            num_steps_posterior,
            num_extra_rl_steps_posterior,
            update_post_train,
        )
        self._evaluator = MetaEvaluator(
            test_task_sampler=test_env_sampler,
            n_test_tasks=num_test_tasks,
            worker_class=PEARLWorker,
            worker_args={"deterministic": True},
        )

        spec, skill = env[0]().spec, core_of(inner_policy)
        augmented = self.augment_env_spec(spec, latent_dim)
        if skill.action_space != augmented.action_space:
            advice = "Build it from PEARL.augment_env_spec(env, latent_dim)."
            refuse(self, "inner_policy", inner_policy, advice)
        # The policy acts within ±1 whatever the env's bounds are, as `normalize` expects.
        unit_action_spec = CoreEnvSpec(
            spec.observation_space, skill.action_space, spec.max_episode_length
        )
        n_inputs = self.get_env_spec(spec, latent_dim, "encoder").input_space.flat_dim
        if use_next_obs_in_context:
            n_inputs += spec.observation_space.flat_dim
        encoder = encoder_class(
            input_dim=n_inputs, output_dim=2 * latent_dim, hidden_sizes=encoder_hidden_sizes
        )
        policy = policy_class(latent_dim, encoder, inner_policy, True, use_next_obs_in_context)
        super().__init__(spec, policy, sampler, max_path_length)

        self._qf1 = qf
        self._qf2 = copy.deepcopy(qf)
        self._vf = vf
        options = optimizer_settings(optimizer_class, lr=policy_lr)
        self.core = OriginalPEARL(
            unit_action_spec,
            FixedLatentPolicy(unit_action_spec, skill),
            [core_q_function(each, augmented) for each in (self._qf1, self._qf2)],
            ContextEncoder(
                unit_action_spec,
                latent_dim,
                sees_next_observations=use_next_obs_in_context,
                network=_OnJoinedParts(encoder),
            ),
            core_q_function(vf, self.get_env_spec(spec, latent_dim, "vf")),
            optimizer=options["kind"],
            weight_decay=options.get("weight_decay", 0.0),
            policy_lr=policy_lr,
            value_lr=qf_lr,
            value_network_lr=vf_lr,
            encoder_lr=context_lr,
            mean_penalty=policy_mean_reg_coeff,
            log_std_penalty=policy_std_reg_coeff,
            pre_tanh_penalty=policy_pre_activation_coeff,
            tau=soft_target_tau,
            kl_weight=kl_lambda * meta_batch_size,  # garage sums over the tasks.
            temperature=1.0,
            reward_scale=reward_scale,
            discount=discount,
            meta_batch_size=meta_batch_size,
            gradient_steps=num_steps_per_epoch,
            minibatch_size=batch_size,
            context_size=embedding_batch_size,
            buffer_size=replay_buffer_size,
        )
        self.core.buffers.use_tasks(range(num_train_tasks))

    @classmethod
    def augment_env_spec(cls, env_spec: CoreEnvSpec | Env, latent_dim: int) -> EnvSpec:
        """The spec for the inner policy and `qf`, which see an observation and then a latent.

        Args:
            env_spec: The env or its spec.
        """
        n_seen = env_spec.observation_space.flat_dim + latent_dim
        return EnvSpec(_unit_box(n_seen), _unit_box(env_spec.action_space.flat_dim))

    @overload
    @classmethod
    def get_env_spec(
        cls, env_spec: CoreEnvSpec | Env, latent_dim: int, module: Literal["vf"]
    ) -> EnvSpec: ...

    @overload
    @classmethod
    def get_env_spec(
        cls, env_spec: CoreEnvSpec | Env, latent_dim: int, module: str
    ) -> InOutSpec: ...

    @classmethod
    def get_env_spec(cls, env_spec: CoreEnvSpec | Env, latent_dim: int, module: str) -> InOutSpec:
        """The spec for the "encoder", or for "vf", which takes the latent in place of an action."""
        n_seen = env_spec.observation_space.flat_dim
        if module == "vf":
            return EnvSpec(_unit_box(n_seen), _unit_box(latent_dim))
        if module != "encoder":
            raise ConfigError(unknown_name("module", module, ("encoder", "vf")))
        transition = _unit_box(n_seen + env_spec.action_space.flat_dim + 1)
        return InOutSpec(transition, _unit_box(2 * latent_dim))

    @property
    def networks(self) -> list[nn.Module]:
        """The encoder, the two policies, both Q-functions, and `vf` with its target copy."""
        target: NativeModule = self.core.target_value_network
        return [*self.policy.networks, self.policy, self._qf1, self._qf2, self._vf, target]

    def to(self, device: str | torch.device | None = None) -> None:
        """Move all networks, by default to the device that `set_gpu_mode` chose."""
        holders: list[NativeModule] = [self.core.policy, self.core.encoder]
        self.core = moved_to_device(
            self.core, [self.policy, self._qf1, self._qf2, self._vf, *holders], device
        )

    def train(self, trainer: "Trainer") -> None:
        plan = self._plan
        n_tasks = len(self._tasks)
        for _ in trainer.step_epochs():
            collector = TaskCollector(
                self.core, task_sampler_of(trainer), self._rng, self._tasks, plan.update_post_train
            )
            if not self.core.buffers.visited:
                for index in range(n_tasks):
                    collector.collect(index, plan.num_initial_steps)
            for index in self._rng.integers(n_tasks, size=plan.num_tasks_sample).tolist():
                collector.collect(
                    index,
                    plan.num_steps_prior,
                    plan.num_steps_posterior,
                    plan.num_extra_rl_steps_posterior,
                )
            self.core.update()
            with tabular.prefix("PEARL/"):
                self.core.log_metrics()
            trainer.step_itr += 1
            self._evaluator.evaluate(self)

    def get_exploration_policy(self) -> ContextConditionedPolicy:
        """The policy, with its belief reset to the prior."""
        self.policy.reset_belief()
        return self.policy

    def adapt_policy(
        self, exploration_policy: ContextConditionedPolicy, exploration_episodes: EpisodeBatch
    ) -> ContextConditionedPolicy:
        """Set `exploration_policy`'s belief to the posterior of these episodes, and return it."""
        episodes = dataclasses.replace(exploration_episodes.to_core(), env_spec=self.core.env_spec)
        parts = self.core.backend.tensors(context_of(episodes))
        if not self.core.encoder.sees_next_observations:
            del parts["next_observations"]
        with torch.no_grad():
            exploration_policy.infer_posterior(_joined(parts)[None])
        return exploration_policy

    def sampler_for_run(self, env: object, sampler: Sampler, batch_size: int | None) -> MAMLSampler:
        del env, batch_size  # The sampler has its own env, and `_plan` sets the numbers of steps.
        if any(sampler.worker_args.values()):
            advice = "PEARL trains on whole episodes of drawn actions. Leave it out."
            refuse(self, "worker_args", sampler.worker_args, advice)
        tasks = task_distribution(
            sampler.envs,
            max_episode_length=sampler.max_episode_length,
            action_space=self.core.env_spec.action_space,
        )
        return sampler_of_tasks(sampler, tasks, meta_batch_size=1)

    def steps_in_epoch(self, batch_size: int) -> int:
        del batch_size  # `_plan` sets the numbers of steps.
        plan = self._plan
        each = plan.num_steps_prior + plan.num_steps_posterior + plan.num_extra_rl_steps_posterior
        return plan.num_tasks_sample * each

    @property
    def _kl_weight_per_task(self) -> float:
        """garage's `kl_lambda`. garage sums the KL term over tasks, where the core averages it."""
        return self.core.scheduled("kl_weight") / self.core.meta_batch_size

    @_kl_weight_per_task.setter
    def _kl_weight_per_task(self, value: float) -> None:
        self.core.kl_weight = value * self.core.meta_batch_size

    @property
    def _tasks_per_step(self) -> int:
        return self.core.meta_batch_size

    @_tasks_per_step.setter
    def _tasks_per_step(self, value: int) -> None:
        weight = self._kl_weight_per_task
        self.core.meta_batch_size = value
        self._kl_weight_per_task = weight


class _OnJoinedParts(nn.Module):
    """Calls garage's encoder on rows, which it joins from the core's dict of transition parts.

    Stored pickles call this by its full name, so it must stay here.
    """

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, parts: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return self.encoder(_joined(parts))


def _joined(parts: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """A row for each transition, in the order of `ContextConditionedPolicy`."""
    order = ("observations", "actions", "rewards", "next_observations")
    columns = [parts[name] for name in order if name in parts]
    return torch.cat([each.reshape(len(each), -1).float() for each in columns], dim=-1)


def _unit_box(size: int) -> spaces.Box:
    return spaces.Box(-1, 1, (size,), np.float32)
