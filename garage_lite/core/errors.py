"""The errors that users meet. Each message names the cause and the fix."""

import difflib
import importlib
import sys
import warnings
from collections.abc import Iterable
from types import ModuleType


class GarageLiteError(Exception):
    """The base of this library's errors. The command line prints them without a traceback."""


class ConfigError(GarageLiteError, ValueError):
    """A setting, a name or a combination of parts cannot work."""


class UnknownSettingError(ConfigError, TypeError):
    """A keyword that the class does not take."""


class MissingExtraError(GarageLiteError, ImportError):
    """An optional dependency is not installed."""


class EnvError(GarageLiteError, RuntimeError):
    """An env was used out of turn, or broke its own declaration."""


class NonFiniteError(GarageLiteError, ArithmeticError):
    """A reward, observation, loss or weight is NaN or infinite."""


class StateError(GarageLiteError, ValueError):
    """A state cannot be captured, or does not fit the object that it is given to."""


class StorageError(GarageLiteError, OSError):
    """A file or a run folder cannot be read or written."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """A message that names the nearest valid choice, and lists them all if they are few."""
    choices = {choice.lower(): choice for choice in sorted(known)}
    typed = str(name).lower()
    with_swapped_letters = [choice for choice in choices if sorted(choice) == sorted(typed)]
    nearest = difflib.get_close_matches(typed, with_swapped_letters or choices, n=1, cutoff=0)
    message = f"Unknown {kind} {name!r}."
    if nearest:
        message += f" Did you mean {choices[nearest[0]]!r}?"
    if 1 < len(choices) <= 24:
        message += f" Choose from: {', '.join(choices.values())}."
    return message


def missing_extra(package: str, extra: str) -> MissingExtraError:
    return MissingExtraError(
        f"{package} is not installed: run pip install '.[{extra}]' in the garage_lite checkout "
        f"(the extra is garage-lite[{extra}])."
    )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say in one line how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise missing_extra(error.name, extra) from None


def warn_caller(message: str) -> None:
    """Warn at the nearest line outside this library, however deep the constructors are."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("garage_lite."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
