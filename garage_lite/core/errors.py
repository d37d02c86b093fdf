"""The errors that users meet. Each message names the cause and the fix."""

import difflib
import importlib
import operator
import re
import sys
import warnings
from collections.abc import Iterable
from types import ModuleType

# How alike a suggestion must be. One wrong letter in five passes, but "value_clip" for "value_lr"
# does not.
_LEAST_LIKENESS = 0.8


class GarageLiteError(Exception):
    """The base of this library's errors. The command line prints them without a traceback."""


class ConfigError(GarageLiteError, ValueError):
    """A setting, a name or a combination of parts cannot work."""


class UnknownSettingError(ConfigError, TypeError):
    """A keyword that the class does not take."""


class MissingExtraError(GarageLiteError, ImportError):
    """An optional dependency is not installed."""


class EnvError(GarageLiteError, RuntimeError):
    """An env was used in the wrong order, or gave values that do not fit its spaces."""


class NonFiniteError(GarageLiteError, ArithmeticError):
    """A reward, observation, loss or weight is NaN or infinite."""


class StateError(GarageLiteError, ValueError):
    """A state cannot be captured, or does not fit the object that it is given to."""


class StorageError(GarageLiteError, OSError):
    """A file or a run folder cannot be read or written."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """An error message that suggests a similar valid name, and lists the choices if they are few.

    For the name of a setting, use `hints.unknown_setting`.
    """
    choices = sorted(set(known))
    message = f"Unknown {kind} {name!r}."
    if (nearest := look_alike(str(name), choices)) is not None:
        message += f" Did you mean {nearest!r}?"
    if 0 < len(choices) <= 24 and choices != [nearest]:
        message += f" Choose from: {', '.join(choices)}."
    return message


def look_alike(name: str, known: Iterable[str]) -> str | None:
    """The known name that the user probably meant, or None if none is close.

    It prefers a name with the same letters in another order, then one with a few wrong letters, and
    then a longer name that contains this one.
    """
    choices = {_letters(choice): choice for choice in sorted(known)}
    typed = _letters(name)
    swapped = [choice for choice in choices if sorted(choice) == sorted(typed)]
    as_long = [choice for choice in choices if abs(len(choice) - len(typed)) <= 2]
    close = difflib.get_close_matches(typed, as_long, cutoff=_LEAST_LIKENESS)
    # In a short name, one wrong letter is already too large a share for that.
    close = close or [choice for choice in choices if _has_one_wrong_letter(typed, choice)]
    longer = [choice for choice in choices if len(typed) >= 4 and typed in choice]
    nearest = difflib.get_close_matches(typed, swapped or close or longer, n=1, cutoff=0)
    return choices[nearest[0]] if nearest else None


def _has_one_wrong_letter(typed: str, choice: str) -> bool:
    return 3 <= len(typed) == len(choice) and sum(map(operator.ne, typed, choice)) == 1


def _letters(name: str) -> str:
    """The name in lower case without separators, which would make two-word names look alike."""
    return re.sub(r"[\s_-]", "", name.lower())


def missing_extra(package: str, extra: str) -> MissingExtraError:
    """The error for a missing package, which names the extra that installs it."""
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
    """Warn at the nearest calling line outside this library, so that it points to user code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("garage_lite."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
