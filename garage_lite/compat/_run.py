"""Wraps a garage experiment so that the core's runner can train it and save it."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from garage_lite.algos import Trainable
from garage_lite.algos.trainable import as_trainable
from garage_lite.compat._facade import core_of
from garage_lite.core.seeding import get_seed
from garage_lite.experiment import LocalRunner
from garage_lite.sampler import Sampler as CoreSampler

if TYPE_CHECKING:
    from garage_lite.algos.meta.base import MetaAlgorithm
    from garage_lite.compat.sampler import Sampler
    from garage_lite.compat.trainer import Trainer


@dataclasses.dataclass
class ExperimentStats:
    """How far a run has got. `total_epoch` is the number of the last epoch, from 0."""

    total_epoch: int = 0
    total_itr: int = 0
    total_env_steps: int = 0
    last_episode: object = None


@dataclasses.dataclass
class TrainArgs:
    """What `Trainer.train` was given, and the epoch with which training goes on."""

    n_epochs: int = 0
    batch_size: int | None = None
    plot: bool = False
    store_episodes: bool = False
    pause_for_plot: bool = False
    start_epoch: int = 0


class GarageAlgorithm(Trainable):
    """Adapts an algorithm that expects a `Trainer` to the core's `Trainable` interface.

    Stored pickles call this by its full name, so it must stay here, with these attributes.
    """

    transient_fields = ("trainer", "result")

    trainer: "Trainer | None" = None
    result: float | None = None

    def __init__(self, algo: Any, env: Any, sampler: "Sampler | None") -> None:
        self.algo = algo
        self.env = env
        self.sampler = sampler
        self.seed = get_seed()
        self.train_args = TrainArgs()
        self.stats = ExperimentStats()
        self.snapshot_mode = "last"
        self.snapshot_gap = 1

    @property
    def policy(self) -> Any:
        return core_of(getattr(core_of(self.algo), "policy", None))

    def train(self, runner: LocalRunner) -> None:
        from garage_lite.compat.trainer import Trainer  # That module imports this one.

        # A run that `garage-lite resume` has opened has no script, and so no trainer.
        trainer = self.trainer or Trainer(None)
        with trainer._driving(self, runner):
            self.result = self.algo.train(trainer)

    def note_run_sampler(self, sampler: CoreSampler) -> None:
        self._learner.note_run_sampler(sampler)

    def planned_gradient_steps(self, batch_size: int) -> int | None:
        return self._learner.planned_gradient_steps(batch_size)

    def count_gradient_steps(self) -> int | None:
        return self._learner.count_gradient_steps()

    def compile_choice(self) -> bool | None:
        return self._learner.compile_choice()

    def consider_compiler(self, epochs_left: int) -> bool | None:
        return self._learner.consider_compiler(epochs_left)

    def policy_to_save(self) -> Any:
        return core_of(self._learner.policy_to_save())

    def adaptation_to_save(self) -> "MetaAlgorithm | None":
        return self._learner.adaptation_to_save()

    def further_run_files(self) -> Sequence[str]:
        return self._learner.further_run_files()

    def settings(self) -> dict[str, Any]:
        return {"algorithm": type(self.algo).__name__, **self._learner.settings()}

    @property
    def _learner(self) -> Trainable:
        """The core's algorithm behind a built-in one, or a default adapter for a user's."""
        return as_trainable(core_of(self.algo))
