"""Where a run is kept, and the decorator that arranges it."""

import argparse
import contextlib
import enum
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import field, fields, is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from garage_lite.core import ConfigError, Configurable, configurable
from garage_lite.core.errors import unknown_name
from garage_lite.core.hints import unknown_setting
from garage_lite.core.settings import Count
from garage_lite.experiment.files.run_folder import fresh_folder
from garage_lite.experiment.trackers.choice import tracker_names

SNAPSHOT_MODES = ("last", "all", "gap", "none")


@configurable
class ExperimentContext(Configurable):
    """A run's folder and how it is snapshotted. With no folder, nothing is written.

    Attributes:
        snapshot_mode: "last" keeps the newest two, "all" every epoch's, "gap" one for every
            `snapshot_gap` epochs, and "none" only the policy.
        snapshot_gap: Epochs between snapshots. Without it, "last" spaces them in time.
        config: Entries for config.json.
        resume: Whether `LocalRunner.train` continues the run that the folder holds, if any.
        trackers: "wandb" or "mlflow". Each gets the config, every row and the final policy.
    """

    snapshot_dir: str | os.PathLike[str] | None = field(default=None, kw_only=False)
    snapshot_mode: str = "last"
    snapshot_gap: Count | None = None
    config: dict[str, Any] = field(default_factory=dict)
    resume: bool = False
    trackers: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.trackers = tracker_names(self.trackers)
        super().__post_init__()
        if self.snapshot_mode is None:  # As "none" is read from the command line and from files.
            self.snapshot_mode = "none"
        if self.snapshot_mode not in SNAPSHOT_MODES:
            raise ConfigError(unknown_name("snapshot_mode", self.snapshot_mode, SNAPSHOT_MODES))
        if self.snapshot_mode == "gap" and self.snapshot_gap is None:
            raise ConfigError("snapshot_mode 'gap' needs snapshot_gap, the epochs between them.")

    def _continuing(self, folder: Path, stored: dict[str, Any]) -> "ExperimentContext":
        """This one, with what it leaves at the defaults taken from a stored run."""
        given = {
            name: value for name, value in stored["config"].items() if not _is_part(name, value)
        }
        settings = {**stored, "config": {**given, **self.config}}
        if (self.snapshot_mode, self.snapshot_gap) != ("last", None):
            settings.update(snapshot_mode=self.snapshot_mode, snapshot_gap=self.snapshot_gap)
        if self.trackers or self.resume:
            settings["trackers"] = self.trackers
        return ExperimentContext(self.snapshot_dir or folder, resume=self.resume, **settings)


def _is_part(name: str, value: Any) -> bool:
    """Whether an entry of config.json describes a part, and so was not given but is made anew."""
    return name in ("algo", "sampler", "policy") and isinstance(value, dict) and "class" in value


def wrap_experiment(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Call a function with an `ExperimentContext` first, and record its other arguments.

    Use it as `@wrap_experiment`, or with options. A dict as the call's first argument overrides
    them: `experiment({"log_dir": "runs/a"}, seed=2)`.

    Args:
        log_dir: The run's folder. By default a new one, `prefix/name` with a number if needed.
        prefix: "runs" by default.
        name: The function's name by default.
        snapshot_mode: See `ExperimentContext`.
        snapshot_gap: See `ExperimentContext`.
        resume: Whether to continue the run in the folder, if there is one. The default folder then
            gets no number.
        trackers: See `ExperimentContext`.
    """
    _check_options(options)
    if function is None:
        return functools.partial(wrap_experiment, **options)
    signature = inspect.signature(function)
    if not signature.parameters:
        raise ConfigError(f"{function.__name__} must take the context first: def ...(ctxt).")

    @functools.wraps(function)
    def experiment(*args: Any, **kwargs: Any) -> Any:
        chosen = dict(options)
        if args and isinstance(args[0], dict):
            chosen.update(_check_options(args[0]))
            args = args[1:]
        bound = signature.bind(None, *args, **kwargs)
        bound.apply_defaults()
        name = chosen.pop("name", None) or function.__name__
        base, folder = Path(chosen.pop("prefix", "runs"), name), chosen.pop("log_dir", None)
        arguments = {key: _spelled_out(value) for key, value in list(bound.arguments.items())[1:]}
        config = {"experiment": name, "arguments": arguments}
        context = ExperimentContext(config=config, **chosen)
        context.snapshot_dir = os.fspath(folder or (base if context.resume else fresh_folder(base)))
        with contextlib.suppress(OSError):  # The runner says why.
            os.makedirs(context.snapshot_dir, exist_ok=True)
        return function(context, *args, **kwargs)

    return experiment


def _spelled_out(argument: object) -> object:
    """A bundle of options by its entries, of which config.json would otherwise name the class."""
    if isinstance(argument, argparse.Namespace | SimpleNamespace):
        names = list(vars(argument))
    elif is_dataclass(argument) and not isinstance(argument, type | Configurable):
        names = [each.name for each in fields(argument) if each.init]
    elif isinstance(argument, set | frozenset):
        return sorted(argument, key=repr)
    else:
        return str(argument) if isinstance(argument, enum.Enum) else argument
    entries = {name: _spelled_out(getattr(argument, name)) for name in names}
    return {"class": type(argument).__name__, **entries}


def _check_options(options: dict[str, Any]) -> dict[str, Any]:
    known = ("log_dir", "prefix", "name", "snapshot_mode", "snapshot_gap", "resume", "trackers")
    for name in options.keys() - known:
        raise ConfigError(unknown_setting("wrap_experiment option", name, known))
    return options
