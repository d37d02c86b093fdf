"""Model-agnostic meta-learning: the loop around the inner and outer steps."""

import functools
from collections.abc import Sequence
from typing import Any

from garage_lite.algos.algorithm import Runner
from garage_lite.algos.meta.base import MetaAlgorithm, TaskReturns, returns_by_task
from garage_lite.algos.meta.inner_steps import Adaptation, WithInnerSteps
from garage_lite.components import Policy
from garage_lite.core import ConfigError, configurable
from garage_lite.sampler import MAMLSampler


@configurable
class MAML(WithInnerSteps, MetaAlgorithm):
    """Trains weights from which a few policy-gradient steps solve any task.

    Finn et al. 2017, arXiv:1703.03400. With r = π(a|s) / π_old(a|s), each task's weights are

        θ' = θ - inner_lr * ∇ inner_loss(θ),  where  inner_loss = -mean(r A)

    `MAMLVPG`, `MAMLPPO`, `MAMLTRPO` and `ProMP` add the outer step, which moves θ by a loss at θ'.
    `WithInnerSteps` has the settings and the hooks of the inner steps.
    """

    @classmethod
    def _check_class(cls) -> None:
        super()._check_class()
        if cls is MAML:
            raise ConfigError("MAML needs an outer step: use MAMLVPG, MAMLPPO, MAMLTRPO or ProMP.")

    def train(self, runner: Runner) -> None:
        self.train_in_rounds(runner, self.learn)

    def learn(self, sampler: MAMLSampler, progress: float = 0.0) -> TaskReturns:
        """One meta-update on new tasks. `progress`, from 0 to 1, drives schedules."""
        self.run_progress = progress
        tasks = sampler.sample_tasks()
        adaptation = self._adapt(sampler, tasks)
        after = sampler.obtain_task_episodes(self.policy, tasks, adaptation.param_values)
        self.take_outer_step(adaptation, after)
        return TaskReturns(returns_by_task(adaptation.first_episodes), returns_by_task(after))

    def try_tasks(
        self, sampler: MAMLSampler, tasks: Sequence[object], **options: Any
    ) -> TaskReturns:
        adaptation = self._adapt(sampler, tasks)
        after = sampler.obtain_task_episodes(self.policy, tasks, adaptation.param_values, **options)
        return TaskReturns(returns_by_task(adaptation.first_episodes), returns_by_task(after))

    def adapted_policy(self, sampler: MAMLSampler, task: object) -> Policy:
        policy = self.policy.clone()
        policy.set_param_values(self._adapt(sampler, [task]).param_values[0])
        return policy

    def _adapt(self, sampler: MAMLSampler, tasks: Sequence[object]) -> Adaptation:
        play = functools.partial(sampler.obtain_task_episodes, self.policy, tasks)
        with sampler.unscored():  # So that AverageReturn is that of the adapted policies.
            return self.take_inner_steps(play, len(tasks))
