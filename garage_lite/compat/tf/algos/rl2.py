"""RL²: a recurrent policy that keeps its memory through several episodes of one task."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from garage_lite import core, spaces
from garage_lite.compat._algorithm import NEVER_CALLED
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._environment import EnvSpec, EnvStep, StepType, Wrapper
from garage_lite.compat._facade import core_of
from garage_lite.compat._functions import log_multitask_performance
from garage_lite.compat._refusals import refuse
from garage_lite.compat._tasks import sampler_of_tasks, task_distribution, task_sampler_of
from garage_lite.compat._types import Agent
from garage_lite.compat.envs._wrapper import as_environment
from garage_lite.compat.experiment.meta_evaluator import MetaEvaluator
from garage_lite.compat.experiment.task_sampler import TaskSampler
from garage_lite.compat.np.algos.meta_rl_algorithm import MetaRLAlgorithm
from garage_lite.compat.sampler.default_worker import DefaultWorker
from garage_lite.compat.tf.algos.npo import NPO, sequence_length
from garage_lite.compat.tf.policies._network_policy import NetworkPolicy
from garage_lite.core import ConfigError, new_generator, tree
from garage_lite.core.protocols import Action, EnvSource, Info, Observation
from garage_lite.core.settings import Count, EnvCount, Span, check
from garage_lite.sampler import MAMLSampler

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler
    from garage_lite.compat.trainer import Trainer

__all__ = ["RL2", "NoResetPolicy", "RL2AdaptedPolicy", "RL2Env", "RL2Worker"]

#: The entry of `agent_infos` that says which trial a step belongs to.
_TRIAL = "batch_idx"
_DEFAULT_EPISODES_PER_TRIAL = 2


class RL2Env(Wrapper):
    """Flattens each observation, and appends the last action, reward and terminal flag to it."""

    def __init__(self, env: EnvSource) -> None:
        super().__init__(as_environment(env))
        inner = self._env.spec
        width = inner.observation_space.flat_dim + inner.action_space.flat_dim + 2
        space = spaces.Box(-np.inf, np.inf, (width,))
        self._spec = EnvSpec(space, inner.action_space, inner.max_episode_length)

    @property
    def spec(self) -> EnvSpec:
        return self._spec

    @property
    def observation_space(self) -> spaces.Space:
        return self._spec.observation_space

    def reset(self) -> tuple[np.ndarray, Info]:
        observation, info = self._env.reset()
        return self._joined(observation, np.zeros(self._spec.action_space.flat_dim + 2)), info

    def step(self, action: Action) -> EnvStep:
        step = self._env.step(action)
        taken = self._spec.action_space.flatten(action)
        seen = self._joined(step.observation, taken, (step.reward, step.terminal))
        step_type = StepType(step.step_type)
        return EnvStep(self._spec, action, step.reward, seen, step.env_info, step_type)

    def _joined(self, observation: Observation, *further: ArrayLike) -> np.ndarray:
        flat = self._env.spec.observation_space.flatten(observation)
        return np.concatenate([flat, *further], dtype=np.float32)


class NoResetPolicy:
    """Acts as a recurrent policy does, but keeps its own memory from one episode to the next."""

    def __init__(self, policy: NetworkPolicy) -> None:
        self._policy = policy
        self._actor = core_of(policy).actor()
        self._memory = np.zeros((1, self._actor.memory_size), np.float32)
        self._rng = new_generator()

    def reset(self) -> None:
        """Does nothing, so that the memory is kept."""

    def get_action(self, obs: Observation) -> tuple[Action, Info]:
        batch = self._actor.observation_space.batch([obs])
        return tree.index(self._actor.act(batch, self._rng, with_info=True, memory=self._memory), 0)

    def get_param_values(self) -> Any:
        return self._policy.get_param_values()

    def set_param_values(self, params: Any) -> None:
        self._policy.set_param_values(params)
        self._actor = core_of(self._policy).actor()


class RL2AdaptedPolicy(NoResetPolicy):
    """Starts every episode from the memory that `policy` has now.

    Args:
        policy: A `NoResetPolicy` that has explored a task.
    """

    def __init__(self, policy: NoResetPolicy) -> None:
        if not isinstance(policy, NoResetPolicy):
            refuse(self, "policy", policy, "Pass what algo.get_exploration_policy() gave.")
        super().__init__(policy._policy)
        self._first_memory = policy._memory.copy()
        self.reset()

    def reset(self) -> None:
        self._memory = self._first_memory.copy()

    def get_param_values(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights, and the memory that episodes start from."""
        return super().get_param_values(), self._first_memory

    def set_param_values(self, params: tuple[np.ndarray, np.ndarray]) -> None:
        weights, self._first_memory = params
        super().set_param_values(weights)


class RL2Worker(DefaultWorker):
    """Plays trials of `n_episodes_per_trial` episodes, and resets the policy only between them."""

    argument_names = ("n_episodes_per_trial",)

    def __init__(
        self,
        *,
        seed: int | None,
        max_episode_length: float | None,
        worker_number: int,
        n_episodes_per_trial: int = _DEFAULT_EPISODES_PER_TRIAL,
    ) -> None:
        super().__init__(
            seed=seed, max_episode_length=max_episode_length, worker_number=worker_number
        )
        self._number = worker_number
        self._n_episodes = check("n_episodes_per_trial", n_episodes_per_trial, Span)

    def rollout(self) -> EpisodeBatch:
        """One trial. Its `agent_infos` have the worker's number under "batch_idx"."""
        sampler, actor = self._sampler(), _WithoutReset(self.agent)
        self.agent.reset()
        episodes = sampler.obtain_episodes(actor, n_episodes=self._n_episodes, all_infos=True)
        sampler.take_scores()  # Discard them, or they would pile up.
        _mark_as_trial(episodes, self._number)
        return EpisodeBatch.from_core(episodes)


class _WithoutReset:
    """Hides an agent's `reset` from a sampler, so that its memory lasts through a trial."""

    clip_actions = False

    def __init__(self, agent: Agent) -> None:
        self.get_action = agent.get_action


class RL2(NPO, MetaRLAlgorithm):
    """`NPO` on trials, each of which it takes as one long episode.

    Duan et al. 2016, arXiv:1611.02779. Each epoch draws `meta_batch_size` tasks, and plays trials
    on them in turn until there are `batch_size` steps. The sampler needs an `RL2Worker`.

    Args:
        episodes_per_trial: An upper limit on the worker's `n_episodes_per_trial`, or None.
        meta_evaluator: If given, it tests the policy before every `n_epochs_per_eval`-th epoch.
        inner_algo_args: The arguments of `NPO`.
    """

    _garage_attributes: ClassVar[AttributeTable] = {
        "_policy": "policy",
        **refused("_process_samples _concatenate_episodes", NEVER_CALLED),
        **refused("_inner_algo _rl2_max_episode_length"),
    }

    def __init__(
        self,
        env_spec: core.EnvSpec,
        episodes_per_trial: int | None,
        meta_batch_size: int,
        task_sampler: TaskSampler,
        meta_evaluator: MetaEvaluator | None,
        n_epochs_per_eval: int,
        **inner_algo_args: Any,
    ) -> None:
        super().__init__(env_spec, **inner_algo_args)
        self._episodes_per_trial = check("episodes_per_trial", episodes_per_trial, Span | None)
        self._meta_batch_size = check("meta_batch_size", meta_batch_size, EnvCount)
        self._n_epochs_per_eval = check("n_epochs_per_eval", n_epochs_per_eval, Count)
        self._task_sampler = task_sampler
        self._meta_evaluator = meta_evaluator

    def train(self, trainer: "Trainer") -> float | None:
        """Returns the mean return of the last epoch's episodes."""
        mean_return = None
        for _ in trainer.step_epochs():
            if self._meta_evaluator and not trainer.step_itr % self._n_epochs_per_eval:
                self._meta_evaluator.evaluate(self)
            trainer.step_episode = self._play_trials(trainer)
            mean_return = self.train_once(trainer.step_itr, trainer.step_episode)
            trainer.step_itr += 1
        return mean_return

    def train_once(self, itr: int, episodes: EpisodeBatch) -> float:
        """Log the episodes of an `RL2Worker`, update from them, and return their mean return."""
        trials = _joined_into_trials(episodes.to_core())
        returns = log_multitask_performance(itr, episodes, self.discount)
        self._learn(trials)
        return float(np.mean(returns))

    def get_exploration_policy(self) -> NoResetPolicy:
        return NoResetPolicy(self.policy)

    def adapt_policy(
        self, exploration_policy: NoResetPolicy, exploration_episodes: EpisodeBatch
    ) -> RL2AdaptedPolicy:
        del exploration_episodes  # The exploration policy remembers them.
        return RL2AdaptedPolicy(exploration_policy)

    def sampler_for_run(
        self, env: object, sampler: "Sampler", batch_size: int | None
    ) -> MAMLSampler:
        del env  # Each trial's env comes from the task sampler.
        if not batch_size:
            raise ConfigError(f"{type(self).__name__} needs a batch_size: pass it to train.")
        if not issubclass(sampler.worker_class, RL2Worker):
            raise ConfigError(
                f"{type(self).__name__} learns from trials: give its sampler "
                "worker_class=RL2Worker, and worker_args={'n_episodes_per_trial': ...}."
            )
        n_episodes = sampler.worker_args.get("n_episodes_per_trial", _DEFAULT_EPISODES_PER_TRIAL)
        n_episodes = check("n_episodes_per_trial", n_episodes, Span)
        if n_episodes > (self._episodes_per_trial or n_episodes):
            raise ConfigError(
                f"The worker's n_episodes_per_trial ({n_episodes}) is more than the algorithm's "
                f"episodes_per_trial ({self._episodes_per_trial}). Make them equal."
            )
        tasks = task_distribution(sampler.envs, max_episode_length=sampler.max_episode_length)
        self.core.sequence_length = sequence_length(tasks.spec.max_episode_length, n_episodes)
        return sampler_of_tasks(
            sampler, tasks, self._meta_batch_size, rollouts_per_meta_task=n_episodes
        )

    def _play_trials(self, trainer: "Trainer") -> EpisodeBatch:
        sampler = task_sampler_of(trainer)
        tasks = self._task_sampler.sample(self._meta_batch_size)
        longest = sampler.rollouts_per_meta_task * (sampler.spec.max_episode_length or math.inf)
        trials: list[core.EpisodeBatch] = []
        n_missing = trainer.batch_size or 1
        while n_missing > 0:
            # Play only as many trials side by side as the batch is sure to need.
            first = len(trials) % len(tasks)
            n_needed = max(1, math.ceil(n_missing / longest))
            chosen = tasks[first : first + min(n_needed, sampler.meta_batch_size)]
            played = sampler.obtain_task_episodes(
                self.core.policy, chosen, keeps_memory=True, all_infos=True
            )
            trials += played
            n_missing -= sum(len(trial.rewards) for trial in played)
        for number, trial in enumerate(trials):
            _mark_as_trial(trial, number)
        # The core's join leaves out the infos that only some tasks give.
        return EpisodeBatch.from_core(core.EpisodeBatch.concatenate(*trials))


def _mark_as_trial(episodes: core.EpisodeBatch, number: int) -> None:
    episodes.agent_infos[_TRIAL] = np.full(len(episodes.rewards), number)


def _joined_into_trials(episodes: core.EpisodeBatch) -> core.EpisodeBatch:
    """Join the consecutive episodes of each trial into one episode."""
    if _TRIAL not in episodes.agent_infos:
        raise ConfigError(
            f"These episodes have no {_TRIAL!r} in their agent_infos, which says what trial each "
            "belongs to. Collect them with worker_class=RL2Worker."
        )
    stops = np.cumsum(episodes.lengths)
    trials = episodes.agent_infos[_TRIAL][stops - 1]
    ends_trial = np.append(trials[1:] != trials[:-1], True)
    step_types = np.full_like(episodes.step_types, core.StepType.MID)
    step_types[stops[ends_trial] - 1] = core.StepType.TERMINAL
    return core.EpisodeBatch(
        env_spec=episodes.env_spec,
        observations=episodes.observations,
        last_observations=tree.index(episodes.last_observations, ends_trial),
        actions=episodes.actions,
        rewards=episodes.rewards,
        step_types=step_types,
        lengths=np.diff(stops[ends_trial], prepend=0),
        env_infos={},
        agent_infos={},
    )
