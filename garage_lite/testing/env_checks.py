"""Finds the faults of an env before they cost a training run."""

import contextlib
import copy
import functools
import itertools
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from garage_lite import spaces
from garage_lite.core import GarageLiteError, StateError, tree
from garage_lite.core.protocols import EnvSource, Observation
from garage_lite.envs import GymEnv, as_gym_env
from garage_lite.envs.rehearsal.comparing import find_loss
from garage_lite.envs.shared import SharedState
from garage_lite.envs.tasks.distribution import set_any_task
from garage_lite.sampler.env_source import new_env
from garage_lite.spaces.base import ArraySpace
from garage_lite.spaces.nested import NestedSpace, map_spaces

_STEPS_TO_COMPARE = 50
_LARGE = 1e3


class Finding(NamedTuple):
    """A fault of an env. An error stops or ruins training, and any other finding is a warning."""

    message: str
    is_error: bool = False


def check_env(env: EnvSource, *, n_steps: int = 2000) -> list[Finding]:
    """Take random steps in copies of an env, and list what is wrong with it, errors first.

    Args:
        env: An env, a Gymnasium id, or a function that makes an env.
    """
    findings: dict[str, Finding] = {}
    with contextlib.closing(_RandomPlayer(env)) as player:
        try:
            for topic, finding in _examine(player, env, n_steps):
                findings.setdefault(topic, finding)
        except GarageLiteError as error:
            findings["failure"] = Finding(f"{player.place}: {error}", is_error=True)
        except Exception as error:
            trace = "".join(traceback.format_exception(error)).rstrip()
            findings["failure"] = Finding(f"{player.place}, it raised:\n{trace}", is_error=True)
    return sorted(findings.values(), key=lambda finding: not finding.is_error)


class _RandomPlayer:
    """Steps an env at random, and starts a new episode when one ends."""

    def __init__(self, source: EnvSource) -> None:
        self.env: GymEnv = as_gym_env(new_env(source))
        self.actions = copy.deepcopy(self.env.action_space)
        #: What the env is doing now, as the start of a sentence in a finding.
        self.place = "At reset"
        self.n_episodes = 0

    def start(self) -> Observation:
        self.place = "In sample_tasks(1) and set_task"
        set_any_task(self.env)
        self.place = "At reset"
        self.actions.seed(0)
        return self.env.reset(seed=0)[0]

    def play(self, n_steps: int) -> Iterator[tuple[Observation, float]]:
        for step in range(1, n_steps + 1):
            self.place = f"At step {step}"
            observation, reward, terminal, timeout, _ = self.env.step_values(self.actions.sample())
            yield observation, reward
            if terminal or timeout:
                self.n_episodes += 1
                self.place = f"At the reset after step {step}"
                yield self.env.reset()[0], 0.0

    def trace(self) -> np.ndarray:
        """The flat observation and the reward of each of a few steps, as rows."""
        space = self.env.observation_space
        steps = self.play(_STEPS_TO_COMPARE)
        return np.array([np.append(space.flatten(seen), reward) for seen, reward in steps])

    def close(self) -> None:
        self.env.close()


def _examine(
    player: _RandomPlayer, source: EnvSource, n_steps: int
) -> Iterator[tuple[str, Finding]]:
    """Yield each finding with its topic. Only the first finding of a topic is reported."""
    yield from _examine_spaces(player.env)
    rewards = set()
    for observation, reward in itertools.chain([(player.start(), 0.0)], player.play(n_steps)):
        found = list(_examine_values(player, observation, reward))
        yield from found
        if any(finding.is_error for _, finding in found):
            return
        rewards.add(reward)
    if not player.n_episodes and player.env.spec.max_episode_length is None:
        message = f"No episode ended in {n_steps} steps and there is no time limit, so returns "
        yield "endless", Finding(message + "may never be reported. Set max_episode_length.")
    if rewards == {0.0}:
        yield "unrewarded", Finding(f"Every reward in {n_steps} random steps was 0.")
    with contextlib.closing(_RandomPlayer(source)) as other:
        yield from _examine_repeatability(player, other)


def _examine_spaces(env: GymEnv) -> Iterator[tuple[str, Finding]]:
    def is_unbounded(space: ArraySpace) -> bool:
        return isinstance(space, spaces.Box) and not space.is_bounded()

    def is_unmarked(space: ArraySpace) -> bool:
        is_picture = space.dtype == np.uint8 and len(space.shape) == 3
        return is_picture and not isinstance(space, spaces.Image)

    if any(tree.leaves(map_spaces(is_unbounded, env.action_space))):
        message = "The actions are unbounded, so policies that squash them cannot be used."
        yield "unbounded", Finding(message)
    if any(tree.leaves(map_spaces(is_unmarked, env.observation_space))):
        yield "pixels", Finding("If the observations are pixels, pass is_image=True to GymEnv.")


def _examine_values(
    player: _RandomPlayer, observation: Observation, reward: float
) -> Iterator[tuple[str, Finding]]:
    if not np.isfinite(reward):
        yield "reward", Finding(f"{player.place}, the reward is {reward}.", is_error=True)
    elif abs(reward) > _LARGE:
        yield "scale", Finding(f"{player.place}, the reward is {reward:.3g}. Scale rewards down.")
    for name, space, value in _parts("observation", player.env.observation_space, observation):
        if not np.isfinite(value).all():
            yield name, Finding(f"{player.place}, the {name} is NaN or infinite.", is_error=True)
        elif space.dtype.kind != "f" and not np.array_equal(value.astype(space.dtype), value):
            message = f"{player.place}, the {name} does not fit the declared dtype {space.dtype}."
            yield name, Finding(message, is_error=True)
        elif value.astype(space.dtype) not in space:
            message = f"{player.place}, the {name} is outside {space}: {_brief(value)}."
            yield f"{name} bounds", Finding(message, is_error=not isinstance(space, spaces.Box))


def _examine_repeatability(
    player: _RandomPlayer, other: _RandomPlayer
) -> Iterator[tuple[str, Finding]]:
    traces = []
    shared = SharedState([player.env])
    for each in (player, other):
        each.start()
        traces.append(each.trace())
    if not np.array_equal(traces[0], traces[1], equal_nan=True):
        message = "Two envs reset with one seed behave differently, so runs cannot be repeated. "
        yield "seed", Finding(message + "Call super().reset(seed=seed) and use self.np_random.")
        return

    def checkpoint() -> Callable[[], None]:
        return functools.partial(shared.set_state, shared.get_state())

    player.place = "After a restore"
    try:
        other.start()
        loss = find_loss(player.env, other.env, _STEPS_TO_COMPARE, checkpoint=checkpoint)
    except StateError as error:
        yield "state", Finding(f"A resumed run will start new episodes. {error}")
        return
    if loss is not None:
        yield "state", Finding(f"A resumed run will not go on exactly. {loss}")


def _parts(
    name: str, space: spaces.Space, value: Observation
) -> Iterator[tuple[str, Any, np.ndarray]]:
    """The name, the space and the value of each array in an observation."""
    if isinstance(space, NestedSpace):
        for key, part in space.parts():
            yield from _parts(f"{name}[{key!r}]", part, value[key])
    else:
        yield name, space, np.asarray(value)


def _brief(value: np.ndarray) -> str:
    return np.array2string(value, threshold=8, precision=3)
