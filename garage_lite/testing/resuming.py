"""Trains briefly with and without a restore, and names the first part in which the two differ."""

import contextlib
import csv
import dataclasses
import itertools
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from garage_lite.algos.trainable import as_trainable, settings_in_effect
from garage_lite.core import ConfigError, StorageError, seeding, tabular
from garage_lite.core.settings import Count, check
from garage_lite.envs.rehearsal.comparing import Description, differing, is_clock, lasting
from garage_lite.experiment import ExperimentContext, LocalRunner
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.runner import Callback
from garage_lite.recipes.environment import EnvRequest
from garage_lite.recipes.training import Prepared, prepare
from garage_lite.testing.run_parts import ENV_ATTRIBUTE, WEIGHTS, describe_run


class _SnapshotOptions(TypedDict):
    snapshot_mode: str
    snapshot_gap: int


#: With these, a run writes only its first snapshot, its last, and those that are asked for.
ONE_SNAPSHOT = _SnapshotOptions(snapshot_mode="gap", snapshot_gap=10**9)
# Off-policy presets start learning late and have long epochs, so the check shortens both. The
# epoch's length is prime, so that the snapshot is likely to fall in the middle of an episode.
_SHORT_WARM_UP = 256
_SHORT_EPOCH = 211
_MOST_STEPS_FOR_AN_ENDING = 20_000
_MOST_EPOCHS = 1000
_IN_NEW_PROCESS = "from garage_lite.testing.resuming import _main; _main()"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResumeReport:
    """What `check_resume` found. `str` says it in sentences.

    Attributes:
        difference: The first part that differs, such as "the env's attribute Ball.pos", or None.
        restored_at: The epoch after which the run was restored.
        n_epochs: The epoch up to which the two runs were compared.
        untested: A sentence for each thing that the runs were too short to test.
    """

    difference: str | None
    restored_at: int
    n_epochs: int
    untested: tuple[str, ...] = ()

    @property
    def is_exact(self) -> bool:
        return self.difference is None

    def __str__(self) -> str:
        span = f"restored after epoch {self.restored_at} and trained to epoch {self.n_epochs}"
        verdict = f"The run resumes exactly: {span}, it equals the run that went on."
        if self.difference is not None:
            verdict = (
                f"The run does not resume exactly: {span}, it first differs in {self.difference}."
            )
        return " ".join([verdict, *self.untested])


def check_resume(
    algo: str | Callable[..., Any],
    env: EnvRequest | None = None,
    *,
    backend: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    config: Mapping[str, object] | None = None,
    callbacks: Sequence[Callback] = (),
    batch_size: int | None = None,
    new_process: bool = False,
) -> ResumeReport:
    """Train a little, restore a snapshot from its files, train both runs on, and compare them.

    The snapshot is taken once learning has begun, and the runs go on until an episode has ended.
    Unlike the rehearsal at the start of a run, this makes and steps the real env.

    Args:
        algo: As for `train`, and so are `env`, `backend`, `seed`, `config` and `callbacks`. If you
            give neither an env nor a dataset, it is instead a function that takes a `LocalRunner`
            and calls its `setup`.
        steps: The most steps to train for.
        out: A folder in which to keep the two runs. By default they are deleted.
        batch_size: The steps of an epoch. It is required if `algo` is such a function.
        new_process: Restore in a new process, which also finds state that hides in modules or C
            libraries. That process must be able to import the env and the algorithm.
    """
    if new_process and callbacks:
        raise ConfigError("Callbacks cannot follow a run to a new process: leave one of them out.")
    with _folder(out) as folder, seeding.preserved():
        whole = folder / "uninterrupted"
        set_up = None
        if env is not None or isinstance(algo, str) or "dataset" in (config or {}):
            given = dict(config or {})
            if batch_size:
                given["batch_size"] = batch_size
            run = prepare(
                algo,
                env,
                backend=backend,
                steps=steps,
                seed=seed,
                out=whole,
                config={**given, **ONE_SNAPSHOT},
                callbacks=callbacks,
                console=False,
            )
            run = _shorten_if_off_policy(run, given, steps)
        elif callable(algo) and batch_size is not None and backend is None and config is None:
            set_up = algo
            size = check("batch_size", batch_size, Count)
            total = check("steps", steps, Count | None)
            seeding.set_seed(1 if seed is None else seed)
            context = ExperimentContext(whole, **ONE_SNAPSHOT)
            runner = LocalRunner(context, callbacks=callbacks, console=False)
            set_up(runner)
            run = Prepared(runner, math.ceil(total / size) if total else _MOST_EPOCHS, size)
        else:
            raise ConfigError(
                "check_resume takes an algorithm and an env, as train does, or else a function "
                "that sets up a runner, with batch_size and with neither backend nor config."
            )
        return Comparison(run, folder / "resumed", set_up=set_up, new_process=new_process).report()


class Comparison:
    """Trains a prepared run, and then another from one of its snapshots.

    Args:
        restore_at: The epoch of the snapshot. If it is given, both runs train to their planned end.
        set_up: Sets a runner up, for a snapshot that cannot build its own parts.
    """

    def __init__(
        self,
        run: Prepared,
        folder: Path,
        *,
        restore_at: int | None = None,
        set_up: Callable[[LocalRunner], object] | None = None,
        new_process: bool = False,
    ) -> None:
        if run.n_epochs < 2:
            raise ConfigError(
                f"A resume can be checked only over two epochs or more: train for at least "
                f"{2 * run.batch_size} steps, or lower batch_size."
            )
        first = run.runner
        callbacks = list(first.callbacks)
        self._recorder = recorder = _Recorder(restore_at)
        first.callbacks.append(recorder)
        with contextlib.closing(first):
            first.train(run.n_epochs, run.batch_size)
        self._folders = Path(first.folder or ""), folder
        if not recorder.parts:
            raise StorageError(
                f"The run ended at epoch {first.epoch}, before it took a snapshot to resume from. "
                "The algorithm must loop over runner.step_epochs(), and not stop so early."
            )
        if recorder.restore_at not in RunFolder(self._folders[0]).snapshot_epochs():
            raise StorageError("The run took no snapshot to resume from: see the warnings above.")
        #: The parts of each run by epoch, from that of the snapshot on.
        self.expected = recorder.parts
        arguments = (*self._folders, recorder.restore_at, first.epoch)
        if new_process:
            self.resumed = _resume_in_new_process(*arguments)
        else:
            self.resumed = _resume(*arguments, callbacks, set_up)

    @property
    def has_learned(self) -> bool:
        """Whether the policy changed after the snapshot."""
        return len({parts.get(WEIGHTS) for parts in self.expected.values()}) > 1

    @property
    def has_same_weights(self) -> bool:
        last = max(self.expected)
        return self.expected[last].get(WEIGHTS) == self.resumed.get(last, {}).get(WEIGHTS)

    def differing_column(self) -> str | None:
        """Where the two runs' logs first differ, as a phrase. None if they are equal."""
        expected, resumed = map(_rows, self._folders)
        for epoch, (row, other) in enumerate(zip(expected, resumed, strict=False), 1):
            for name in {**row, **other}:
                if row.get(name) != other.get(name):
                    values = f"{other.get(name) or 'empty'}, not {row.get(name) or 'empty'}"
                    return f"the log's column {name} at epoch {epoch} ({values})"
        return None if len(expected) == len(resumed) else "the number of rows in the log"

    def report(self) -> ResumeReport:
        untested = []
        if not self.has_learned:
            untested.append("The policy did not change after the restore: give it more steps.")
        if not self._recorder.has_crossed_an_ending:
            untested.append("No episode ended after the restore, so resets are untested.")
        return ResumeReport(
            difference=self._first_difference(),
            restored_at=min(self.expected),
            n_epochs=max(self.expected),
            untested=tuple(untested),
        )

    def _first_difference(self) -> str | None:
        """The earliest cause of a difference between the runs. None if they end the same."""
        pairs = [(self.expected[epoch], parts) for epoch, parts in self.resumed.items()]
        by_epoch = [list(differing(*pair)) for pair in pairs]
        # Only values that change during a run count. A constant that differs between copies of an
        # env, such as a port, is harmless.
        moving = {
            name for parts, _ in pairs for name in differing(self._recorder.first_parts, parts)
        }
        moving |= pairs[-1][0].keys() - self._recorder.first_parts.keys()
        lost = [name for name in lasting(by_epoch[0], *pairs[-1]) if name in moving]
        column = self.differing_column()
        if not lost and not column and self.has_same_weights:
            return None
        lost = lost or [name for name in by_epoch[0] if name in moving]
        if lost:
            return lost[0]
        if column and self.has_same_weights:
            return column
        # The env's attributes were all restored, so a later difference in one is only an effect.
        for name in itertools.chain.from_iterable(by_epoch[1:]):
            if name in moving and not name.startswith(ENV_ATTRIBUTE):
                return name
        return column or WEIGHTS


class _Recorder:
    """The first run's callback. It takes the snapshot, and describes the run at each epoch.

    Unless `restore_at` is given, it chooses the snapshot's epoch, and stops the run once an episode
    has ended after that.
    """

    def __init__(self, restore_at: int | None) -> None:
        self._is_fixed = restore_at is not None
        self.restore_at = restore_at or 0
        self.first_parts: Description = {}
        self.parts: dict[int, Description] = {}
        self.has_crossed_an_ending = False
        self._steps_at_snapshot = 0

    def __call__(self, runner: LocalRunner) -> None:
        if runner.epoch == 1:
            self.first_parts = describe_run(runner)
        if not self.restore_at:
            is_learning = as_trainable(runner.algo).count_gradient_steps() != 0
            is_late = runner.epoch >= runner.n_epochs // 2
            is_late |= runner.total_env_steps >= _MOST_STEPS_FOR_AN_ENDING and runner.epoch > 1
            self.restore_at = runner.epoch if is_learning or is_late else 0
        if runner.epoch == self.restore_at:
            runner.save()
            self._steps_at_snapshot = runner.total_env_steps
        if 0 < self.restore_at <= runner.epoch:
            self.parts[runner.epoch] = describe_run(runner)
        if 0 < self.restore_at < runner.epoch:
            self.has_crossed_an_ending |= bool(tabular.as_dict.get("NumEpisodes"))
            self.has_crossed_an_ending |= not as_trainable(runner.algo).takes_env_steps()
            n_steps = runner.total_env_steps - self._steps_at_snapshot
            is_enough = self.has_crossed_an_ending or not 0 < n_steps < _MOST_STEPS_FOR_AN_ENDING
            if is_enough and runner.epoch >= self.restore_at + 2 and not self._is_fixed:
                runner.stop()


def _shorten_if_off_policy(run: Prepared, given: Mapping[str, Any], steps: int | None) -> Prepared:
    """Shorten the warm-up and the epochs, except where the user's config, `given`, sets them."""
    warm_up = settings_in_effect(run.runner.algo).get("min_buffer_size")
    if warm_up is None:
        return run
    if "min_buffer_size" not in given:
        run.runner.algo.min_buffer_size = min(warm_up, _SHORT_WARM_UP)
    size = run.batch_size if "batch_size" in given else min(run.batch_size, _SHORT_EPOCH)
    total = steps or given.get("steps") or run.n_epochs * run.batch_size
    return Prepared(run.runner, math.ceil(total / size), size)


def _resume(
    source: Path,
    folder: Path,
    epoch: int,
    last_epoch: int,
    callbacks: Sequence[Callback] = (),
    set_up: Callable[[LocalRunner], object] | None = None,
) -> dict[int, Description]:
    """Resume from a snapshot up to `last_epoch`, and describe the run at each epoch."""
    parts = {}

    def record(runner: LocalRunner) -> None:
        parts[runner.epoch] = describe_run(runner)
        if runner.epoch == last_epoch:
            runner.stop()

    seeding.set_seed(99)  # Another seed, so that whatever the snapshot lacks shows up.
    with contextlib.closing(LocalRunner(folder, console=False)) as runner:
        if set_up and RunFolder(source).read_snapshot(epoch).fields["blueprint"] is None:
            set_up(runner)
        runner.callbacks = [*callbacks, record]
        runner.restore(source, epoch)
        parts[epoch] = describe_run(runner)
        runner.resume()
    return parts


def _resume_in_new_process(
    source: Path, folder: Path, epoch: int, last_epoch: int
) -> dict[int, Description]:
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    arguments = map(str, (source, folder, epoch, last_epoch))
    command = [sys.executable, "-c", _IN_NEW_PROCESS, *arguments]
    if subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, check=False).returncode:
        raise StorageError("The run does not resume in a new process: see the error above.")
    stored = json.loads((folder / "parts.json").read_text(encoding="utf-8"))
    return {
        int(key): {name: tuple(entry) for name, entry in v.items()} for key, v in stored.items()
    }


def _main() -> None:
    """The entry point of the new process that `_resume_in_new_process` starts."""
    source, folder, epoch, last_epoch = sys.argv[1:]
    parts = _resume(Path(source), Path(folder), int(epoch), int(last_epoch))
    Path(folder, "parts.json").write_text(json.dumps(parts), encoding="utf-8")


@contextlib.contextmanager
def _folder(out: str | os.PathLike[str] | None) -> Iterator[Path]:
    if out is not None:
        yield Path(out)
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)


def _rows(folder: Path) -> list[dict[str, str]]:
    with (folder / "progress.csv").open(newline="", encoding="utf-8") as file:
        return [{k: v for k, v in row.items() if not is_clock(k)} for row in csv.DictReader(file)]
