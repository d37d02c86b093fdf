"""Measures how far a run has got, in env steps or in gradient steps."""

import abc
from typing import ClassVar

from garage_lite.algos.trainable import as_trainable
from garage_lite.core.settings import Count, check
from garage_lite.experiment.logs.rows import ENV_STEPS, GRADIENT_STEPS, Unit
from garage_lite.experiment.run import Run


class Meter(abc.ABC):
    """Measures a run's progress. One is made between epochs, and is valid until the next ends."""

    unit: ClassVar[Unit]

    def __init__(self, run: Run, steps_per_epoch: int) -> None:
        self._run, self._steps_per_epoch = run, steps_per_epoch
        self._planned_total = run.plan.steps_in(run.n_epochs)

    @abc.abstractmethod
    def steps_done(self) -> int: ...

    @abc.abstractmethod
    def share_done(self) -> float:
        """The share of the run that is done, from 0 to 1."""

    def steps_at_end(self) -> int:
        """What `steps_done` will be after the last epoch, if all go as planned."""
        return self.steps_done() + (self._run.n_epochs - self._run.epoch) * self._steps_per_epoch


class EnvStepMeter(Meter):
    unit = ENV_STEPS

    def steps_done(self) -> int:
        return self._run.sampler.total_env_steps

    def share_done(self) -> float:
        return min(1.0, self._run.sampler.total_env_steps / max(1, self._planned_total))


class GradientStepMeter(Meter):
    """For offline algorithms. If one cannot count its steps, the planned number is used."""

    unit = GRADIENT_STEPS

    def __init__(self, run: Run, steps_per_epoch: int) -> None:
        super().__init__(run, steps_per_epoch)
        self._steps_before_epoch = self.steps_done()
        # Both are counted in epochs of the present batch size, which `resume` may have changed.
        self._epochs_done = run.plan.steps_in(run.epoch) / run.batch_size
        self._n_epochs = self._planned_total / run.batch_size

    def steps_done(self) -> int:
        run = self._run
        algo = as_trainable(run.algo)
        if (steps := algo.count_gradient_steps()) is not None:
            return steps
        return run.plan.steps_in(run.epoch, lambda size: algo.planned_gradient_steps(size) or 0)

    def share_done(self) -> float:
        # By epochs, since a setting that is assigned in mid-run can change an epoch's steps.
        of_epoch = (self.steps_done() - self._steps_before_epoch) / self._steps_per_epoch
        return min(1.0, (self._epochs_done + min(max(of_epoch, 0.0), 1.0)) / self._n_epochs)


def meter_for(run: Run) -> Meter:
    if not run.n_epochs:  # `train` has not been called yet.
        return EnvStepMeter(run, 0)
    planned = as_trainable(run.algo).planned_gradient_steps(run.batch_size)
    if planned is None:
        return EnvStepMeter(run, run.batch_size)
    return GradientStepMeter(run, check("planned_gradient_steps", planned, Count))
