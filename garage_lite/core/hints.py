"""Tells a user who gave an unknown setting what to write instead.

The hint is our name for another library's setting, or the place where the setting belongs, or a
similar name. The classes and functions that hints mention lie in higher layers, which core cannot
import, so they are named as text. Tests check that those names exist.
"""

import abc
import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple, ParamSpec, TypeVar

from garage_lite.core import naming
from garage_lite.core.errors import UnknownSettingError, look_alike
from garage_lite.core.other_libraries import GARAGE, LIBRARIES, Row
from garage_lite.core.state import Stateful

_P = ParamSpec("_P")
_T = TypeVar("_T")

#: The settings that are arguments of a function, and not fields of a class, by function.
FUNCTION_SETTINGS = {
    "LocalRunner": "ctxt callbacks console cuda_graphs deterministic_kernels n_threads",
    "runner.setup": "env check_resume eval_env eval_episodes eval_gap log_info n_envs n_workers "
    "sampler",
    "runner.train": "batch_size n_epochs",
    "garage_lite.train": "backend out seed steps",
}
_MAX_PLACES_NAMED = 3
#: The runner's settings that have no effect unless an env is stepped.
_STEPPING_SETTINGS = ("log_info", "n_envs", "n_workers", "sampler")


class MayLearnOffline(abc.ABC):
    """A base of the algorithms that can learn from a dataset, and then refuse some settings."""

    #: Whether a dataset is its only source of steps. BC can also learn from an expert.
    learns_only_offline: ClassVar[bool] = False

    @classmethod
    @abc.abstractmethod
    def settings_without_effect(cls) -> dict[str, str]:
        """The settings that are refused when it learns from a dataset, each with the reason."""


class Translation(NamedTuple):
    """Our name for another library's setting.

    Attributes:
        ours: Our name, or "" if we have no such setting.
        libraries: The libraries that use the other name.
        note: What else the user should know, or "".
    """

    ours: str
    libraries: list[str]
    note: str


def unknown_setting(
    kind: str, name: str, known: Iterable[str], owners: Iterable[object] = ()
) -> str:
    """The error message for an unknown setting, with a hint at what to write instead.

    Args:
        kind: What the name should have been, such as "PPO setting".
        known: The settings that the class or function takes.
        owners: That class or function, or the classes to which it passes its settings.
    """
    return f"Unknown {kind} {name!r}. {_hint(name, sorted(known), list(owners))}"


def translate(name: str, known: Collection[str], owners: Iterable[object]) -> Translation | None:
    """Our name for another library's setting. If there are several, one in `known` wins."""
    rows = _rows_for(name, owners)
    if not rows:
        return None
    words = [_word_for(row, known) for _, row in rows]
    ours = next((word for word in words if word in known), words[0])
    agreeing = [pair for pair, word in zip(rows, words, strict=True) if word == ours]
    libraries = list(dict.fromkeys(library for library, _ in agreeing))
    note = next((row.note for _, row in agreeing if row.note), "")
    return Translation(ours, libraries, note.replace("`", ""))


def advise_assignment(name: str, known: Collection[str], owner: type, holder: str = "") -> str:
    """Advice for a user who assigned another library's name for a known setting, or else "".

    Args:
        holder: What to write before the setting's name, such as "agent.algo.".
    """
    translation = translate(name, known, [owner])
    usable = set(known) - _refused_offline(known, [owner]).keys()
    if translation is None or translation.ours not in usable:
        return ""
    return f" Assign {holder}{translation.ours} instead. {translation.note}".rstrip()


def our_classes_for(name: str) -> dict[str, str]:
    """Our classes that replace another library's class, each with a note. Case is ignored."""
    rows = (row for library in LIBRARIES.values() for row in library.classes)
    matching = (row for row in rows if name.lower() in row.theirs.lower().split())
    return {
        path.rpartition(".")[2]: row.note.replace("`", "")
        for row in matching
        for path in row.ours.split()
    }


def explains_keywords(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Make a function or a method refuse an unknown keyword with a hint."""
    known = inspect.signature(function).parameters.keys() - {"self"}
    kind = function.__qualname__.removesuffix(".__init__") + " argument"
    advice = " Other settings go in the dict config." if "config" in known else ""

    @functools.wraps(function)
    def checked(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        for name in kwargs:
            if name not in known:
                raise UnknownSettingError(unknown_setting(kind, name, known, [function]) + advice)
        return function(*args, **kwargs)

    return checked


def _hint(name: str, known: Sequence[str], owners: Sequence[object]) -> str:
    if undecorated := _class_missing_decorator(name, owners):
        return f"{undecorated} declares it, but is not decorated with @configurable."
    refused = _refused_offline(known, owners)
    known = [each for each in known if each not in refused]
    translation = translate(name, known, owners)
    nearest = look_alike(name, known)
    if translation and translation.ours in refused:
        return (
            f"{name!r} is a name from {_listed(translation.libraries)}. It would have no effect, "
            f"as this algorithm learns from a dataset and {refused[translation.ours]}."
        )
    if translation and refused and translation.ours == "batch_size" and _places_taking(name):
        translation = None  # Their setting is a rollout's length, and offline there is none.
    # A setting of the runner is likelier to be misplaced than to be another library's word.
    if translation and (translation.ours in ("", *known) or not _functions_taking(name)):
        return _explain(name, translation, known)
    # If the name is one of our settings elsewhere, it is no typo, unless only a final "s" differs.
    is_plural_slip = nearest is not None and nearest.removesuffix("s") == name.removesuffix("s")
    places = "" if is_plural_slip else _places_taking(name)
    if places:
        return f"It does not apply here: it is a setting of {places}."
    if nearest is not None:
        return f"Did you mean {nearest!r}?"
    return f"Choose from: {', '.join(known)}." if known else "It takes none."


def _class_missing_decorator(name: str, owners: Iterable[object]) -> str:
    """The name of a subclass that annotates this setting without making it a field, or else ""."""
    for owner in owners:
        for base in owner.__mro__ if isinstance(owner, type) else ():
            is_undecorated = "__dataclass_fields__" not in vars(base)
            annotation = inspect.get_annotations(base).get(name)
            is_setting = annotation is not None and "ClassVar" not in str(annotation)
            is_users = not base.__module__.startswith("garage_lite.")
            if is_setting and is_users and is_undecorated and dataclasses.is_dataclass(base):
                return base.__name__
    return ""


def _refused_offline(known: Collection[str], owners: Iterable[object]) -> dict[str, str]:
    """The settings that an offline algorithm refuses, with reasons. Hints must avoid them."""
    for owner in owners:
        if isinstance(owner, type) and issubclass(owner, MayLearnOffline):
            reasons = owner.settings_without_effect()
            # BC may also learn from an expert, and those settings are then among the known.
            has_only_data = "dataset" in known and reasons.keys().isdisjoint(known)
            if has_only_data or owner.learns_only_offline:
                return {**reasons, **dict.fromkeys(_STEPPING_SETTINGS, "no env is stepped")}
    return {}


def _explain(name: str, translation: Translation, known: Sequence[str]) -> str:
    ours, libraries, note = translation
    origin = f"{name!r} is a name from {_listed(libraries)}."
    if ours in known:
        sentences = [f"Did you mean {ours!r}?", origin, note]
    elif ours in ("", name):
        sentences = [origin, note]
    else:
        places = _places_taking(ours)
        place = f"is a setting of {places}" if places else "does not apply here"
        sentences = [origin, f"Our word, {ours}, {place}.", note]
    if GARAGE in libraries:
        sentences.append("To run garage's code as it is, import from garage_lite.compat.")
    return " ".join(filter(None, sentences))


def _rows_for(name: str, owners: Iterable[object]) -> list[tuple[str, Row]]:
    """The table's rows for a name. Rows that are limited to an owner hide the general ones."""
    kinds = _class_names(owners)
    rows = [
        (title, row)
        for title, library in LIBRARIES.items()
        for row in library.settings
        if name in row.theirs.split()
    ]
    limited = [(title, row) for title, row in rows if kinds.intersection(row.of.split())]
    return limited or [(title, row) for title, row in rows if not row.of]


def _class_names(owners: Iterable[object]) -> set[str]:
    """The names of the functions among the owners, and of the classes with all their bases."""
    names: set[str] = set()
    for owner in owners:
        if isinstance(owner, type):
            names.update(base.__name__ for base in owner.__mro__)
        else:
            names.add(getattr(owner, "__name__", ""))
    return names


def _word_for(row: Row, known: Collection[str]) -> str:
    words = row.ours.split() or [""]
    return next((word for word in words if word in known), words[0])


def _places_taking(name: str) -> str:
    """A few of the functions and public classes that take a setting. Empty if none does."""
    places = _functions_taking(name) or _classes_taking(name)
    return _listed(
        places if len(places) <= _MAX_PLACES_NAMED else [*places[:_MAX_PLACES_NAMED], "others"]
    )


def _functions_taking(name: str) -> list[str]:
    return [title for title, names in FUNCTION_SETTINGS.items() if name in names.split()]


def _classes_taking(name: str) -> list[str]:
    """The public classes, of those imported, that take a setting. Algorithms sort first."""
    concrete = (cls for cls in _subclasses(Stateful) if not inspect.isabstract(cls))
    taking = (cls for cls in concrete if name in _field_names(cls))
    paths = sorted(filter(None, map(naming.public_name, taking)))
    of_the_core = (path for path in paths if not path.startswith("garage_lite.compat."))
    return list(dict.fromkeys(path.rpartition(".")[2] for path in of_the_core))


def _field_names(cls: type) -> list[str]:
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    names = [field.name for field in fields]
    refused = _refused_offline(names, [cls])
    return [name for name in names if name not in refused]


def _subclasses(cls: type[object]) -> Iterator[type]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _listed(names: Sequence[str]) -> str:
    """Join names as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
