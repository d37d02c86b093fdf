"""The decorator that gives an experiment its folder."""

import contextlib
import dataclasses
import functools
import inspect
import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Concatenate, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from garage_lite.compat.experiment._launcher import Launcher
from garage_lite.compat.experiment._script_log import ScriptLog
from garage_lite.compat.experiment.snapshotter import check_snapshot_mode
from garage_lite.core import ConfigError, logger
from garage_lite.core._dowel import dowel
from garage_lite.core.errors import unknown_name
from garage_lite.experiment.description import describe
from garage_lite.experiment.files.run_folder import fresh_folder

__all__ = ["ExperimentContext", "dump_json", "wrap_experiment"]

_P = ParamSpec("_P")
_R = TypeVar("_R")
_R_co = TypeVar("_R_co", covariant=True)


@dataclasses.dataclass(kw_only=True)
class ExperimentContext:
    """The first argument of an experiment's function, which passes it on to its `Trainer`."""

    snapshot_dir: str
    snapshot_mode: str
    snapshot_gap: int


class _Options(TypedDict, total=False):
    """The keywords of `wrap_experiment`."""

    log_dir: str | os.PathLike[str] | None
    prefix: str
    name: str | None
    snapshot_mode: str
    snapshot_gap: int
    archive_launch_repo: bool
    name_parameters: str | None
    use_existing_dir: bool
    x_axis: str


class _Experiment(Protocol[_P, _R_co]):
    """A wrapped function: it takes its own arguments except `ctxt`, after an optional dict."""

    @overload
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R_co: ...

    @overload
    def __call__(
        self, options: Mapping[str, object], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> _R_co: ...


@overload
def wrap_experiment(
    function: Callable[Concatenate[ExperimentContext, _P], _R], **options: Unpack[_Options]
) -> _Experiment[_P, _R]: ...


@overload
def wrap_experiment(
    function: None = None, **options: Unpack[_Options]
) -> Callable[[Callable[Concatenate[ExperimentContext, _P], _R]], _Experiment[_P, _R]]: ...


def wrap_experiment(
    function: Callable[..., object] | None = None,
    *,
    log_dir: str | os.PathLike[str] | None = None,
    prefix: str = "experiment",
    name: str | None = None,
    snapshot_mode: str = "last",
    snapshot_gap: int = 1,
    archive_launch_repo: bool = True,
    name_parameters: str | None = None,
    use_existing_dir: bool = False,
    x_axis: str = "TotalEnvSteps",
) -> Callable[..., object]:
    """Decorate a function so that each call makes a folder, and passes it as `ctxt`.

    Pass the function's other arguments by keyword. A dict before them overrides the options
    below, as in `my_experiment({"log_dir": "runs/second"}, seed=2)`.

    Args:
        log_dir: By default `data/local/PREFIX/NAME` in the working folder.
        archive_launch_repo: Pack the git repository of the script into the folder.
        name_parameters: "passed" or "all": the arguments that are added to the name.
        use_existing_dir: Do not add a number to a folder that exists.
        x_axis: The column that TensorBoard plots against.
    """
    options: _Options = {
        "log_dir": log_dir,
        "prefix": prefix,
        "name": name,
        "snapshot_mode": snapshot_mode,
        "snapshot_gap": snapshot_gap,
        "archive_launch_repo": archive_launch_repo,
        "name_parameters": name_parameters,
        "use_existing_dir": use_existing_dir,
        "x_axis": x_axis,
    }
    if function is None:
        return functools.partial(wrap_experiment, **options)
    signature = _signature_without_context(function)

    @functools.wraps(function)
    def experiment(*overrides: _Options, **arguments: object) -> object:
        chosen = _overridden(options, overrides)
        check_snapshot_mode(chosen["snapshot_mode"], chosen["snapshot_gap"])
        suffix = _name_suffix(signature, arguments, chosen["name_parameters"])
        folder = _make_folder(chosen, (chosen["name"] or function.__name__) + suffix)
        dump_json(folder / "variant.json", arguments)
        launcher = Launcher()
        dump_json(folder / "metadata.json", launcher.metadata())
        if chosen["archive_launch_repo"]:
            launcher.archive_repository(folder)
        context = ExperimentContext(
            snapshot_dir=str(folder),
            snapshot_mode=chosen["snapshot_mode"],
            snapshot_gap=chosen["snapshot_gap"],
        )
        with _logging_to(folder, chosen["x_axis"]):
            logger.log(f"The run's folder is {folder}")
            return function(context, **arguments)

    vars(experiment)["__signature__"] = signature
    return experiment


def dump_json(filename: str | os.PathLike[str], data: object) -> None:
    """Write a value as JSON. Objects that JSON lacks are described by their arguments or names."""
    Path(filename).parent.mkdir(parents=True, exist_ok=True)
    Path(filename).write_text(json.dumps(describe(data), indent=2) + "\n", encoding="utf-8")


def _signature_without_context(function: Callable[..., object]) -> inspect.Signature:
    signature = inspect.signature(function)
    if list(signature.parameters)[:1] != ["ctxt"]:
        raise ConfigError(f"The first parameter of {function.__name__} must be named 'ctxt'.")
    others = list(signature.parameters.values())[1:]
    named = [p if p.kind is p.VAR_KEYWORD else p.replace(kind=p.KEYWORD_ONLY) for p in others]
    return signature.replace(parameters=named)


def _overridden(options: _Options, overrides: tuple[_Options, ...]) -> _Options:
    """The decorator's options, updated by the dict that a call may pass before its keywords."""
    match overrides:
        case ():
            return options
        case (given,) if isinstance(given, dict):
            for name in given.keys() - options.keys():
                raise ConfigError(unknown_name("wrap_experiment option", name, options))
            return options | given
    raise ConfigError("An experiment takes keyword arguments, and before them a dict of options.")


def _name_suffix(
    signature: inspect.Signature, arguments: Mapping[str, object], name_parameters: str | None
) -> str:
    """What `name_parameters` adds to the folder's name, such as "_seed=2_lr=0.1"."""
    if name_parameters not in (None, "passed", "all"):
        raise ConfigError(f"name_parameters is None, 'passed' or 'all', not {name_parameters!r}.")
    bound = signature.bind(**arguments)
    if name_parameters is None:
        return ""
    if name_parameters == "all":
        bound.apply_defaults()
    return "".join(f"_{key}={value}" for key, value in bound.kwargs.items())


def _make_folder(options: _Options, name: str) -> Path:
    folder = Path(options["log_dir"] or Path.cwd() / "data" / "local" / options["prefix"] / name)
    if not options["use_existing_dir"]:
        return fresh_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextlib.contextmanager
def _logging_to(folder: Path, x_axis: str) -> Iterator[None]:
    outputs = [ScriptLog(folder)]
    if x_axis != "TotalEnvSteps":  # The run's own TensorBoard events always use that axis.
        outputs.append(dowel.TensorBoardOutput(str(folder / f"by_{x_axis}"), x_axis=x_axis))
    for output in outputs:
        logger.add_output(output)
    try:
        yield
    finally:
        for output in outputs:
            logger.remove_output_type(type(output))
            output.close()
