"""RL²: a recurrent policy that learns within a trial."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.algos.algorithm import Runner
from garage_lite.algos.bc import BC
from garage_lite.algos.meta.base import MetaAlgorithm, TaskReturns, meta_sampler_of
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

#: About how many gradient steps `adapted_policy` spends on behavioural cloning.
_CLONING_STEPS = 1000


@configurable
class OnTrials(MetaAlgorithm, OnPolicyAlgorithm):
    """Runs an on-policy algorithm on trials, each of which is a few episodes of one task.

    Attributes:
        episodes_per_trial: The log counts a trial's first episode as before adaptation, and its
            last as after.
        sequence_length: Ideally the length of a trial, so that gradients flow from its end to its
            start.
    """

    episodes_per_trial: Span = 2
    sequence_length: Span = 64

    def check_settings(self) -> None:
        super().check_settings()
        if not self.policy.memory_size:
            raise ConfigError("RL2 needs a policy with a memory: pass recurrent='gru' or 'lstm'.")

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            sampler = meta_sampler_of(runner)
            progress = runner.progress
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

    def try_tasks(
        self, sampler: MAMLSampler, tasks: Sequence[object], **options: Any
    ) -> TaskReturns:
        """The returns of the first and the last episode of each trial.

        `n_episodes` counts trials here, and `deterministic` applies to all episodes of a trial.
        """
        batches = sampler.obtain_task_episodes(self.policy, tasks, **options)
        returns = np.array([b.env_infos[EPISODE_RETURNS][b.lengths.cumsum() - 1] for b in batches])
        return TaskReturns(returns[..., 0], returns[..., -1])

    def adapted_policy(self, sampler: MAMLSampler, task: object) -> Policy:
        """A new policy without memory, trained to imitate the last episode of each trial.

        The recurrent policy itself cannot be returned, as it needs the rewards in its observations.
        """
        (trials,) = sampler.obtain_task_episodes(self.policy, [task])
        spec = sampler.tasks.spec
        episodes = _last_episodes(trials, spec, self.episodes_per_trial)
        cloning = BC(spec, self._policy_without_memory(spec), episodes, lr=3e-3)
        n_minibatches = max(1, len(episodes.rewards) // cloning.minibatch_size)
        cloning.update_epochs = max(cloning.update_epochs, _CLONING_STEPS // n_minibatches)
        cloning.learn(episodes.observations, episodes.actions)
        cloning.take_metrics()  # This raises if the cloning diverged.
        return cloning.policy

    def demonstration(self, env: GymEnv, *, seed: int) -> tuple[Policy, GymEnv]:
        """The recurrent policy and an env of whole trials, so that one can watch it adapt."""
        return self.policy, GymEnv(RL2Env(as_in_training(self, env), self.episodes_per_trial))

    def _policy_without_memory(self, spec: EnvSpec) -> Policy:
        """A new feed-forward policy for the env's spaces, such as a `GaussianMLPPolicy`."""
        if isinstance(spec.action_space, NestedSpace):
            family = "Joint"
        elif isinstance(spec.action_space, spaces.Box):
            family = "Gaussian"
        else:
            family = "Categorical"
        kind = "MLP"
        settings = {"device": self.policy.device, "normalize_obs": True}
        if isinstance(self.policy, Convolutional):
            kind = "CNN"
            for field in dataclasses.fields(Convolutional):
                settings[field.name] = getattr(self.policy, field.name)
        policies = backend_module(self.backend.name, "policies")
        return getattr(policies, f"{family}{kind}Policy")(spec, **settings)


@configurable
class RL2(OnTrials, PPO):
    """PPO on trials, through which the policy keeps its memory and sees its rewards.

    RL² (Duan et al. 2016, arXiv:1611.02779). A trial is `episodes_per_trial` episodes of one task,
    and counts as one episode, so the advantages A include the rewards of its later episodes. With h
    the trial so far and r = π(a|h) / π_old(a|h), the loss and its hooks are `PPO`'s:

        loss = -mean(min(r A, clip(r, 1 - ε, 1 + ε) A))
               - entropy_weight * mean(entropy) + value_weight * mean((V - return)²)

    Build it and its networks from `RL2Env.spec_for(env.spec)`, and give the runner the env itself.
    """

    minibatch_size: Count = 512


@configurable
class RL2TRPO(OnTrials, TRPO):
    """TRPO on trials, through which the policy keeps its memory and sees its rewards.

    RL² with TRPO, as in the paper (Duan et al. 2016, arXiv:1611.02779). With r and A as in `RL2`,
    the loss and its hooks are `TRPO`'s:

        loss = -mean(r A) - entropy_weight * mean(entropy),  where  mean(KL(π_old || π)) <= max_kl

    Build it and its networks from `RL2Env.spec_for(env.spec)`, and give the runner the env itself.
    """

    minibatch_size: Count = 512


def _last_episodes(trials: EpisodeBatch, spec: EnvSpec, episodes_per_trial: int) -> EpisodeBatch:
    """The last episode of each trial, without the inputs that `RL2Env` adds to observations."""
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
