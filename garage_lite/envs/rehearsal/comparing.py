"""Whether a restored env goes on as the original does, and which of its parts is to blame."""

import copy
import math
import numbers
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from garage_lite.core import Stateful, seeding
from garage_lite.core.protocols import Action
from garage_lite.envs import chain, contents, generators, shared
from garage_lite.envs.contents import Route
from garage_lite.envs.gym_env import GymEnv

#: For each part of an env by name: a text that changes with its value, and whether that value is
#: numeric (a number, an array or a generator).
Description: TypeAlias = dict[str, tuple[str, bool]]


class Loss(NamedTuple):
    """What a restore has lost.

    Attributes:
        attribute: The attribute that was not restored, if it is known.
        has_effect: Whether the restored env took other steps than the original.
    """

    attribute: str | None
    has_effect: bool

    def __str__(self) -> str:
        if self.attribute is None:
            return (
                "A restored copy takes other steps than the original. Look for state that is kept "
                "outside its attributes, and for random numbers that do not come from a generator "
                "that it holds."
            )
        effect = " takes other steps than the original, and" if self.has_effect else ""
        return (
            f"A restored copy{effect} lacks the value of {self.attribute}. Make the env's "
            "get_state or __getstate__ keep it."
        )


def describe_env(env: object) -> Description:
    """Describe the attributes of the layers that are not ours, from the base env outwards."""
    layers = list(chain.layers(env))
    roots = [
        ((type(layer).__name__, step), value)
        for layer in reversed(layers)
        if not isinstance(layer, Stateful)
        for step, value in contents.parts_of(layer)
    ]
    return describe(roots, layers)


def describe(roots: Iterable[tuple[Route, object]], left_out: Iterable[object] = ()) -> Description:
    found: Description = {}
    for route, value in contents.walk(roots, left_out=left_out, with_atoms=True):
        is_number = isinstance(value, numbers.Number | np.ndarray)
        name = "".join(route)
        if not (isinstance(value, float) and is_clock(name)):
            found[name] = shared.describe(value), is_number or generators.is_generator(value)
    return found


def is_clock(name: str) -> bool:
    """Whether a value of this name is likely to be read from a clock, and so never to repeat."""
    return any(word in name.lower() for word in ("time", "seconds", "clock", "duration", "fps"))


def differing(first: Description, second: Description) -> Iterator[str]:
    """The names of the parts that differ, and then of those that `second` lacks."""
    yield from (name for name in first if name in second and first[name][0] != second[name][0])
    yield from (name for name in first if name not in second)


def lasting(names: Iterable[str], first: Description, second: Description) -> list[str]:
    """The names whose numeric values still differ. By now a cache or scratch array would agree."""
    both = (name for name in names if name in first and name in second)
    return [name for name in both if first[name][1] and first[name] != second[name]]


def play(env: GymEnv, actions: Iterable[Action], deadline: float = math.inf) -> list[np.ndarray]:
    """Take these actions, and return each step's results as one array. None stands for a reset."""
    shown = []
    for action in actions:
        row: list[Any] = [True]  # A row's last entry says whether to reset.
        if action is not None:
            observation, reward, terminal, timeout, _ = env.step_values(copy.deepcopy(action))
            row = [env.observation_space.flatten(observation), reward, terminal or timeout]
        if row[-1]:
            row.append(env.observation_space.flatten(env.reset()[0]))
        shown.append(np.hstack(row))
        if time.monotonic() > deadline:
            break
    return shown


def random_actions(env: GymEnv, count: int, seed: int) -> list[Action]:
    space = copy.deepcopy(env.action_space)
    space.seed(seed)
    return [space.sample() for _ in range(count)]


def find_loss(
    env: GymEnv,
    other: GymEnv,
    n_steps: int,
    *,
    checkpoint: Callable[[], Callable[[], None]] | None = None,
    seconds: float = math.inf,
) -> Loss | None:
    """Give the state of a running env to another, and step both, through a reset too.

    Raises `StateError` if the state cannot be taken or given.

    Args:
        checkpoint: Returns a function that restores what the two envs share, as a resume does.
        seconds: How long the original may take for its steps.
    """
    state, before = env.get_state(), describe_env(env)
    global_state, go_back = seeding.get_global_state(), checkpoint and checkpoint()
    actions = random_actions(env, n_steps, seed=1)
    actions.insert(n_steps * 2 // 3, None)
    expected = play(env, actions, time.monotonic() + seconds)
    if go_back:
        go_back()
    other.set_state(state)
    lost = list(differing(before, describe_env(other)))
    seeding.set_global_state(global_state)
    try:
        shown = play(other, actions[: len(expected)])
    except Exception:  # The original took these steps, so the copy lacks something.
        return Loss(next(iter(lost), None), has_effect=True)
    still_lost = lasting(lost, describe_env(env), describe_env(other))
    pairs = zip(expected, shown, strict=True)
    if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
        return Loss(next(iter(still_lost or lost), None), has_effect=True)
    return Loss(still_lost[0], has_effect=False) if still_lost else None
