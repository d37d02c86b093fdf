"""Restores a run's envs without undoing what the user has changed in them since.

It is a three-way merge. A snapshot records each env's parameters as the run found them. One that
is different in today's new env, and that the run left alone, keeps today's value. All else comes
from the snapshot, including what differs between any two new envs by chance.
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
from typing import Any, NamedTuple

import numpy as np

from garage_lite.core import stored_code
from garage_lite.core.errors import warn_caller
from garage_lite.core.fingerprint import kind_of
from garage_lite.envs import chain, parameters, twins
from garage_lite.envs.parameters import Parameter, Path

# These repeat what other attributes say, or are checked with the env's spec.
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
        is_used: Whether the env had been reset, so that some of them are an episode's state.
        process: The id of its process, if the env holds that. A new one is no change.
        made_from: The position of the first layer that comes from an id or a function.
        edited: What the user had changed in those layers after they were made.
    """

    texts: dict[Path, str]
    is_used: bool
    process: int | None
    made_from: int | None
    edited: list[Path]

    @classmethod
    def of(cls, env: Any) -> "Record":
        texts = {path: each.text for path, each in parameters.read(env).items()}
        process = os.getpid() if str(os.getpid()) in texts.values() else None
        return cls(texts, _is_used(env), process, *_edits(env, texts))

    def is_made_again(self, path: Path) -> bool:
        """Whether an env that a snapshot builds gets this parameter as the run's env got it."""
        is_made = self.made_from is not None and int(path[0]) >= self.made_from
        return is_made and not any(path[: len(edit)] == tuple(edit) for edit in self.edited)


def _edits(env: Any, texts: dict[Path, str]) -> tuple[int | None, list[Path]]:
    for position, layer in enumerate(chain.layers(env)):
        if (record := chain.attributes(layer).get("_as_made")) is not None:
            made = {(str(int(p[0]) + position), *p[1:]): text for p, text in record.texts.items()}
            below = {path: text for path, text in texts.items() if int(path[0]) >= position}
            return position, sorted({path for path, _ in made.items() ^ below.items()})
    return None, []


def note_from_snapshot(env: Any) -> None:
    """Mark an env that stands for a user's env object, and lacks what they had changed in it."""
    chain.attributes(env)["_is_from_snapshot"] = True


def is_from_snapshot(env: Any) -> bool:
    return "_is_from_snapshot" in chain.attributes(env)


def pack(records: Sequence[Record]) -> np.ndarray:
    """As bytes for a state. Copies of one env take little more room than one."""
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
    """The differences that were met, each in words under the name of its parameter."""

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
    """Gathers what the merges in this scope meet, so that one warning can tell it."""
    token = _report.set(report := Report())
    try:
        yield report
    finally:
        _report.reset(token)


def pass_on(other: Report) -> None:
    """Take what the merges of another process met as if they had been in this one."""
    if (report := _report.get()) is None:
        other.warn()
        return
    report.kept |= other.kept
    report.undone |= other.undone
    report.needs_new_episodes |= other.needs_new_episodes


class Merge:
    """Make one just before the envs are given their stored state, and `finish` it just after.

    Args:
        stored: Each env's record from the start of the stored run. Old snapshots have none.
        own: The records that these envs began with, if they have been stepped since.
        remake: Makes another env as a given one was made, or gives None if it cannot.
    """

    def __init__(
        self,
        envs: Sequence[Any],
        stored: Sequence[Record] | None,
        own: Sequence[Record] | None,
        remake: Callable[[Any], Any],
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
        """Put today's changes back. Gives the records with which the run goes on."""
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
            # A sampler's envs may be copies of its first as the snapshot holds it, in mid-run.
            if today.text not in (_text(restored, path), _text(all_restored[0], path))
            and not ((self._is_used or stored is None) and _is_episode_state(env, path))
        }
        for path, today in list(differences.items()):
            if len(path) == 3 and path not in restored and not (stored and path in stored.texts):
                parameters.assign(restored, env, path, today.value)  # Today's code will need it.
                differences = {p: each for p, each in differences.items() if p[:3] != path}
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
                del restored[path].holder[path[-1]]
            elif not parameters.assign(restored, env, path, today.value):
                continue
            texts.update({p: v.text for p, v in self._today[i].items() if p[: len(path)] == path})
            if _UNREPORTED.isdisjoint(path):
                before = stored.texts.get(path, _ABSENT)
                report.kept[_name(path)] = _change(before, today.text)
                report.needs_new_episodes |= not _fits_a_running_episode(today.value, before)
        return stored._replace(texts=texts)

    def _prefer_todays_code(self, i: int, restored: dict[Path, Parameter]) -> None:
        for path in self._today[i].keys() & restored.keys():
            today, then = self._today[i][path].value, restored[path].value
            if stored_code.is_stand_in(then) and isinstance(today, types.FunctionType):
                # The code of another Python cannot be compared, or run.
                parameters.assign(restored, self._envs[i], path, today)
                self._differences[i].pop(path, None)
            elif stored_code.is_stored_version(type(then), type(today)):
                with contextlib.suppress(TypeError):  # Their layouts differ.
                    object.__setattr__(then, "__class__", type(today))

    def _to_keep(
        self,
        env: Any,
        differences: dict[Path, Parameter],
        restored: dict[Path, Parameter],
        stored: Record,
        report: Report,
    ) -> dict[Path, Parameter]:
        kept: dict[Path, Parameter] = {}
        disputed: dict[Path, Parameter] = {}
        for path, today in differences.items():
            if any(path[:length] in kept for length in range(3, len(path))):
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
        env: Any,
        differences: dict[Path, Parameter],
        restored: dict[Path, Parameter],
        report: Report,
    ) -> None:
        """Either the user or the run made the difference, so the snapshot stands, as it did."""
        simple = {
            path: today
            for path, today in differences.items()
            if isinstance(today.value, _SIMPLE)
            and (len(path) == 3 or isinstance(self._today[0].get(path[:3], today).value, dict))
        }
        chance = self._differing_by_chance(env, frozenset(simple))
        _note_undone(simple, chance, restored, report)

    def _differing_by_chance(self, env: Any, paths: frozenset[Path]) -> set[Path]:
        if paths not in self._by_chance:
            self._by_chance[paths] = twins.differing_by_chance(env, paths, self._remake)
        return self._by_chance[paths]


def _differences(
    today: dict[Path, Parameter], stored: Record | None, own: Record | None
) -> dict[Path, Parameter]:
    """Today's values that are not the stored run's first ones, safe from a change in place."""
    first = stored.texts if stored else {}
    found = {}
    for path, each in today.items():
        is_as_begun = own is None or own.texts.get(path) == each.text
        is_process_id = stored and (first.get(path), each.text) == _ids(stored.process)
        if each.text != first.get(path) and is_as_begun and not is_process_id:
            is_mutable = isinstance(each.value, np.ndarray | list | set)
            found[path] = each._replace(value=copy.copy(each.value)) if is_mutable else each
    for path in first.keys() - today.keys():
        is_removed = own is None or path not in own.texts
        if is_removed and path[:-1] in today and isinstance(today[path[:-1]].value, dict):
            found[path] = Parameter(None, _ABSENT, None)
    return found


def _ids(stored_process: int | None) -> tuple[str, str] | None:
    return (
        None if stored_process in (None, os.getpid()) else (str(stored_process), str(os.getpid()))
    )


def _is_used(env: Any) -> bool:
    base = chain.base_env(env)
    was_reset = any(chain.attributes(layer).get("_was_reset") for layer in chain.layers(env))
    return (
        was_reset or chain.attributes(base).get("_np_random") is not None or twins.is_sampled(env)
    )


def _is_episode_state(env: Any, path: Path) -> bool:
    return path[2] in parameters.assigned_in_episodes(type(parameters.layer_of(env, path)))


def _is_resized(value: object, before: str) -> bool:
    """Whether an array has a new shape, which the run's contents would not fit."""
    shape = before.partition(" #")[0]
    return (
        isinstance(value, np.ndarray) and shape.startswith("ndarray(") and shape != kind_of(value)
    )


def _fits_a_running_episode(value: object, before: str) -> bool:
    """A new weight or name does. A new size or layout may not."""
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
            report.undone[_name(path)] = _change(today.text, _text(restored, path))


def _text(found: dict[Path, Parameter], path: Path) -> str:
    return found[path].text if path in found else _ABSENT


def _name(path: Path) -> str:
    return ".".join(path[1:])


def _change(before: str, after: str) -> str:
    return "" if " #" in before + after else f" = {after} (not {before})"


def _listed(changes: dict[str, str]) -> str:
    words = [name + change for name, change in changes.items()]
    n_more = len(words) - _MOST_LISTED
    return ", ".join(words[:_MOST_LISTED]) + (f" and {n_more} more" if n_more > 0 else "")
