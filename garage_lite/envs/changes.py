"""Restores a run's envs without undoing what the user has changed in them since.

This is a three-way merge. A snapshot records each env's parameters as they were when the run began.
"Today's" env is the one that the resuming script has just made. A parameter keeps today's value if
that differs from the record and the run never changed it. Everything else comes from the snapshot,
including the values that differ by chance between any two new envs.
"""

import contextlib
import contextvars
import copy
import dataclasses
import json
import os
import types
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from garage_lite.core import stored_code
from garage_lite.core.errors import warn_caller
from garage_lite.core.fingerprint import kind_of
from garage_lite.envs import chain, parameters, twins
from garage_lite.envs.parameters import ATTRIBUTE_LENGTH, Parameter, Path

_E = TypeVar("_E")

# No warning names these attributes. They repeat others, or are checked with the env's spec.
_UNREPORTED = {
    *("spec", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs", "metadata"),
    *("observation_space", "action_space", "_observation_space", "_action_space"),
}
_SIMPLE = (bool, int, float, str, np.generic)
_ABSENT = "absent"
_MOST_LISTED = 6

_report: contextvars.ContextVar["Report | None"] = contextvars.ContextVar("report", default=None)


class Record(NamedTuple):
    """The fingerprints of an env's parameters at one moment.

    Attributes:
        texts: The fingerprint of each parameter.
        is_used: Whether the env had been reset, so that some parameters are an episode's state.
        process: The process id, if a parameter holds it. A new id does not count as a change.
        made_from: The position of the first layer that was made from an id or a function.
        edited: The parameters that the user had changed, from that layer down, after it was made.
    """

    texts: dict[Path, str]
    is_used: bool
    process: int | None
    made_from: int | None
    edited: list[Path]

    @classmethod
    def of(cls, env: object) -> "Record":
        texts = {path: each.text for path, each in parameters.read(env).items()}
        process = os.getpid() if str(os.getpid()) in texts.values() else None
        return cls(texts, _is_used(env), process, *_edits(env, texts))

    def is_made_again(self, path: Path) -> bool:
        """Whether an env that a snapshot builds gets this parameter as the run's env got it."""
        is_made = self.made_from is not None and int(path[0]) >= self.made_from
        return is_made and not any(path[: len(edit)] == tuple(edit) for edit in self.edited)


def _edits(env: object, texts: dict[Path, str]) -> tuple[int | None, list[Path]]:
    """Find the values of `Record.made_from` and `Record.edited`."""
    for position, layer in enumerate(chain.layers(env)):
        if isinstance(layer, chain.Adapter) and (record := layer._as_made) is not None:
            made = {(str(int(p[0]) + position), *p[1:]): text for p, text in record.texts.items()}
            below = {path: text for path, text in texts.items() if int(path[0]) >= position}
            return position, sorted({path for path, _ in made.items() ^ below.items()})
    return None, []


def note_from_snapshot(env: object) -> None:
    """Mark an env that a snapshot has built, which lacks the user's edits to their own env."""
    chain.attributes(env)["_is_from_snapshot"] = True


def is_from_snapshot(env: object) -> bool:
    return "_is_from_snapshot" in chain.attributes(env)


def pack(records: Sequence[Record]) -> np.ndarray:
    """Compress records into bytes for a state. Equal fingerprints are stored only once."""
    tables: dict[str, int] = {}
    rows = [
        (tables.setdefault(json.dumps(list(texts.items())), len(tables)), *rest)
        for texts, *rest in records
    ]
    return np.frombuffer(zlib.compress(json.dumps([list(tables), rows]).encode(), 1), np.uint8)


def unpack(data: np.ndarray | None) -> list[Record] | None:
    if data is None:
        return None
    tables, rows = json.loads(zlib.decompress(data.tobytes()))
    texts = [{tuple(path): text for path, text in json.loads(table)} for table in tables]
    return [Record(dict(texts[number]), *rest) for number, *rest in rows]


@dataclasses.dataclass
class Report:
    """The differences that merges have found, for a warning.

    Attributes:
        kept: By name, a description of each parameter that keeps today's value.
        undone: The same for each parameter whose value of today the snapshot has replaced.
        needs_new_episodes: Whether a kept value may not fit the episodes that are under way.
    """

    kept: dict[str, str] = dataclasses.field(default_factory=dict)
    undone: dict[str, str] = dataclasses.field(default_factory=dict)
    needs_new_episodes: bool = False

    def warn(self) -> None:
        parts = []
        if self.kept:
            restart = ", in new episodes" if self.needs_new_episodes else ""
            parts.append(f"The run goes on with today's values{restart}: {_listed(self.kept)}.")
        if self.undone:
            parts.append(
                f"The snapshot's values replace today's where the run may have set them itself: "
                f"{_listed(self.undone)}. To change those, assign them in a callback."
            )
        if parts:
            warn_caller(f"The env is not as it was when the run began. {' '.join(parts)}")


@contextlib.contextmanager
def reporting() -> Iterator[Report]:
    """Gather the findings of all merges in this scope, so that the caller can warn only once."""
    token = _report.set(report := Report())
    try:
        yield report
    finally:
        _report.reset(token)


def pass_on(other: Report) -> None:
    """Add another process's report to the current one, or warn now if there is no current one."""
    if (report := _report.get()) is None:
        other.warn()
        return
    report.kept |= other.kept
    report.undone |= other.undone
    report.needs_new_episodes |= other.needs_new_episodes


class Merge(Generic[_E]):
    """One merge. Make it just before the envs get their stored state, and `finish` it just after.

    Args:
        stored: Each env's record from the start of the stored run. Old snapshots have none.
        own: The records that these envs began with, if they have been stepped since.
        remake: Makes another env in the way that a given one was made, or returns None.
    """

    def __init__(
        self,
        envs: Sequence[_E],
        stored: Sequence[Record] | None,
        own: Sequence[Record] | None,
        remake: Callable[[_E], object],
    ) -> None:
        self._envs, self._remake = envs, remake
        self._stored = stored
        self._is_used = any(map(_is_used, envs)) or any(each.is_used for each in stored or ())
        self._today = [parameters.read(env) for env in envs]
        self._differences = [
            _differences(today, stored[i] if stored else None, own[i] if own else None)
            for i, today in enumerate(self._today)
        ]
        self._by_chance: dict[frozenset[Path], set[Path]] = {}

    def finish(self) -> list[Record]:
        """Put today's changes back. Returns the records with which the run continues."""
        report = _report.get() or Report()
        restored = [parameters.read(env) for env in self._envs]
        records = [self._merge(i, restored, report) for i in range(len(self._envs))]
        if _report.get() is None:
            report.warn()
        return records

    def _merge(self, i: int, all_restored: list[dict[Path, Parameter]], report: Report) -> Record:
        env, restored = self._envs[i], all_restored[i]
        stored = self._stored[i] if self._stored else None
        self._prefer_todays_code(i, restored)
        differences = {
            path: today
            for path, today in self._differences[i].items()
            # A sampler may have copied its envs from the snapshot's first env, in mid-run.
            if today.text not in (_text(restored, path), _text(all_restored[0], path))
            and not ((self._is_used or stored is None) and _is_episode_state(env, path))
        }
        for path, today in list(differences.items()):
            is_new = path not in restored and not (stored and path in stored.texts)
            if is_new and len(path) == ATTRIBUTE_LENGTH:
                parameters.assign(restored, env, path, today.value)  # Today's code will need it.
                differences = {
                    p: each for p, each in differences.items() if p[:ATTRIBUTE_LENGTH] != path
                }
        if is_from_snapshot(env):
            differences = {
                p: v for p, v in differences.items() if stored and stored.is_made_again(p)
            }
        if stored is None:
            self._report_without_record(env, differences, restored, report)
            return Record.of(env)
        texts = dict(stored.texts)
        for path, today in self._to_keep(env, differences, restored, stored, report).items():
            if today.text == _ABSENT:
                parameters.remove(restored, path)
            elif not parameters.assign(restored, env, path, today.value):
                continue
            texts.update({p: v.text for p, v in self._today[i].items() if p[: len(path)] == path})
            if _UNREPORTED.isdisjoint(path):
                before = stored.texts.get(path, _ABSENT)
                report.kept[_name(path)] = _describe_change(before, today.text)
                report.needs_new_episodes |= not _fits_a_running_episode(today.value, before)
        return stored._replace(texts=texts)

    def _prefer_todays_code(self, i: int, restored: dict[Path, Parameter]) -> None:
        """Replace the snapshot's copies of functions and classes by today's."""
        for path in self._today[i].keys() & restored.keys():
            today, then = self._today[i][path].value, restored[path].value
            if stored_code.is_stand_in(then) and isinstance(today, types.FunctionType):
                # Code that another Python version stored can be neither compared nor run.
                parameters.assign(restored, self._envs[i], path, today)
                self._differences[i].pop(path, None)
            elif stored_code.is_stored_version(type(then), type(today)):
                with contextlib.suppress(TypeError):  # The classes' memory layouts may differ.
                    object.__setattr__(then, "__class__", type(today))

    def _to_keep(
        self,
        env: _E,
        differences: dict[Path, Parameter],
        restored: dict[Path, Parameter],
        stored: Record,
        report: Report,
    ) -> dict[Path, Parameter]:
        """Choose the differences that keep today's value, and report those that do not."""
        kept: dict[Path, Parameter] = {}
        disputed: dict[Path, Parameter] = {}  # Both the user and the run have changed these.
        for path, today in differences.items():
            if any(path[:length] in kept for length in range(ATTRIBUTE_LENGTH, len(path))):
                continue
            before = stored.texts.get(path, _ABSENT)
            if _text(restored, path) == before or _is_resized(today.value, before):
                kept[path] = today
            elif not self._is_used and isinstance(today.value, (*_SIMPLE, tuple, np.ndarray)):
                disputed[path] = today
        chance = self._differing_by_chance(env, frozenset([*kept, *disputed]))
        _note_undone(disputed, chance, restored, report)
        return {path: today for path, today in kept.items() if path not in chance}

    def _report_without_record(
        self,
        env: _E,
        differences: dict[Path, Parameter],
        restored: dict[Path, Parameter],
        report: Report,
    ) -> None:
        """Without a record, the user's changes look like the run's, so the snapshot wins."""

        def is_attribute_or_dict_entry(path: Path, today: Parameter) -> bool:
            attribute = self._today[0].get(path[:ATTRIBUTE_LENGTH], today)
            return len(path) == ATTRIBUTE_LENGTH or isinstance(attribute.value, dict)

        simple = {
            path: today
            for path, today in differences.items()
            if isinstance(today.value, _SIMPLE) and is_attribute_or_dict_entry(path, today)
        }
        chance = self._differing_by_chance(env, frozenset(simple))
        _note_undone(simple, chance, restored, report)

    def _differing_by_chance(self, env: _E, paths: frozenset[Path]) -> set[Path]:
        if paths not in self._by_chance:
            self._by_chance[paths] = twins.differing_by_chance(env, paths, self._remake)
        return self._by_chance[paths]


def _differences(
    today: dict[Path, Parameter], stored: Record | None, own: Record | None
) -> dict[Path, Parameter]:
    """Today's parameters that differ from those with which the stored run began.

    Mutable values are copied, because restoring the env may change them in place.
    """
    first = stored.texts if stored else {}
    found = {}
    for path, each in today.items():
        is_as_begun = own is None or own.texts.get(path) == each.text
        is_process_id = stored and _is_new_process_id(first.get(path), each.text, stored.process)
        if each.text != first.get(path) and is_as_begun and not is_process_id:
            is_mutable = isinstance(each.value, np.ndarray | list | set)
            found[path] = each._replace(value=copy.copy(each.value)) if is_mutable else each
    for path in first.keys() - today.keys():
        is_removed = own is None or path not in own.texts
        if is_removed and path[:-1] in today and isinstance(today[path[:-1]].value, dict):
            found[path] = Parameter(None, _ABSENT, None)
    return found


def _is_new_process_id(before: str | None, today: str, stored_process: int | None) -> bool:
    """Whether a parameter held the stored run's process id, and now holds this process's."""
    if stored_process in (None, os.getpid()):
        return False
    return before == str(stored_process) and today == str(os.getpid())


def _is_used(env: object) -> bool:
    """Whether an env shows any sign of having been reset."""
    # Our adapters and `SeededVectorEnv` keep this flag.
    if any(chain.attributes(layer).get("_was_reset") for layer in chain.layers(env)):
        return True
    has_generator = chain.attributes(chain.base_env(env)).get("_np_random") is not None
    return has_generator or twins.is_sampled(env)


def _is_episode_state(env: object, path: Path) -> bool:
    return path[2] in parameters.assigned_in_episodes(type(parameters.layer_of(env, path)))


def _is_resized(value: object, before: str) -> bool:
    """Whether an array has a new shape, which the run's contents would not fit."""
    shape = before.partition(" #")[0]
    return (
        isinstance(value, np.ndarray) and shape.startswith("ndarray(") and shape != kind_of(value)
    )


def _fits_a_running_episode(value: object, before: str) -> bool:
    """Whether a value can change in mid-episode. A weight or a name can, but a size may not."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind == "f" and not _is_resized(value, before)
    return isinstance(value, float | np.floating | str | PurePath) or callable(value)


def _note_undone(
    differences: dict[Path, Parameter],
    chance: set[Path],
    restored: dict[Path, Parameter],
    report: Report,
) -> None:
    for path, today in differences.items():
        if path not in chance and _UNREPORTED.isdisjoint(path):
            report.undone[_name(path)] = _describe_change(today.text, _text(restored, path))


def _text(found: dict[Path, Parameter], path: Path) -> str:
    return found[path].text if path in found else _ABSENT


def _name(path: Path) -> str:
    return ".".join(path[1:])


def _describe_change(before: str, after: str) -> str:
    has_checksum = " #" in before or " #" in after  # A checksum would tell the user nothing.
    return "" if has_checksum else f" = {after} (not {before})"


def _listed(changes: dict[str, str]) -> str:
    words = [name + change for name, change in changes.items()]
    n_more = len(words) - _MOST_LISTED
    listed = ", ".join(words[:_MOST_LISTED])
    return f"{listed} and {n_more} more" if n_more > 0 else listed
