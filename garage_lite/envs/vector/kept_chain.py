"""The state of a chain of layers that no `GymEnv` wraps: a vector env, or one of its envs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from garage_lite.core import State
from garage_lite.envs import chain, changes, twins
from garage_lite.envs.scores import RewardTap
from garage_lite.envs.state import Segment


class KeptChain:
    """Saves and restores a chain of layers, and keeps what the user changed between runs.

    Args:
        tap: Adds up the env's own rewards, if a wrapper rescales them.
        make_another: Makes one more env in the way that this one was made.
    """

    def __init__(
        self, env: Any, tap: RewardTap | None, make_another: Callable[[], object] | None = None
    ) -> None:
        self.env, self.tap, self._make_another = env, tap, make_another
        self._starting_values: np.ndarray | None = None
        self._is_from_snapshot = False
        Segment(env)  # Starts the recording that some simulators need from their first reset on.

    def note_starting_values(self) -> None:
        """Record the env's parameters, once. A restore compares with them to find later edits."""
        if self._starting_values is None:
            self._set_starting_values([changes.Record.of(self.env)])

    def note_from_snapshot(self) -> None:
        """Record that the env itself came from a snapshot, and not from the user's script."""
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
            # Mark the env only during the merge, or later states would copy the mark elsewhere.
            if self._is_from_snapshot:
                changes.note_from_snapshot(self.env)
            self._set_starting_values(merge.finish())
            chain.attributes(self.env).pop("_is_from_snapshot", None)
        if self.tap is not None:
            self.tap.total = state["raw_return"]

    def _remake(self, env: object) -> object:
        return None if self._make_another is None else self._make_another()

    def _set_starting_values(self, records: list[changes.Record]) -> None:
        self._starting_values = changes.pack(records)
        twins.note_sampled(self.env)
