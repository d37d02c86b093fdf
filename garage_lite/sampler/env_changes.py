"""What `call` and `set_attr` have changed, kept so that new envs can be changed in the same way."""

import contextlib
import pickle
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from garage_lite.core import ConfigError, State, StateError, pickling
from garage_lite.core.protocols import Env
from garage_lite.core.state import Pickled
from garage_lite.envs import chain, changes, reaching
from garage_lite.sampler.env_group import EnvGroup

# These are refused, since the sampler keeps track of the episodes and relies on the spaces.
_NOT_CALLED = ("reset", "step", "step_values", "close")
_NOT_ASSIGNED = ("env", "spec", "observation_space", "action_space", "max_episode_length")
_MOST_BYTES_KEPT = 16 * 2**20


class Change(NamedTuple):
    """One `call` or `set_attr`. `arguments` is a pickle, so later edits to them do not count."""

    name: str
    is_call: bool
    arguments: bytes

    @classmethod
    def of_call(cls, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> "Change":
        if name in _NOT_CALLED:
            raise ConfigError(
                f"The sampler calls {name} itself: call a method of your own instead."
            )
        return cls(name, True, _pickled(name, (args, kwargs)))

    @classmethod
    def of_assignment(cls, name: str, value: object) -> "Change":
        if name in _NOT_ASSIGNED:
            raise ConfigError(f"The sampler was built from the env's {name}, so it cannot change.")
        return cls(name, False, _pickled(name, (value,)))

    def make(self, group: EnvGroup) -> list[Any]:
        """Apply the change to each env of a group, and return the results."""
        group.note_starting_values()
        function = reaching.call if self.is_call else reaching.set_attr
        arguments = self.name, *pickling.loads(self.arguments)
        return group.for_each_env(function, *arguments)

    def make_and_compare(self, group: EnvGroup) -> tuple[list[Any], bool]:
        """As `make`, and tell whether the envs changed. A call that only reads is not logged."""
        group.note_starting_values()
        before = _fingerprint(group)
        results = self.make(group)
        # If the state cannot be read, a call that returns nothing is assumed to change something.
        is_command = before.state is None and all(result is None for result in results)
        return results, is_command or _fingerprint(group) != before


class ChangeLog:
    """The changes so far, oldest first."""

    def __init__(self) -> None:
        self.entries: list[Change] = []
        self._n_bytes = 0

    def add(self, change: Change) -> None:
        if not change.is_call:
            self._drop_assignment_before(change)
        self.entries.append(change)
        self._n_bytes += len(change.arguments)
        if self._n_bytes > _MOST_BYTES_KEPT:
            self._keep_last_of_each_name()

    def has_call(self, name: str) -> bool:
        return any(each.is_call and each.name == name for each in reversed(self.entries))

    def since_last_call(self) -> list[Change]:
        """The assignments that came after the last call."""
        calls = [number for number, each in enumerate(self.entries) if each.is_call]
        return self.entries[calls[-1] + 1 if calls else 0 :]

    def get_state(self) -> State:
        plain = [tuple(each) for each in self.entries]
        return {"entries": Pickled(pickle.dumps(plain)) if plain else None}

    def set_state(self, state: State) -> None:
        stored = state["entries"]
        self._keep([Change(*each) for each in pickle.loads(stored.data)] if stored else [])

    def _drop_assignment_before(self, change: Change) -> None:
        """Drop an earlier assignment of this name, unless a call since may have read it."""
        for number in reversed(range(len(self.entries))):
            if (earlier := self.entries[number]).is_call:
                return
            if earlier.name == change.name:
                self._n_bytes -= len(self.entries.pop(number).arguments)
                return

    def _keep_last_of_each_name(self) -> None:
        last = {each.name: number for number, each in enumerate(self.entries)}
        if len(last) < len(self.entries):
            warnings.warn(
                "The arguments of sampler.call have grown past 16 MB, so evaluation envs and "
                "replaced workers repeat only the last of the earlier calls of each method.",
                stacklevel=4,
            )
        self._keep([self.entries[number] for number in sorted(last.values())])

    def _keep(self, entries: list[Change]) -> None:
        self.entries = entries
        self._n_bytes = sum(len(each.arguments) for each in entries)


def repeat_changes(group: EnvGroup, entries: Sequence[Change]) -> None:
    """Apply logged changes to new envs, which will be reset or restored before they step."""
    group.for_each_env(_seed_if_unseeded, list(range(group.n_envs)))
    for change in entries:
        try:
            try:
                change.make(group)
            except Exception:  # It may need what only a reset makes.
                group.reset(range(group.n_envs))
                change.make(group)
        except Exception as error:  # An env's own code may raise anything.
            verb = "call" if change.is_call else "set_attr"
            message = f"sampler.{verb}({change.name!r}) cannot be repeated on new envs: {error}"
            warnings.warn(message, stacklevel=2)


def read_attribute(group: EnvGroup, name: str) -> list[Any]:
    return group.for_each_env(reaching.get_attr, name)


def _seed_if_unseeded(env: Env, seeds: list[int]) -> None:
    """A call may draw from `np_random`, which Gymnasium would otherwise seed from the system."""
    base = chain.base_env(env)
    if isinstance(base, gymnasium.Env) and base._np_random is None:
        base.np_random = np.random.default_rng(seeds.pop())


def _pickled(name: str, arguments: object) -> bytes:
    try:
        return pickling.dumps(arguments)
    except Exception as error:  # A value's own code may raise anything.
        raise ConfigError(
            f"What is passed to the envs' {name} must pickle, so that workers and snapshots can "
            f"have it: {error}"
        ) from error


class _Fingerprint(NamedTuple):
    """What is compared to tell whether envs changed. `state` is None if it cannot be saved."""

    state: bytes | None
    parameters: list[changes.Record]


def _fingerprint(group: EnvGroup) -> _Fingerprint:
    state = None
    with contextlib.suppress(StateError):
        state = pickle.dumps(group.get_state())
    return _Fingerprint(state, group.for_each_env(changes.Record.of))
