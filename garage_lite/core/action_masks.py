"""Action masks, which say which actions are allowed now.

An action has one or more entries, and each entry has several choices. A mask is one flat row with a
1 for each allowed choice. For `MultiDiscrete([2, 3])`, the mask [1, 0, 0, 1, 1] allows 0 for the
first entry, and 1 or 2 for the second.
"""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from garage_lite import spaces
from garage_lite.core.env_spec import ACTION_MASK, EnvSpec
from garage_lite.core.errors import ConfigError, EnvError
from garage_lite.spaces.base import to_array

#: The action spaces that can have a mask.
MASKABLE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
MASKABLE_NAMES = "MultiBinary, Discrete or MultiDiscrete"


def choice_spans(space: spaces.Space) -> list[tuple[int, int]]:
    """Where each entry's choices begin and end in a mask. A binary entry has two: off and on."""
    if isinstance(space, spaces.Discrete):
        return [(0, int(space.n))]
    if isinstance(space, spaces.MultiBinary):
        sizes = [2] * space.flat_dim
    elif isinstance(space, spaces.MultiDiscrete):
        sizes = space.nvec.ravel().tolist()
    else:
        raise TypeError(f"Only {MASKABLE_NAMES} actions have choices, and {space} has none.")
    return list(itertools.pairwise([0, *itertools.accumulate(sizes)]))


class MaskLayout:
    """Reads and checks the masks of one action space.

    Attributes:
        choices: The values that each entry can take.
        sizes: The number of choices of each entry.
        size: The length of a mask.
        spans: Where each entry's choices begin and end in a mask.
    """

    __slots__ = ("_lowest", "_offsets", "choices", "size", "sizes", "space", "spans")

    def __init__(self, space: object) -> None:
        if not isinstance(space, MASKABLE):
            raise ConfigError(f"An action mask needs {MASKABLE_NAMES} actions, not {space}.")
        self.space = space
        self.spans = choice_spans(space)
        self.sizes = [high - low for low, high in self.spans]
        self.size = sum(self.sizes)
        self._offsets = np.array([low for low, _ in self.spans])
        starts = [0] * space.flat_dim if isinstance(space, spaces.MultiBinary) else space.start
        self._lowest = np.ravel(starts).astype(np.int64)
        self.choices = [*map(range, self._lowest, self._lowest + self.sizes)]

    @property
    def advice(self) -> str:
        """What a mask holds, for error messages."""
        if not isinstance(self.space, spaces.MultiBinary):
            return f"Give one entry for each choice of {self.space}, in a row."
        return (
            f"Give one entry for each choice of {self.space}: for each switch in turn, whether it "
            "may be off and whether it may be on. From Gymnasium's form m, in which 0 is off, 1 is "
            "on and 2 is either, that is np.stack([m != 1, m != 0], -1).ravel()."
        )

    def read(self, given: object, name: str) -> np.ndarray:
        """Convert an env's mask to a new, flat int8 row.

        The mask may be flat already, or have one part for each entry, as Gymnasium's masks do.
        Errors call it `name`.
        """
        rows = list(_rows(given))
        lengths = [len(row) for row in rows]
        if sum(lengths) != self.size:
            raise EnvError(
                f"{name} must have {self.size} entries, but has {sum(lengths)}. {self.advice}"
            )
        if len(rows) > 1 and not self._may_be_cut_into(lengths):
            raise EnvError(
                f"{name} has parts of the lengths {lengths}, but the entries of {self.space} have "
                f"{self.sizes} choices: give one part for each entry, or join them in one row."
            )
        return self._as_flags(rows[0] if len(rows) == 1 else np.concatenate(rows), name)

    def check(self, masks: ArrayLike, name: str, needs_action: ArrayLike = True) -> None:
        """Raise `EnvError` if a flat mask, or one in a batch, leaves an entry with no choice.

        Args:
            needs_action: A flag, or one for each mask. It is false at an episode's end, where a
                mask may allow nothing.
        """
        flags = self._as_flags(to_array(masks), name)
        if flags.ndim == 1:  # Bytes are many times faster than NumPy on so few values.
            row = flags.tobytes()
            if not needs_action or all(1 in row[low:high] for low, high in self.spans):
                return
        is_stuck = ~self._has_choice(flags) & np.asarray(needs_action)[..., None]
        if is_stuck.any():
            entry = np.argwhere(is_stuck)[0, -1]
            what = "no action" if len(self.sizes) == 1 else f"no choice for entry {entry}"
            raise EnvError(
                f"{name} allows {what}, but the episode goes on: allow at least one, such as a "
                "move that does nothing, or end the episode."
            )

    def are_legal(self, masks: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Whether each action of a batch obeys its mask.

        If a mask leaves an entry with no choice, all of its choices count as allowed, as they do in
        a policy.
        """
        flags = np.asarray(masks) > 0
        choices = np.reshape(actions, (len(flags), -1)).astype(np.int64) - self._lowest
        is_inside = (choices >= 0) & (choices < self.sizes)
        is_open = np.take_along_axis(flags, self._offsets + np.where(is_inside, choices, 0), 1)
        return np.asarray((is_inside & (is_open | ~self._has_choice(flags))).all(axis=1))

    def sample(self, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A uniformly random legal action for each mask of a batch."""
        return self.best(rng.random(np.shape(masks)), masks)

    def best(self, scores: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """For each row, the action whose entries are the legal choices with the highest scores."""
        scores = np.where(np.asarray(masks) > 0, scores, -np.inf)
        choices = np.stack([scores[:, low:high].argmax(axis=1) for low, high in self.spans], 1)
        return (choices + self._lowest).reshape(-1, *self.space.shape).astype(self.space.dtype)

    def _has_choice(self, flags: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(flags, self._offsets, axis=-1)

    def _may_be_cut_into(self, lengths: list[int]) -> bool:
        """Whether parts of these lengths fit the entries. A `Discrete` takes any, as of a board."""
        if isinstance(self.space, spaces.MultiBinary):
            return lengths == self.sizes
        ends = {high for _, high in self.spans}
        return len(self.sizes) == 1 or ends.issuperset(itertools.accumulate(lengths))

    @staticmethod
    def _as_flags(masks: np.ndarray, name: str) -> np.ndarray:
        # The fast path, for bool, int8 and uint8: no byte is left once the 0s and 1s are deleted.
        if masks.dtype.char in "?bB" and not masks.tobytes().translate(None, b"\0\1"):
            return masks.astype(np.int8)
        is_flag = (masks == 0) | (masks == 1)
        if not is_flag.all():
            raise EnvError(
                f"{name} holds {masks[~is_flag].tolist()[0]!r}: give 1 or True for each legal "
                "choice, and 0 or False for the others."
            )
        return (masks == 1).astype(np.int8)


def observed_mask(observation_space: object, action_space: object) -> MaskLayout | None:
    """The layout of the mask in a Dict observation. None if it has none that fits the actions."""
    mask_space = _mask_space(observation_space)
    if mask_space is None or not isinstance(action_space, MASKABLE):
        return None
    layout = MaskLayout(action_space)
    return layout if mask_space.shape == (layout.size,) else None


def has_action_mask(spec: EnvSpec) -> bool:
    """Whether the observations hold an action mask.

    Raises:
        ConfigError: If they hold one that does not fit the actions.
    """
    space, actions = spec.observation_space, spec.action_space
    mask_space = _mask_space(space)
    if mask_space is None:
        return False
    if observed_mask(space, actions) is None:
        advice = f"A mask needs {MASKABLE_NAMES} actions, and one entry for each choice."
        if isinstance(actions, MASKABLE):
            advice = MaskLayout(actions).advice
        raise ConfigError(
            f"The observation's {ACTION_MASK} is {mask_space}, but the actions are "
            f"{actions}. {advice} Rename the key if it is not a mask."
        )
    return True


def require_legal(layout: MaskLayout, masks: np.ndarray, actions: np.ndarray, by: object) -> None:
    """Raise `ConfigError` if `by`, a policy or an exploration, chose an action that is masked."""
    is_legal = layout.are_legal(masks, actions)
    if not is_legal.all():
        row = int(is_legal.argmin())
        raise ConfigError(
            f"{type(by).__name__} chose the action {actions[row]}, which the {ACTION_MASK} "
            f"{masks[row]} rules out. Make it obey the mask, as the built-in categorical policies, "
            "Q-functions and EpsilonGreedy do."
        )


def _mask_space(observation_space: object) -> spaces.Space | None:
    if isinstance(observation_space, spaces.Dict):
        return observation_space.spaces.get(ACTION_MASK)
    return None


def _rows(given: object) -> Iterator[np.ndarray]:
    """The innermost rows of an array, or of arrays and lists that are nested."""
    if isinstance(given, Mapping):
        given = list(given.values())
    if isinstance(given, list | tuple) and not all(map(np.isscalar, given)):
        for part in given:
            yield from _rows(part)
    elif given is not None:
        array = to_array(given)
        if array.ndim == 1:
            yield array
        elif array.size:
            array = np.atleast_1d(array.squeeze())
            yield from array.reshape(-1, array.shape[-1])
