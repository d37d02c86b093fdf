"""The base class of tensor envs."""

import abc
import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import gymnasium
import numpy as np

from garage_lite.core import Backend, ConfigError, EnvError, Tensor, get_backend, tree
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.tree import Tree
from garage_lite.spaces import from_gym


class Outcome(NamedTuple):
    """The result of `transition`, with a row for each env. A plain tuple works too.

    Attributes:
        terminals: Booleans. A time limit is not terminal: set `max_episode_length` for that.
        infos: Further tensors by name, such as "is_success".
    """

    states: Tree
    rewards: Tensor
    terminals: Tensor
    infos: dict[str, Tensor] | None = None


class TensorEnv(gymnasium.Env[Observation, Action], abc.ABC):
    """A batch of envs as pure functions over a `Backend`, and also an ordinary Gymnasium env.

    A subclass sets `observation_space` and `action_space`, which are those of one env. `start`,
    `transition` and `observe` take and give tensors with a row for each env, alone or in dicts and
    tuples. They must not branch on a tensor's value, change anything, or draw random numbers:
    those come from the two `draw_` methods, which use NumPy.

    Attributes:
        max_episode_length: Episodes are cut off after this many steps.
        states: The current state as a batch of one, when it is stepped as a Gymnasium env.
    """

    max_episode_length: int | None = None
    states: Tree = None
    _elapsed = 0

    @abc.abstractmethod
    def draw_start_noise(self, rng: np.random.Generator, n: int) -> Tree:
        """The random numbers with which `n` episodes start, in arrays of `n` rows."""

    def draw_step_noise(self, rng: np.random.Generator, n: int) -> Tree:
        """The random numbers that `n` steps need, in arrays of `n` rows. By default None."""
        return None

    def start(self, b: Backend, noise: Tree) -> Tree:
        """The first states of episodes. By default the noise itself."""
        return noise

    @abc.abstractmethod
    def transition(
        self, b: Backend, states: Tree, actions: Tree, noise: Tree
    ) -> Outcome | tuple[Tree, ...]:
        """The next states, the rewards and the terminal flags. Actions are within their bounds."""

    def observe(self, b: Backend, states: Tree) -> Tree:
        """The observations. By default the states themselves."""
        return states

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        if options:
            raise ConfigError(f"{type(self).__name__}.reset takes no options, but got {options}.")
        super().reset(seed=seed)
        b = get_backend("np")
        noise = b.tensors(self.draw_start_noise(self.np_random, 1))
        self.states, self._elapsed = b.tensors(self.start(b, noise)), 0
        return self._observation(), {}

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, Info]:
        if self.states is None:
            raise EnvError("step() was called before reset(): call reset() first.")
        b, space = get_backend("np"), from_gym(self.action_space)
        actions = space.clip(space.batch([action]))
        noise = self.draw_step_noise(self.np_random, 1)
        outcome = take_step(self, b, self.states, *b.tensors((actions, noise)))
        self.states, self._elapsed = outcome.states, self._elapsed + 1
        is_out_of_time = self._elapsed == self.max_episode_length
        reward, is_terminal = float(outcome.rewards[0]), bool(outcome.terminals[0])
        info = tree.index(outcome.infos or {}, 0)
        return self._observation(), reward, is_terminal, is_out_of_time, info

    def _observation(self) -> Observation:
        b = get_backend("np")
        like = from_gym(self.observation_space).zeros()
        observations = self.observe(b, self.states)
        return tree.map_leaves(lambda own, rows: _first_row(rows, own.dtype), like, observations)


def take_step(env: TensorEnv, b: Backend, states: Tree, actions: Tree, noise: Tree) -> Outcome:
    """Call `transition`. The states keep their dtypes, and the rewards become floats."""
    following, rewards, terminals, infos = Outcome(
        *b.tensors(env.transition(b, states, actions, noise))
    )
    following = tree.map_leaves(lambda old, new: b.cast_like(new, old), states, following)
    return Outcome(following, b.to_float(rewards), terminals, infos or {})


@contextlib.contextmanager
def explaining_faults(env: TensorEnv, b: Backend) -> Iterator[None]:
    """Add a note on how to write a tensor env to any error that the env's functions raise."""
    try:
        yield
    except Exception as error:  # A user's function may raise anything.
        error.add_note(
            f"{type(env).__name__} failed on {b.name} tensors. A tensor env computes with the "
            "functions of its back end `b`: `b.where` in place of `if`, `b.tensor(array)` for a "
            "constant, `b.take(table, indices)` for a look-up, and `b.to_float` or `b.to_int` "
            "where integers meet floats."
        )
        raise


def _first_row(rows: np.ndarray, dtype: np.dtype) -> np.ndarray | np.generic:
    """The first row in this dtype. If the cast would change a value, the row keeps its dtype.

    `GymEnv` then reports the mismatch.
    """
    row = np.array(rows[0])
    typed = row.astype(dtype)
    if dtype.kind == "f" or np.array_equal(typed, row):
        row = typed
    return row[()]  # This turns an array without axes into a scalar.
