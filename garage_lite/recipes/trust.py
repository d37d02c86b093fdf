"""Decides whether the env of a stranger's run can be made without running code of their choice."""

import importlib
import re
import sys
from collections.abc import Iterator, Mapping

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from garage_lite.core import EnvSpec, StorageError, naming
from garage_lite.envs import TaskDistribution, TeamEnv, registry
from garage_lite.envs.families import FAMILIES, find_family
from garage_lite.envs.layer import Layer
from garage_lite.experiment.files.container import Contents
from garage_lite.recipes.env_maker import EnvMaker
from garage_lite.spaces import Space

_FAMILY_PACKAGES = {package for family in FAMILIES for package in family.packages}
_KNOWN_PACKAGES = {"gymnasium", "ale_py", "garage_lite", *_FAMILY_PACKAGES}
# Importing a package's other modules may run a script or open a window.
_ENV_MODULE = re.compile(r"\w+(\.(envs?|wrappers)(\.[a-zA-Z]\w*)*)?")
# The functions that make PettingZoo's and MPE's own parallel envs.
_TEAM_ENV = re.compile(r"(mpe2|pettingzoo\.[a-z]+)\.[a-z]\w*_v\d+:parallel_env")
# Words, numbers and ids. With a dot or a colon, an env may take a text for something to import.
_PLAIN_TEXT = re.compile(r"(?!/)[\w\s,+=/-]*|[-+]?\d*\.\d+")
_WRITES_FILES = re.compile("Video|Recorder|Save|Checkpoint")
_PARTS_OF_AN_ENV = (EnvMaker, EnvSpec, Layer, Space, TaskDistribution, gymnasium.Env, VectorEnv)


def refuse_named_code(run: object, value: object, alternative: str = "") -> None:
    """Raise `StorageError` unless every text in a value is plain, or names a known package's env.

    Args:
        value: What the run says about its env: names, arguments and wrappers, at any depth.
        alternative: Another way out than trusting the run, for the message.
    """
    leaves = list(_leaves(value))
    texts = [leaf for leaf in leaves if isinstance(leaf, str)]
    reason = next((f"names {text!r}" for text in texts if not _is_harmless(text)), None)
    # Meta-World unpickles the `data` of a task, which an array has too.
    if any(isinstance(leaf, np.ndarray) for leaf in leaves) and any(map(_is_of_a_family, texts)):
        reason = reason or "hands arrays to another package's env"
    if reason:
        raise _refusal(run, reason, alternative)


def refuse_stored_code(
    run: object, contents: Contents, stored: object, alternative: str = "", *, beside: object = ()
) -> None:
    """As `refuse_named_code`, for a part of a snapshot, before anything is built from it.

    Args:
        beside: Other values that describe the same env, which are checked with this part.
    """
    values = [beside]
    seen = set()
    waiting = [stored]
    while waiting:
        match waiting.pop():
            case {"$array": name}:
                values.append(contents.arrays[name])
            case {"$scalar": _}:
                pass
            case {"$tuple": items} | {"$dict": items} | (list() as items):
                waiting += [items] if isinstance(items, dict) else items
            case {"$object": number}:
                entry = contents.objects[number]
                if number in seen or "pickle" in entry:  # The decoder refuses pickles.
                    continue
                seen.add(number)
                if "member" in entry or not _may_be_in_an_env(entry["class"]):
                    raise _refusal(run, f"has a {entry.get('class')} in its env", alternative)
                waiting += [entry["arguments"], entry.get("own_arguments")]
                if not isinstance(entry["class"], str):
                    waiting.append(entry["class"])
            case dict() as table:
                waiting += [*table, *table.values()]
            case value:
                values.append(value)
    refuse_named_code(run, values, alternative)


def _may_be_in_an_env(stored_class: object) -> bool:
    """A class that is not stored by its public name is a pickle, which the decoder refuses."""
    if not isinstance(stored_class, str):
        return True
    cls = naming.find_class(stored_class)
    return issubclass(cls, _PARTS_OF_AN_ENV) or cls.__module__.startswith("garage_lite.envs.")


def _refusal(run: object, reason: str, alternative: str) -> StorageError:
    alternative = alternative or "If you trust its source, pass allow_pickle=True (--allow-pickle)."
    return StorageError(f"{run} {reason}, which could run code or write files. {alternative}")


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple | set):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _is_of_a_family(text: str) -> bool:
    return find_family(text) is not None or re.split("[.:]", text)[0] in _FAMILY_PACKAGES


def _is_harmless(text: str) -> bool:
    """Whether a text is plain, or names only an env or a wrapper of a known package."""
    module, _, name = text.rpartition(":")
    if not _PLAIN_TEXT.fullmatch(name):
        return False
    if not module or _TEAM_ENV.fullmatch(text):
        return True
    is_id = not name.isidentifier()
    if is_id and module in sys.modules:  # This program has imported it of its own accord.
        return True
    if not (_is_known(module) and _ENV_MODULE.fullmatch(module)):
        return False
    if is_id:
        return True
    registry.import_registering_module(module, repr(text))
    found = getattr(importlib.import_module(module), name, None)
    return found is None or _is_known_env_class(found)  # None for an id without its version.


def _is_known(module: str) -> bool:
    return module.partition(".")[0] in _KNOWN_PACKAGES


def _is_known_env_class(found: object) -> bool:
    """Wrappers count as envs."""
    if not (isinstance(found, type) and issubclass(found, gymnasium.Env | VectorEnv | TeamEnv)):
        return False
    writes_files = any(_WRITES_FILES.search(base.__name__) for base in found.__mro__)
    return _is_known(found.__module__) and not writes_files
