"""A group of envs that are copies of one env, but must not draw the same random numbers."""

import contextlib
from collections.abc import Sequence

from garage_lite.core import State
from garage_lite.envs import streams
from garage_lite.envs.shared import SharedState
from garage_lite.sampler.env_group import EnvGroup, EnvList


class EnvCopies(EnvList):
    """Gives each copy's generators their own seeds at the first reset.

    Its state also holds what the copies share, such as the attributes of their class.
    """

    _shared: SharedState | None = None
    _watch: streams.Watch | None = None
    _is_new = True

    def get_state(self) -> State:
        state = super().get_state()
        return {**state, "shared": None if self._shared is None else self._shared.get_state()}

    def set_state(self, state: State) -> None:
        self._shared = self._shared or SharedState(self.envs)
        super().set_state(state)
        self._is_new = False
        if state.get("shared"):
            self._shared.set_state(state["shared"])

    def note_starting_values(self) -> None:
        self._shared = self._shared or SharedState(self.envs)
        super().note_starting_values()

    def _reset(self, seeds: Sequence[int]) -> None:
        if not self._is_new:
            super()._reset(seeds)
            return
        self._is_new = False
        self.note_starting_values()
        for index, (env, seed) in enumerate(zip(self.envs, seeds, strict=True), self.first_index):
            streams.separate(env, seed, index)
        self._watch = streams.Watch(self.envs)
        super()._reset(seeds)
        self._watch.note_reset()


def streams_of(group: EnvGroup) -> list[streams.Stream]:
    """The generators that a group's envs have drawn from since they began."""
    watch = group._watch if isinstance(group, EnvCopies) else None
    return watch.streams() if watch else []


def own_shared_generators(group: EnvGroup, seed: int) -> contextlib.AbstractContextManager[None]:
    """A scope in which a group's draws do not advance generators that it shares with other envs."""
    return streams.own_shared_generators(group.envs if isinstance(group, EnvList) else [], seed)
