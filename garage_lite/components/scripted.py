"""Policies that learn nothing: they follow a list or a table, or act at random."""

import abc
import copy
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from typing import Any, TypeAlias

import numpy as np

from garage_lite import spaces
from garage_lite.components.policy import Info, Policy
from garage_lite.core import ConfigError, Tensor, configurable, tree
from garage_lite.core.action_masks import MaskLayout, has_action_mask, require_legal
from garage_lite.core.env_spec import ACTION_MASK, check_env_spec
from garage_lite.core.protocols import Action
from garage_lite.core.tree import Tree
from garage_lite.spaces.base import ArraySpace, to_array
from garage_lite.spaces.nested import map_spaces

#: All numbers of one observation, by which `ScriptedPolicy` looks up its action.
_Key: TypeAlias = tuple[int, ...]


@configurable
class _WeightlessPolicy(Policy):
    def _set_up(self) -> None:
        check_env_spec(self, self.env_spec)
        super()._set_up()
        self._mask_layout = (
            MaskLayout(self.action_space) if has_action_mask(self.env_spec) else None
        )

    @property
    def _only_acts(self) -> bool:
        """False, as it has its own `act`. So a subclass's `get_action` can call its base's."""
        return False


@configurable
class UniformRandomPolicy(_WeightlessPolicy):
    """Takes every legal action with the same chance, even when asked to be deterministic."""

    def _set_up(self) -> None:
        super()._set_up()
        for part in tree.leaves(_parts(self.action_space)):
            if isinstance(part, spaces.Box) and not part.is_bounded():
                raise ConfigError(
                    f"{self.name} cannot draw uniformly from {part}: give the actions bounds."
                )

    def act(
        self,
        observations: Tree,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
        with_info: bool = False,
        memory: Tensor = None,
    ) -> tuple[Tree, Info]:
        if self._mask_layout is not None:
            return self._mask_layout.sample(observations[ACTION_MASK], rng), {}
        n_envs = tree.length(observations)
        return map_spaces(lambda part: _draw(part, n_envs, rng), self.action_space), {}


@configurable
class _ListedPolicy(_WeightlessPolicy):
    """Keeps a table of actions and infos. A subclass chooses a row of it for each env."""

    actions: Any = field(kw_only=False)
    agent_infos: Any = None
    clip_actions: bool = True

    def act(
        self,
        observations: Tree,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
        with_info: bool = False,
        memory: Tensor = None,
    ) -> tuple[Tree, Info]:
        rows = self._choose_rows(observations, memory)
        actions = tree.index(self._action_rows, rows)
        if self._mask_layout is not None:
            require_legal(self._mask_layout, observations[ACTION_MASK], actions, self)
        return actions, tree.index(self._info_rows, rows) if with_info else {}

    @abc.abstractmethod
    def _choose_rows(self, observations: Tree, memory: np.ndarray) -> np.ndarray: ...

    def _keep_rows(self, actions: list[Action], infos: Sequence[object] | None) -> None:
        if not actions:
            raise ConfigError(f"{self.name} needs at least one action.")
        try:
            batch = self.action_space.batch(actions)
            self._action_rows = tree.map_leaves(_as_actions, _parts(self.action_space), batch)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{self.name}'s actions do not fit the env. {error}") from None
        if infos is not None and len(infos) != len(actions):
            raise ConfigError(
                f"{self.name} has {len(actions)} actions and {len(infos)} agent_infos: give one "
                "dict for each action."
            )
        self._info_rows = {} if infos is None else _stacked(infos)


@configurable
class FixedPolicy(_ListedPolicy):
    """Takes a list of actions in order, from the first again in each episode of each env.

    Attributes:
        actions: One for each step. An episode that needs more is an error.
        agent_infos: A dict of numbers for each step, which it gives as its info.
        clip_actions: False passes on actions beyond their bounds.
    """

    def _set_up(self) -> None:
        super()._set_up()
        self.actions = _as_list("actions", self.actions)
        if self.agent_infos is not None:
            self.agent_infos = _as_list("agent_infos", self.agent_infos)
        self._keep_rows(self.actions, self.agent_infos)
        if isinstance(self._action_rows, np.ndarray):  # One array is the most compact in a file.
            self.actions = self._action_rows

    @property
    def memory_size(self) -> int:
        """It remembers how many steps the episode has had."""
        return 1

    def _choose_rows(self, observations: Tree, memory: np.ndarray) -> np.ndarray:
        steps, n_actions = memory[:, 0].astype(np.int64), tree.length(self._action_rows)
        if (steps >= n_actions).any():
            raise ConfigError(
                f"{self.name} has used up its {n_actions} actions. Give it more, or end episodes "
                f"with max_episode_length={n_actions}. Outside a sampler, reset() starts it again."
            )
        memory += 1
        return steps


@configurable
class ScriptedPolicy(_ListedPolicy):
    """Looks up the action for each observation, which must consist of whole numbers.

    Attributes:
        actions: A dict from observations to actions. A key is a number, or a tuple of all the
            observation's numbers, less its action mask. A list has the keys 0, 1, 2 and so on.
        agent_infos: A dict of numbers under each of the same keys, which it gives as its info.
        clip_actions: False passes on actions beyond their bounds.
    """

    def _set_up(self) -> None:
        super()._set_up()
        parts = tree.leaves(self._without_mask(_parts(self.observation_space)))
        if not parts or any(part.dtype.kind == "f" for part in parts):
            raise ConfigError(
                f"{self.name} looks up observations of whole numbers, not those of "
                f"{self.observation_space}. For a rule, subclass garage_lite.components.Policy "
                "and write get_action."
            )
        size = sum(part.zeros().size for part in parts)
        actions = _as_table("actions", self.actions, size)
        infos = None
        self.actions = _copy_of_table(self.actions)
        if self.agent_infos is not None:
            table = _as_table("agent_infos", self.agent_infos, size)
            if unmatched := sorted(table.keys() ^ actions.keys()):
                raise ConfigError(
                    f"Only one of actions and agent_infos has the key {_shown(unmatched[0])}: "
                    "give both the same keys."
                )
            self.agent_infos = _copy_of_table(self.agent_infos)
            infos = [table[key] for key in actions]
        self._keep_rows([*actions.values()], infos)
        self._row_of = {key: row for row, key in enumerate(actions)}

    def _choose_rows(self, observations: Tree, memory: np.ndarray) -> np.ndarray:
        in_order = tree.map_leaves(lambda _, x: x, _parts(self.observation_space), observations)
        columns = [x.reshape(len(x), -1) for x in tree.leaves(self._without_mask(in_order))]
        keys = map(tuple, np.concatenate(columns, axis=1).tolist())
        try:
            return np.array([self._row_of[key] for key in keys])
        except KeyError as error:
            raise ConfigError(
                f"{self.name} has no action for the observation {_shown(error.args[0])}: add one."
            ) from None

    def _without_mask(self, parts: Tree) -> Tree:
        return parts if self._mask_layout is None else {**parts, ACTION_MASK: None}


def _parts(space: spaces.Space) -> Tree:
    """The spaces of single arrays, nested as the values of the space are."""
    return map_spaces(lambda part: part, space)


def _draw(space: ArraySpace, n_envs: int, rng: np.random.Generator) -> np.ndarray:
    shape = (n_envs, *space.shape)
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        share = rng.random(shape)  # Not `rng.uniform`, in which `high - low` could overflow.
        return space.clip((1 - share) * space.low + share * space.high)
    return rng.integers(*_range_of(space), shape, space.dtype, endpoint=True)


def _range_of(space: ArraySpace) -> tuple[Tensor, Tensor]:
    """The lowest and the highest values of a space of whole numbers."""
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + (space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + (space.nvec - 1)
    return 0, 1  # A `MultiBinary`.


def _as_actions(space: ArraySpace, given: np.ndarray) -> np.ndarray:
    """A checked copy in the space's dtype. Floats may lie beyond the bounds until they are used."""
    if given.dtype.kind not in "biuf" or not np.isfinite(given).all():
        raise ValueError("They must be finite numbers.")
    if space.dtype.kind != "f":
        low, high = _range_of(space)
        if (is_outside := (given < low) | (given > high) | (given % 1 != 0)).any():
            raise ValueError(f"{given[np.nonzero(is_outside)[0][0]]} is not in {space}.")
    return given.astype(space.dtype)


def _stacked(infos: Sequence[Any]) -> Info:
    try:
        if all(isinstance(info, Mapping) and info.keys() == infos[0].keys() for info in infos):
            rows = {key: np.stack([to_array(info[key]) for info in infos]) for key in infos[0]}
            if all(array.dtype.kind in "biuf" for array in rows.values()):
                return rows
    except ValueError:  # The shapes differ.
        pass
    raise ConfigError(
        "agent_infos must be dicts with the same keys, each for numbers of one shape. The first "
        f"is {infos[0]!r}."
    )


def _as_list(name: str, values: object, expected: str = "a list") -> list[object]:
    """A deep copy of a sequence or an array, as a list."""
    if isinstance(values, np.ndarray) and values.ndim:
        return copy.deepcopy(list(values))
    if isinstance(values, Sequence) and not isinstance(values, str):
        return copy.deepcopy(list(values))
    raise ConfigError(f"{name} must be {expected}, not a {type(values).__name__}.")


def _as_table(name: str, values: object, size: int) -> dict[_Key, object]:
    """A list or a dict as a dict whose keys are tuples of `size` integers."""
    if not isinstance(values, Mapping):
        values = dict(enumerate(_as_list(name, values, "a list or dict")))
    table = {}
    for key, value in values.items():
        entries = tree.leaves(key)
        if len(entries) != size or not all(isinstance(x, numbers.Integral) for x in entries):
            ending = "number" if size == 1 else "numbers: pass a dict whose keys are such tuples"
            raise ConfigError(
                f"{name} has the key {key!r}, but an observation is {size} whole {ending}."
            )
        table[tuple(map(int, entries))] = value
    return table


def _copy_of_table(values: Iterable[object]) -> Iterable[object]:
    """A copy as a plain array, dict or list, which files can hold without a pickle."""
    if isinstance(values, np.ndarray):
        return values.copy()
    return copy.deepcopy(dict(values) if isinstance(values, Mapping) else list(values))


def _shown(key: _Key) -> object:
    return key[0] if len(key) == 1 else key
