"""Where a run's files go, and `wrap_experiment`, which chooses that folder for a function."""

import argparse
import contextlib
import enum
import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields, is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Concatenate, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from garage_lite.core import ConfigError, Configurable, configurable
from garage_lite.core.errors import unknown_name
from garage_lite.core.hints import unknown_setting
from garage_lite.core.settings import Count
from garage_lite.experiment.files.run_folder import fresh_folder
from garage_lite.experiment.trackers.choice import tracker_names

SNAPSHOT_MODES = ("last", "all", "gap", "none")

_P = ParamSpec("_P")
_Result_co = TypeVar("_Result_co", covariant=True)
_Result = TypeVar("_Result")


@configurable
class ExperimentContext(Configurable):
    """A run's folder and how it is snapshotted. With no folder, nothing is written.

    Attributes:
        snapshot_dir: The run's folder.
        snapshot_mode: Which snapshots are kept. "last" keeps the newest two, "all" one for every
            epoch, and "gap" one for every `snapshot_gap` epochs. "none" writes only the policy.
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
        # The command line and config files read the word "none" as None.
        if self.snapshot_mode is None:
            self.snapshot_mode = "none"
        if self.snapshot_mode not in SNAPSHOT_MODES:
            raise ConfigError(unknown_name("snapshot_mode", self.snapshot_mode, SNAPSHOT_MODES))
        if self.snapshot_mode == "gap" and self.snapshot_gap is None:
            raise ConfigError("snapshot_mode 'gap' needs snapshot_gap, the epochs between them.")

    def _continuing(self, folder: Path, stored: dict[str, Any]) -> "ExperimentContext":
        """The context for a restored run: what this one sets, and otherwise what the run had."""
        given = {
            name: value for name, value in stored["config"].items() if not _is_part(name, value)
        }
        settings = {**stored, "config": {**given, **self.config}}
        if (self.snapshot_mode, self.snapshot_gap) != ("last", None):
            settings.update(snapshot_mode=self.snapshot_mode, snapshot_gap=self.snapshot_gap)
        if self.trackers or self.resume:
            settings["trackers"] = self.trackers
        return ExperimentContext(self.snapshot_dir or folder, resume=self.resume, **settings)


def _is_part(name: str, value: object) -> bool:
    """Whether an entry of config.json describes a part. Those are written anew, not taken over."""
    return name in ("algo", "sampler", "policy") and isinstance(value, dict) and "class" in value


class ExperimentOptions(TypedDict, total=False):
    """The options of `wrap_experiment`."""

    log_dir: str | os.PathLike[str] | None
    prefix: str | os.PathLike[str]
    name: str | None
    snapshot_mode: str
    snapshot_gap: int | None
    resume: bool
    trackers: Sequence[str]


class Experiment(Protocol[_P, _Result_co]):
    """A wrapped function. It takes all but the context, and may get a dict of options first."""

    __name__: str

    @overload
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _Result_co: ...

    @overload
    def __call__(
        self, options: Mapping[str, object], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> _Result_co: ...


class ExperimentDecorator(Protocol):
    """What `wrap_experiment` returns when it is given only options."""

    def __call__(
        self, function: Callable[Concatenate[ExperimentContext, _P], _Result], /
    ) -> Experiment[_P, _Result]: ...


@overload
def wrap_experiment(
    function: Callable[Concatenate[ExperimentContext, _P], _Result],
    **options: Unpack[ExperimentOptions],
) -> Experiment[_P, _Result]: ...


@overload
def wrap_experiment(
    function: None = None, **options: Unpack[ExperimentOptions]
) -> ExperimentDecorator: ...


def wrap_experiment(
    function: Callable[..., object] | None = None, **options: Unpack[ExperimentOptions]
) -> Callable[..., object]:
    """Give a function an `ExperimentContext` as its first argument, and record its other ones.

    Use it as `@wrap_experiment`, or with options. A dict as the call's first argument overrides
    them: `experiment({"log_dir": "runs/a"}, seed=2)`.

    Args:
        log_dir: The run's folder. By default a new one, `prefix/name` with a number if needed.
        prefix: The parent of the default folder, "runs" by default.
        name: The name of the default folder, by default the function's name.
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
    def experiment(*args: object, **kwargs: object) -> object:
        chosen: dict[str, Any] = dict(options)
        if args and isinstance(args[0], dict):
            _check_options(args[0])
            chosen.update(args[0])
            args = args[1:]
        bound = signature.bind(None, *args, **kwargs)  # None stands for the context.
        bound.apply_defaults()
        name = chosen.pop("name", None) or function.__name__
        default = Path(chosen.pop("prefix", "runs"), name)
        folder = chosen.pop("log_dir", None)
        arguments = {key: _spelled_out(value) for key, value in list(bound.arguments.items())[1:]}
        context = ExperimentContext(config={"experiment": name, "arguments": arguments}, **chosen)
        if not folder:
            folder = default if context.resume else fresh_folder(default)
        context.snapshot_dir = os.fspath(folder)
        with contextlib.suppress(OSError):  # The runner will fail too, with a clearer message.
            os.makedirs(context.snapshot_dir, exist_ok=True)
        return function(context, *args, **kwargs)

    return experiment


def _spelled_out(argument: object) -> object:
    """A dataclass or a namespace as a dict, so that config.json has its values too."""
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


def _check_options(options: Mapping[str, object]) -> None:
    known = ExperimentOptions.__optional_keys__
    for name in options:
        if name not in known:
            raise ConfigError(unknown_setting("wrap_experiment option", name, known))
