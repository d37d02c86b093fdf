"""Legal moves as games list them, and as the masks that networks take.

`Discrete` moves are listed as they are. For `MultiDiscrete` and `MultiBinary` actions, the list has
the legal values of each entry.
"""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from garage_lite import spaces
from garage_lite.core.action_masks import MaskLayout

#: None allows every action.
Legal: TypeAlias = Sequence[Any] | None

layout_of = functools.lru_cache(maxsize=64)(MaskLayout)


def from_mask(space: Any, given: Any, name: str) -> Sequence[Any]:
    layout = layout_of(space)
    mask = layout.read(given, name)
    if isinstance(space, spaces.Discrete):
        return tuple((np.flatnonzero(mask) + space.start).tolist())
    return tuple(
        tuple((np.flatnonzero(mask[low:high]) + choices.start).tolist())
        for (low, high), choices in zip(layout.spans, layout.choices, strict=True)
    )


def masks(space: Any, legal: Sequence[Legal]) -> np.ndarray:
    """A row for each list of legal moves."""
    layout, is_discrete = layout_of(space), isinstance(space, spaces.Discrete)
    flags = bytearray(len(legal) * layout.size)
    for row, moves in enumerate(legal):
        entries = layout.choices if moves is None else [moves] if is_discrete else moves
        # After a true end there are no entries.
        for values, (low, _), choices in zip(entries, layout.spans, layout.choices, strict=False):
            offset = row * layout.size + low - choices.start
            for value in values:
                flags[offset + value] = 1
    return np.ndarray((len(legal), layout.size), np.int8, flags)


def allows(space: Any, legal: Legal, action: Any) -> bool:
    """Whether an action of several entries, which is in its space, is legal."""
    if legal is None:
        return True
    return bool(layout_of(space).are_legal(masks(space, [legal]), np.array([action]))[0])


def problem_with(space: Any, legal: Sequence[Any]) -> str | None:
    """Why a player cannot move by this list, as the end of a sentence about that player."""
    if not len(legal):
        return "is to move but has no legal move"
    if isinstance(space, spaces.Discrete):
        if min(legal) - int(space.start) >= 0 and max(legal) - int(space.start) < space.n:
            return None
        return f"has the legal moves {list(legal)}, which are not all in {space}"
    entries = layout_of(space).choices
    if len(legal) != len(entries) or not all(map(np.iterable, legal)):
        return f"has the legal moves {legal}: list the legal values of each entry of {space}"
    for entry, (values, choices) in enumerate(zip(legal, entries, strict=True)):
        if not len(values):
            return f"is to move but has no legal value for entry {entry} of its action"
        if not all(value in choices for value in values):
            return f"has the legal values {list(values)} for entry {entry}, not all in {space}"
    return None
