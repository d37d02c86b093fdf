"""The two processes of asynchronous training, and the threads that keep them busy."""

import collections
import pickle
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from garage_lite.algos.model_based.ensemble import ModelEnsemble
from garage_lite.components import DynamicsModel
from garage_lite.core import State, StepBatch
from garage_lite.transport.processes import ProcessLink
from garage_lite.transport.remote import Remote, WorkerError, WorkerLostError
from garage_lite.transport.server import Server


class Report(NamedTuple):
    """The result of one round of work.

    Attributes:
        state: That of the model or the algorithm after the round.
        n_transitions: How many real transitions the process has received so far.
        is_done: Whether further rounds are pointless until new steps or weights arrive.
    """

    state: State
    metrics: dict[str, float]
    n_transitions: int
    is_done: bool


class ModelServer(Server):
    """Fits a copy of the dynamics model, for one epoch in each round."""

    def load(self, pickled: bytes) -> None:
        self._model: DynamicsModel = pickle.loads(pickled)

    def work(self, steps: list[StepBatch]) -> Report:
        model = self._model
        for batch in steps:
            model.add(batch)
        model.fit_epoch()
        state = {**model.get_state(), "data": None}
        return Report(state, {}, model.data.buffer.n_added, model.is_fitted)


class PolicyServer(Server):
    """Improves the policy of a copy of the algorithm, in the newest model that it was sent."""

    def load(self, pickled: bytes) -> None:
        self._algorithm: ModelEnsemble = pickle.loads(pickled)

    def work(self, steps: list[StepBatch], model: State | None, progress: float) -> Report:
        algorithm = self._algorithm
        for batch in steps:
            algorithm.dynamics.add(batch)
        if model is not None:
            algorithm.dynamics.set_state(model)
        has_improved = algorithm.improve_policy(progress)
        state = {**algorithm.get_state(), "dynamics": None}
        n_transitions = algorithm.dynamics.data.buffer.n_added
        return Report(state, algorithm.take_metrics(), n_transitions, not has_improved)


class _Process(Remote):
    """A handle on one process, with the steps that it has yet to get and its newest report."""

    def __init__(self, name: str, timeout: float) -> None:
        super().__init__(name, timeout)
        self.steps: list[StepBatch] = []
        self.report: Report | None = None
        self.n_rounds = 0

    def receive(self, meanwhile: Callable[[], None] = lambda: None) -> Any:
        try:
            return super().receive(meanwhile)
        except WorkerLostError as cause:
            message = f"{self.name} died ({cause}). Look for a lack of memory, then resume the run."
            raise WorkerError(message) from None

    def take_steps(self) -> list[StepBatch]:
        steps, self.steps = self.steps, []
        return steps

    @property
    def is_done(self) -> bool:
        return self.report is None or self.report.is_done


class Workers:
    """Fits a copy of the model in one process, and trains a copy of the algorithm in another.

    Each process has a thread here, which sends it the new steps and the newest weights as soon as
    it ends a round.
    """

    def __init__(self, timeout: float) -> None:
        self.model = _Process("The model's process", timeout)
        self.policy = _Process("The policy's process", timeout)
        self._changed = threading.Condition()
        self._threads: list[threading.Thread] = []
        self._metrics: collections.deque[dict[str, float]] = collections.deque()
        self._error: BaseException | None = None
        self._is_closed = False
        self._progress = 0.0
        self._model_round_in_use = 0

    def start(self, pickled_model: bytes, pickled_algorithm: bytes) -> None:
        """Start both processes and wait for them, so that an error shows before any real step."""
        self.model.start(ProcessLink(ModelServer))
        self.policy.start(ProcessLink(PolicyServer))
        self.model.send("load", {"pickled": pickled_model})
        self.policy.call("load", pickled=pickled_algorithm)
        self.model.receive()
        for loop in (self._fit_model, self._train_policy):
            self._threads.append(
                threading.Thread(target=self._run_and_keep_error, args=[loop], daemon=True)
            )
            self._threads[-1].start()

    def deliver(self, steps: StepBatch, progress: float) -> None:
        """Queue real steps for both processes. If either has failed, raise its error."""
        with self._changed:
            self._raise_error()
            self.model.steps.append(steps)
            self.policy.steps.append(steps)
            self._progress = progress
            self._changed.notify_all()

    def take_metrics(self) -> list[dict[str, float]]:
        return [self._metrics.popleft() for _ in range(len(self._metrics))]

    def wait_until_used(self, n_transitions: int) -> None:
        """Wait until the model has trained on so many transitions, and the policy on that model."""

        def has_had_all(process: _Process) -> bool:
            return process.report is not None and process.report.n_transitions >= n_transitions

        with self._changed:
            self._changed.wait_for(lambda: self._error or has_had_all(self.model))
            wanted = self.model.n_rounds
            self._changed.wait_for(lambda: self._error or self._model_round_in_use >= wanted)
            self._raise_error()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for process in (self.model, self.policy):
            process.kill()
        for thread in self._threads:
            thread.join()

    def _fit_model(self) -> None:
        model = self.model
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closed or model.steps or not model.is_done)
                if self._is_closed:
                    return
                steps = model.take_steps()
            report = model.call("work", steps=steps)
            with self._changed:
                model.report = report
                model.n_rounds += 1
                self._changed.notify_all()

    def _train_policy(self) -> None:
        model, policy = self.model, self.policy

        def has_new_model() -> bool:
            return model.n_rounds > self._model_round_in_use

        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._is_closed or has_new_model() or not policy.is_done
                )
                if self._is_closed:
                    return
                state = model.report.state if model.report and has_new_model() else None
                steps, model_round = policy.take_steps(), model.n_rounds
            report = policy.call("work", steps=steps, model=state, progress=self._progress)
            with self._changed:
                policy.report = report
                policy.n_rounds += 1
                self._model_round_in_use = model_round
                self._metrics.append(report.metrics)
                self._changed.notify_all()

    def _run_and_keep_error(self, loop: Callable[[], None]) -> None:
        try:
            loop()
        except Exception as error:  # After `close`, this is only the broken connection.
            with self._changed:
                self._error = self._error or error
                self._changed.notify_all()

    def _raise_error(self) -> None:
        if self._error is not None:
            raise self._error
