"""RL²: a recurrent policy that learns within a trial."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.algos.algorithm import Runner
from garage_lite.algos.bc import BC
from garage_lite.algos.meta.base import MetaAlgorithm, TaskReturns
from garage_lite.algos.meta.evaluation import as_in_training
from garage_lite.algos.on_policy.base import OnPolicyAlgorithm
from garage_lite.algos.on_policy.ppo import PPO
from garage_lite.algos.on_policy.trpo import TRPO
from garage_lite.components import Policy
from garage_lite.components.convolutions import Convolutional
from garage_lite.core import ConfigError, EnvSpec, EpisodeBatch, configurable, tree
from garage_lite.core.backend import backend_module
from garage_lite.core.settings import Count, Span
from garage_lite.envs import GymEnv, RL2Env
from garage_lite.envs.tasks.extra_input import without_extra
from garage_lite.envs.tasks.trials import EPISODE_IN_TRIAL, EPISODE_RETURNS
from garage_lite.sampler import MAMLSampler
from garage_lite.spaces.nested import NestedSpace

_CLONING_STEPS = 1000


@configurable
class OnTrials(MetaAlgorithm, OnPolicyAlgorithm):
    """Runs an on-policy algorithm on trials, each of which is a few episodes of one task.

    Attributes:
        episodes_per_trial: The first counts as before adaptation, and the last as after it.
        sequence_length: Best a whole trial, so that gradients reach from its end to its start.
    """

    episodes_per_trial: Span = 2
    sequence_length: Span = 64

    def check_settings(self) -> None:
        super().check_settings()
        if not self.policy.memory_size:
            raise ConfigError("RL2 needs a policy with a memory: pass recurrent='gru' or 'lstm'.")

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            sampler, progress = runner.sampler, runner.progress
            tasks = sampler.sample_tasks()
            steps, returns = sampler.obtain_trial_steps(
                self.policy, tasks, runner.batch_size, infos=self.info_keys
            )
            self.learn(steps, progress)
            if len(returns):
                TaskReturns(returns[:, :1], returns[:, -1:]).record()
            self.log_metrics()

    def make_sampler(self, env: Any, **options: Any) -> MAMLSampler:
        sampler = super().make_sampler(env, **options)
        if sampler.tasks.spec.observation_space == self.env_spec.observation_space:
            sampler.close()
            raise ConfigError(
                "RL2 also sees the last action, reward and end flag. Build it and its networks "
                "from RL2Env.spec_for(env.spec)."
            )
        return sampler

    def try_tasks(self, sampler: MAMLSampler, tasks: Sequence[Any], **options: Any) -> TaskReturns:
        """Each episode after adaptation takes a trial, all of which `deterministic` covers."""
        batches = sampler.obtain_task_episodes(self.policy, tasks, **options)
        returns = np.array([b.env_infos[EPISODE_RETURNS][b.lengths.cumsum() - 1] for b in batches])
        return TaskReturns(returns[..., 0], returns[..., -1])

    def adapted_policy(self, sampler: MAMLSampler, task: Any) -> Policy:
        """An ordinary policy is told no rewards, so a new one clones each trial's last episode."""
        (trials,) = sampler.obtain_task_episodes(self.policy, [task])
        spec = sampler.tasks.spec
        episodes = _last_episodes(trials, spec, self.episodes_per_trial)
        cloning = BC(spec, self._policy_without_memory(spec), episodes, lr=3e-3)
        n_minibatches = max(1, len(episodes.rewards) // cloning.minibatch_size)
        cloning.update_epochs = max(cloning.update_epochs, _CLONING_STEPS // n_minibatches)
        cloning.learn(episodes.observations, episodes.actions)
        cloning.take_metrics()  # It raises if that diverged.
        return cloning.policy

    def demonstration(self, env: GymEnv, *, seed: int) -> tuple[Policy, GymEnv]:
        """The policy itself on whole trials, in which one sees it adapt."""
        return self.policy, GymEnv(RL2Env(as_in_training(self, env), self.episodes_per_trial))

    def _policy_without_memory(self, spec: EnvSpec) -> Policy:
        space, kind = spec.action_space, "MLP"
        family = "Gaussian" if isinstance(space, spaces.Box) else "Categorical"
        settings = {"device": self.policy.device, "normalize_obs": True}
        if isinstance(self.policy, Convolutional):
            kind, names = "CNN", [field.name for field in dataclasses.fields(Convolutional)]
            settings.update({name: getattr(self.policy, name) for name in names})
        name = f"{'Joint' if isinstance(space, NestedSpace) else family}{kind}Policy"
        return getattr(backend_module(self.backend.name, "policies"), name)(spec, **settings)


@configurable
class RL2(OnTrials, PPO):
    """PPO on trials, through which the policy keeps its memory and sees its rewards.

    Duan et al. 2016, arXiv:1611.02779. The loss and its hooks are PPO's.

    Build it and its networks from `RL2Env.spec_for(env.spec)`, and give the runner the env itself.
    """

    minibatch_size: Count = 512


@configurable
class RL2TRPO(OnTrials, TRPO):
    """TRPO on trials, through which the policy keeps its memory and sees its rewards.

    Duan et al. 2016, arXiv:1611.02779, as in the paper. The loss and its hooks are TRPO's.

    Build it and its networks from `RL2Env.spec_for(env.spec)`, and give the runner the env itself.
    """

    minibatch_size: Count = 512


def _last_episodes(trials: EpisodeBatch, spec: EnvSpec, episodes_per_trial: int) -> EpisodeBatch:
    """With the observations as the env itself gave them."""
    is_last = trials.env_infos[EPISODE_IN_TRIAL] == episodes_per_trial - 1
    space = spec.observation_space
    return EpisodeBatch(
        env_spec=spec,
        observations=without_extra(space, tree.index(trials.observations, is_last)),
        last_observations=without_extra(space, trials.last_observations),
        actions=tree.index(trials.actions, is_last),
        rewards=trials.rewards[is_last],
        step_types=trials.step_types[is_last],
        lengths=np.add.reduceat(is_last.astype(int), trials.lengths.cumsum() - trials.lengths),
        env_infos={},
        agent_infos={},
    )
