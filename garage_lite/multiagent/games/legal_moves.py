"""Converts between lists of legal moves, which games give, and masks, which networks take.

For `Discrete` actions the list holds the moves, as in `[0, 2]`. For `MultiDiscrete` and
`MultiBinary` actions it holds the legal values of each entry, as in `[[0, 2], [1]]`.
"""

import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from garage_lite import spaces
from garage_lite.core.action_masks import MaskLayout
from garage_lite.core.protocols import Action

#: A list of legal moves, or None if every action is allowed.
LegalActions: TypeAlias = Sequence[Action] | None

layout_of = functools.lru_cache(maxsize=64)(MaskLayout)


def from_mask(space: spaces.Space, given: object, name: str) -> Sequence[Action]:
    """The moves that a mask allows. `name` says whose mask it is, in an error."""
    layout = layout_of(space)
    mask = layout.read(given, name)
    if isinstance(space, spaces.Discrete):
        return tuple((np.flatnonzero(mask) + space.start).tolist())
    return tuple(
        tuple((np.flatnonzero(mask[low:high]) + choices.start).tolist())
        for (low, high), choices in zip(layout.spans, layout.choices, strict=True)
    )


def masks(space: spaces.Space, legal: Sequence[LegalActions]) -> np.ndarray:
    """A batch of masks, with a row for each list of legal moves."""
    layout = layout_of(space)
    is_discrete = isinstance(space, spaces.Discrete)
    flags = bytearray(len(legal) * layout.size)  # Much faster than NumPy, one entry at a time.
    entries: Sequence[Sequence[int]]
    for row, moves in enumerate(legal):
        if moves is None:
            entries = layout.choices
        elif is_discrete:
            entries = [moves]
        else:
            entries = moves
        # Not strict, because the list is empty once the game is over.
        for values, (low, _), choices in zip(entries, layout.spans, layout.choices, strict=False):
            offset = row * layout.size + low - choices.start
            for value in values:
                flags[offset + value] = 1
    return np.ndarray((len(legal), layout.size), np.int8, flags)


def allows(space: spaces.Space, legal: LegalActions, action: Action) -> bool:
    """Whether an action is legal. It must be known to be in its space."""
    if legal is None:
        return True
    return bool(layout_of(space).are_legal(masks(space, [legal]), np.array([action]))[0])


def why_invalid(space: spaces.Space, legal: Sequence[Action]) -> str | None:
    """What is wrong with a list of legal moves, worded to follow "player 0". None if nothing."""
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
