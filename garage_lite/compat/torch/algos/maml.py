"""Model-agnostic meta-learning, with garage's epochs and log."""

import copy
import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from garage_lite import algos, components
from garage_lite.compat._algorithm import NEVER_CALLED, TranslatedAlgorithm
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._environment import Environment
from garage_lite.compat._facade import core_of
from garage_lite.compat._functions import _Default, read_optimizer
from garage_lite.compat._on_policy import loss_columns, record_columns
from garage_lite.compat._performance import Performance, task_names
from garage_lite.compat._refusals import refuse
from garage_lite.compat._tasks import Task, sampler_of_tasks, task_distribution, task_sampler_of
from garage_lite.compat._types import OptimizerChoice, TrainablePolicy
from garage_lite.compat.experiment.meta_evaluator import MetaEvaluator
from garage_lite.compat.experiment.task_sampler import SetTaskSampler, TaskSampler
from garage_lite.compat.np.algos.meta_rl_algorithm import MetaRLAlgorithm
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.torch._optimizer_settings import optimizer_settings
from garage_lite.compat.torch.algos.vpg import VPG
from garage_lite.compat.torch.optimizers.conjugate_gradient_optimizer import (
    ConjugateGradientOptimizer,
)
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.components import ValueNetwork
from garage_lite.core import ConfigError, tabular
from garage_lite.core import EpisodeBatch as CoreEpisodes
from garage_lite.core.protocols import FittedBaseline
from garage_lite.core.settings import Count, check
from garage_lite.envs import chain
from garage_lite.sampler import MAMLSampler

if TYPE_CHECKING:
    from garage_lite.compat.trainer import Trainer

_ADAM_EPSILON = 1e-5
_WHOLE_BATCH = 2**31 - 1


class MAML(TranslatedAlgorithm, MetaRLAlgorithm):
    """Model-agnostic meta-learning (Finn et al. 2017, arXiv:1703.03400).

    Each epoch draws `meta_batch_size` tasks, adapts the policy to each by inner gradient steps, and
    takes one outer step. Each task plays the `batch_size` of `Trainer.train` before every inner
    step, and once more after the last.

    Args:
        inner_algo: A `VPG` or a `PPO`, which gives the value function and the advantages' settings.
        task_sampler: Without one, as in 2020, the tasks come from `env.sample_tasks`.
        meta_optimizer: A class of `torch.optim`, or a pair of a class and its arguments. In a pair
            the class can also be `ConjugateGradientOptimizer`.
        num_grad_updates: The number of inner steps.
    """

    core: algos.MAML
    policy: Policy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_policy": "policy",
        "_num_grad_updates": "core.inner_steps",
        "_meta_batch_size": "core.meta_batch_size",
        **refused(
            "_train_once _train_value_function _obtain_samples _process_samples _adapt "
            "_meta_optimize _compute_meta_loss _compute_kl_constraint _compute_policy_entropy "
            "_log_performance",
            NEVER_CALLED,
        ),
        **refused(
            "_value_function _initial_vf_state _old_policy _inner_algo _inner_optimizer "
            "_meta_optimizer"
        ),
    }

    def __init__(
        self,
        inner_algo: VPG,
        env: Environment,
        policy: TrainablePolicy,
        sampler: Sampler | None = None,
        task_sampler: TaskSampler | None = None,
        meta_optimizer: OptimizerChoice | None = None,
        meta_batch_size: int = 40,
        inner_lr: float = 0.1,
        outer_lr: float = 1e-3,
        num_grad_updates: int = 1,
        meta_evaluator: MetaEvaluator | None = None,
        evaluate_every_n_epochs: int = 1,
    ) -> None:
        super().__init__(env.spec, policy, sampler, inner_algo.max_episode_length)
        if meta_optimizer is None:
            raise ConfigError("MAML needs a meta_optimizer, such as torch.optim.Adam.")
        inner = inner_algo.core
        if inner.entropy_reward_weight:
            advice = "MAML never adds entropy to the rewards, nor did garage's. Use 'regularized'."
            refuse(self, "entropy_method", "max", advice)
        if inner.entropy_weight and inner.softplus_entropy:
            refuse(self, "use_softplus_entropy", True, "MAML's bonus is the entropy. Leave it out.")
        if task_sampler is None:
            task_sampler = SetTaskSampler(type(chain.base_env(env)), env=env)
        self._env = env
        self._task_sampler = task_sampler
        self._meta_evaluator = meta_evaluator
        self._evaluate_every_n_epochs = check(
            "evaluate_every_n_epochs", evaluate_every_n_epochs, Count
        )
        inner_lr = inner_lr.val if isinstance(inner_lr, _Default) else inner_lr
        self.core = _core_algorithm(
            meta_optimizer,
            outer_lr,
            env_spec=env.spec,
            policy=core_of(policy),
            baseline=_fitted_by_one_step(inner.baseline, inner_lr),
            meta_batch_size=meta_batch_size,
            inner_lr=inner_lr,
            inner_steps=num_grad_updates,
            discount=inner.discount,
            gae_lambda=inner.gae_lambda,
            center_adv=inner.center_adv,
            positive_adv=inner.positive_adv,
            entropy_weight=inner.entropy_weight,
            measure_outer_step=True,
        )

    def train(self, trainer: "Trainer") -> float | None:
        """Returns the adapted policies' mean return in the last epoch."""
        mean_return = None
        for _ in trainer.step_epochs():
            sampler = task_sampler_of(trainer)
            episodes = self._learn(sampler, trainer.batch_size or 1)
            mean_return = self._record(trainer.step_itr, episodes)
            if self._meta_evaluator and trainer.step_itr % self._evaluate_every_n_epochs == 0:
                self._meta_evaluator.evaluate(self)
            trainer.step_itr += 1
        return mean_return

    def get_exploration_policy(self) -> Policy:
        """A copy of the policy, which `adapt_policy` may change."""
        return copy.deepcopy(self.policy)

    def adapt_policy(
        self, exploration_policy: Policy, exploration_episodes: EpisodeBatch
    ) -> Policy:
        """Take one inner step on `exploration_policy`, in place, and return it."""
        self.core.take_inner_step(core_of(exploration_policy), exploration_episodes.to_core())
        return exploration_policy

    def sampler_for_run(self, env: object, sampler: Sampler, batch_size: int | None) -> MAMLSampler:
        del env  # The sampler has its own.
        if not batch_size:
            raise ConfigError("MAML needs train's batch_size: the steps that each task plays.")
        if sampler.takes_fragments:
            advice = "MAML learns from whole episodes. Leave it out."
            refuse(self, "worker_class", sampler.worker_class, advice)
        tasks = task_distribution(sampler.envs, max_episode_length=sampler.max_episode_length)
        return sampler_of_tasks(sampler, tasks, self.core.meta_batch_size)

    def steps_in_epoch(self, batch_size: int) -> int:
        return batch_size * self.core.meta_batch_size * (self.core.inner_steps + 1)

    def _learn(self, sampler: MAMLSampler, batch_size: int) -> list[CoreEpisodes]:
        """Take the inner steps and the outer step. Returns each adapted policy's episodes."""
        tasks = self._task_sampler.sample(self.core.meta_batch_size)
        play = functools.partial(_play_tasks, sampler, self.core.policy, tasks, batch_size)
        adaptation = self.core.take_inner_steps(play, len(tasks))
        episodes = play(adaptation.param_values, is_scored=True, all_infos=True)
        self.core.take_outer_step(adaptation, episodes)
        return episodes

    def _record(self, itr: int, episodes: list[CoreEpisodes]) -> float:
        tabular.record("Iteration", itr)
        results = Performance.concatenate([Performance.of(e, self.core.discount) for e in episodes])
        names = [name for each in episodes for name in task_names(each, None)]
        results.record_by_task(itr, names, getattr(self._env, "all_task_names", None))
        metrics = self.core.take_metrics()
        record_columns(
            self.policy,
            **loss_columns(metrics["LossBefore"], metrics["LossAfter"]),
            KLBefore=metrics["KLBefore"],
            KLAfter=metrics["KLAfter"],
            Entropy=metrics["EntropyAfter"],
        )
        return float(results.returns.mean())


def _core_algorithm(
    meta_optimizer: OptimizerChoice, outer_lr: float, **settings: Any
) -> algos.MAML:
    """The core's MAML-TRPO for a `ConjugateGradientOptimizer`, and otherwise its MAML-VPG."""
    defaults = {"lr": _Default(outer_lr), "eps": _Default(_ADAM_EPSILON)}
    cls, arguments = read_optimizer(meta_optimizer, **defaults)
    if isinstance(cls, type) and issubclass(cls, ConjugateGradientOptimizer):
        step = cls((), **arguments).to_core()
        if not step.line_search:
            refuse("MAML", "accept_violation", True, "Its step is always checked. Leave it out.")
        return algos.MAMLTRPO(
            max_kl=step.limit,
            cg_iterations=step.n_iterations,
            cg_damping=step.damping,
            backtrack_ratio=step.backtrack_ratio,
            max_backtracks=step.max_backtracks,
            **settings,
        )
    options = optimizer_settings(cls, **arguments)
    rate = {"lr": options.pop("lr")} if "lr" in options else {}
    decay = options.pop("weight_decay", 0.0)
    algo = algos.MAMLVPG(optimizer=options.pop("kind"), weight_decay=decay, **rate, **settings)
    for name, value in options.items():
        setattr(algo.optimizer, name, value)
    return algo


def _fitted_by_one_step(baseline: FittedBaseline, lr: float) -> FittedBaseline:
    """A copy of a value network that fits by one Adam step. Other baselines are unchanged."""
    if not isinstance(baseline, ValueNetwork):
        return baseline
    own = baseline.clone()
    own.lr = lr
    own.update_epochs = 1
    own.minibatch_size = _WHOLE_BATCH
    return own


def _play_tasks(
    sampler: MAMLSampler,
    policy: components.Policy,
    tasks: Sequence[Task],
    n_steps: int,
    param_values: np.ndarray | None,
    *,
    is_scored: bool = False,
    all_infos: bool = False,
) -> list[CoreEpisodes]:
    """For each task, play whole episodes until they have `n_steps` steps."""
    played: list[list[CoreEpisodes]] = [[] for _ in tasks]
    missing = np.full(len(tasks), n_steps)
    while places := np.flatnonzero(missing > 0).tolist():
        longest = sampler.spec.max_episode_length or n_steps
        batches = sampler.obtain_task_episodes(
            policy,
            [tasks[place] for place in places],
            None if param_values is None else param_values[places],
            n_episodes=math.ceil(missing[places].min() / longest),
            is_scored=is_scored,
            all_infos=all_infos,
        )
        for place, batch in zip(places, batches, strict=True):
            played[place].append(batch)
            missing[place] -= len(batch.rewards)
    return [CoreEpisodes.concatenate(*parts) for parts in played]
