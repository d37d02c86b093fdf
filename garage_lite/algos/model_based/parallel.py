"""Asynchronous model-based training (Zhang et al. 2019)."""

import contextlib
import os
from dataclasses import field
from typing import Any

import cloudpickle

from garage_lite.algos.algorithm import Runner
from garage_lite.algos.model_based.ensemble import ModelEnsemble, collect_paced
from garage_lite.algos.model_based.workers import Workers
from garage_lite.algos.trainable import Trainable
from garage_lite.components import DynamicsModel, Policy
from garage_lite.core import Adjustable, ConfigError, configurable, tabular
from garage_lite.core.adjustable import setting_types
from garage_lite.core.settings import Count, NonNegative, Positive


@configurable
class ParallelTrainer(Adjustable, Trainable):
    """Runs `MEPPO` or `METRPO` as three processes, none of which waits for another.

    Zhang et al. 2019, arXiv:1910.12453. This process collects real steps, a second fits the model,
    and a third improves the policy. Set it up in a `LocalRunner` like any algorithm. Timing decides
    which weights meet which data, so neither a seed nor a resume repeats a run bit for bit.

    Attributes:
        simulation_sleep: The least time that each real step takes, in seconds. By default the
            algorithm's.
        exchange_every: After this many real steps, it sends them to the other processes and loads
            the newest policy.
        timeout: Seconds that a process may spend on one epoch of the model, or one check's batches.
    """

    algorithm: ModelEnsemble = field(kw_only=False)
    simulation_sleep: NonNegative | None = None
    exchange_every: Count = 50
    timeout: Positive = 3600.0

    state_fields = ("algorithm",)
    fixed_settings = ("algorithm",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.init_from = self.algorithm.init_from

    @property
    def policy(self) -> Policy:
        return self.algorithm.policy

    @property
    def dynamics(self) -> DynamicsModel:
        return self.algorithm.dynamics

    def check_settings(self) -> None:
        if not isinstance(self.algorithm, ModelEnsemble):
            kind = type(self.algorithm).__name__
            raise ConfigError(f"ParallelTrainer takes an MEPPO or an METRPO, not a {kind}.")
        if os.name != "posix":
            raise ConfigError("ParallelTrainer needs Linux or macOS: train the algorithm itself.")
        if self.simulation_sleep is None:
            self.simulation_sleep = self.algorithm.simulation_sleep

    def __setattr__(self, name: str, value: object) -> None:
        """Forward an assignment such as `trainer.lr = 1e-4` to the algorithm that it wraps."""
        is_own = name in setting_types(type(self)) or name == "init_from"
        if not is_own and name in setting_types(type(vars(self).get("algorithm"))):
            setattr(self.algorithm, name, value)
        else:
            super().__setattr__(name, value)

    def count_gradient_steps(self) -> int | None:
        return self.algorithm.count_gradient_steps()

    def settings(self) -> dict[str, Any]:
        return {**self.algorithm.settings(), **super().settings()}

    def train(self, runner: Runner) -> None:
        with contextlib.ExitStack() as stack:
            workers = self._start_workers(stack)
            settings = self._settings_of_workers()
            for epoch in runner.step_epochs():
                # The workers hold copies, so they must restart to get a newly assigned setting.
                if self._settings_of_workers() != settings:
                    stack.close()
                    workers = self._start_workers(stack)
                    settings = self._settings_of_workers()
                self._train_epoch(runner, workers, is_last=epoch == runner.n_epochs - 1)

    def _start_workers(self, stack: contextlib.ExitStack) -> Workers:
        workers = stack.enter_context(contextlib.closing(Workers(self.timeout)))
        workers.start(cloudpickle.dumps(self.dynamics), cloudpickle.dumps(self.algorithm))
        return workers

    def _settings_of_workers(self) -> list[object]:
        parts = [id(self.policy), id(self.dynamics), id(self.algorithm.baseline)]
        return [self.timeout, self.algorithm.settings(), self.dynamics.arguments(), *parts]

    def _train_epoch(self, runner: Runner, workers: Workers, *, is_last: bool) -> None:
        rounds = workers.model.n_rounds, workers.policy.n_rounds
        self.algorithm.record_imagined_return()
        n_left = runner.batch_size
        while n_left > 0:
            size = min(self.exchange_every, n_left)
            steps = collect_paced(runner, size, self.simulation_sleep or 0.0)
            self.algorithm.observe(steps)  # So that a snapshot holds every transition.
            workers.deliver(steps, runner.progress)
            n_left -= len(steps)
            if n_left <= 0 and is_last:
                workers.wait_until_used(self.dynamics.data.buffer.n_added)
            self._take_newest(workers)
        self._record(workers, *rounds)

    def _take_newest(self, workers: Workers) -> None:
        # Threads write these. Read the policy's first: if it is there, so is the model's.
        policy, model = workers.policy.report, workers.model.report
        if policy and model:
            self.algorithm.set_state({**policy.state, "dynamics": model.state})
        elif model:
            self.dynamics.set_state(model.state)

    def _record(self, workers: Workers, n_model_rounds: int, n_policy_rounds: int) -> None:
        algorithm, report = self.algorithm, workers.model.report
        for metrics in workers.take_metrics():
            algorithm.record_metrics(metrics)
        algorithm.log_metrics()
        n_checks = workers.policy.n_rounds - n_policy_rounds
        tabular.record("Imagined/Batches", n_checks * algorithm.batches_per_check)
        tabular.record("Model/Epochs", workers.model.n_rounds - n_model_rounds)
        tabular.record("Model/Transitions", report.n_transitions if report else 0)
