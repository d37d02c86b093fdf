"""The state of a chain of layers that no `GymEnv` wraps: a vector env, or one of its envs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from garage_lite.core import State
from garage_lite.envs import chain, changes, twins
from garage_lite.envs.scores import RewardTap
from garage_lite.envs.state import Segment


class KeptChain:
    """Saves and restores it, keeping what the user has changed in it between runs.

    Args:
        tap: What adds up the env's own rewards, if a wrapper rescales them.
        make_another: Makes one more env as this one was made.
    """

    def __init__(
        self, env: Any, tap: RewardTap | None, make_another: Callable[[], Any] | None = None
    ) -> None:
        self.env, self.tap, self._make_another = env, tap, make_another
        self._starting_values: np.ndarray | None = None
        self._is_from_snapshot = False
        Segment(env)  # Starts the recording that some simulators need from their first reset on.

    def note_starting_values(self) -> None:
        if self._starting_values is None:
            self._begin_with([changes.Record.of(self.env)])

    def note_from_snapshot(self) -> None:
        self._is_from_snapshot = True

    def get_state(self) -> State:
        return {
            "env": Segment(self.env).get_state(),
            "raw_return": None if self.tap is None else self.tap.total,
            "starting_values": self._starting_values,
        }

    def set_state(self, state: State) -> None:
        stored, own = map(changes.unpack, (state["starting_values"], self._starting_values))
        merge = changes.Merge([self.env], stored, own, self._remake)
        try:
            Segment(self.env).set_state(state["env"])
        finally:
            # The mark lasts only for the merge, or later states would carry it to other envs.
            if self._is_from_snapshot:
                changes.note_from_snapshot(self.env)
            self._begin_with(merge.finish())
            chain.attributes(self.env).pop("_is_from_snapshot", None)
        if self.tap is not None:
            self.tap.total = state["raw_return"]

    def _remake(self, env: Any) -> Any:
        return None if self._make_another is None else self._make_another()

    def _begin_with(self, records: list[changes.Record]) -> None:
        self._starting_values = changes.pack(records)
        twins.note_sampled(self.env)
