"""Ways to disturb a policy's actions while collecting."""

import abc
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.core import Backend, ConfigError, Configurable, Tensor, configurable
from garage_lite.core.action_masks import MASKABLE, MaskLayout
from garage_lite.core.naming import is_defined_with
from garage_lite.core.settings import Fraction, NonNegative
from garage_lite.core.tree import Tree


class Exploration(Configurable, abc.ABC):
    """Holds settings only. Randomness and memory belong to the sampler, so workers can apply it."""

    has_memory: ClassVar[bool] = False

    @abc.abstractmethod
    def __call__(
        self,
        actions: np.ndarray,
        space: Any,
        rng: np.random.Generator,
        *,
        mask: Any = None,
        memory: Any = None,
    ) -> np.ndarray:
        """The actions to take in place of the policy's, one for each env.

        Args:
            mask: Each env's legal actions, if the observations have a mask.
            memory: With `has_memory`, an array like `actions` to update in place. An env's row is
                0 at the start of its episode.
        """

    def suits(self, space: Any) -> bool:
        """In a team, it is called for each agent whose actions it suits, and for no other."""
        return True

    # With the next two, it also serves in a compiled rollout.

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, int], space: Any) -> Tree:
        """All that `disturb` needs for (time, env) steps, settings too, with time as first axis."""
        raise NotImplementedError

    @classmethod
    def disturb(
        cls, b: Backend, actions: Tensor, space: Any, noise: Tree, *, mask: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The same as calling it, as a pure function: the actions to take, and the next memory."""
        raise NotImplementedError

    @property
    def takes_noise(self) -> bool:
        """Whether `disturb` does what a call does, which a subclass may have replaced alone."""
        return is_defined_with(type(self), "disturb", "__call__", "_correlate")


@configurable
class EpsilonGreedy(Exploration):
    """With probability `epsilon`, for each env by itself, take a uniformly random legal action."""

    epsilon: Fraction = field(kw_only=False)

    def __call__(
        self, actions: np.ndarray, space: Any, rng: np.random.Generator, **context: Any
    ) -> np.ndarray:
        draws = rng.random(len(actions))
        if min(draws.tolist(), default=1.0) >= self.epsilon:  # Faster than NumPy on a few envs.
            return actions
        explores = draws < self.epsilon
        n_exploring = np.count_nonzero(explores)
        actions, mask = actions.copy(), context.get("mask")
        if isinstance(space, spaces.Discrete):
            draws = rng.random((n_exploring, space.n))
            is_legal = True if mask is None else mask[explores] > 0
            actions[explores] = space.start + (draws + is_legal).argmax(axis=1)
        elif isinstance(space, MASKABLE):
            layout = MaskLayout(space)
            legal = np.ones((n_exploring, layout.size)) if mask is None else mask[explores]
            actions[explores] = layout.sample(legal, rng)
        else:
            _require_bounds(self, space)
            actions[explores] = rng.uniform(space.low, space.high, actions[explores].shape)
        return actions

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, int], space: Any) -> Tree:
        explores = rng.random(shape) < self.epsilon
        if isinstance(space, spaces.Discrete):
            return explores, rng.random((*shape, space.n))
        _require_bounds(self, space)
        explores = explores.reshape(*shape, *[1] * len(space.shape))
        return explores, rng.uniform(space.low, space.high, (*shape, *space.shape))

    @classmethod
    def disturb(
        cls, b: Backend, actions: Tensor, space: Any, noise: Tree, *, mask: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        explores, draws = noise
        if isinstance(space, spaces.Discrete):
            scores = draws if mask is None else draws + 2 * b.to_float(b.to_float(mask) > 0)
            draws = b.argmax(scores) + int(space.start)
        return b.where(explores, draws, actions), None


@configurable
class GaussianNoise(Exploration):
    """Adds independent normal noise. `std` is a share of half the range of each action."""

    std: NonNegative = field(default=0.1, kw_only=False)

    def __call__(
        self, actions: np.ndarray, space: Any, rng: np.random.Generator, **context: Any
    ) -> np.ndarray:
        _require_bounds(self, space)
        noise = self._correlate(
            self.std * rng.standard_normal(actions.shape), context.get("memory")
        )
        return space.clip(actions + noise * (space.high / 2 - space.low / 2))

    def suits(self, space: Any) -> bool:
        return isinstance(space, spaces.Box)

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, int], space: Any) -> Tree:
        _require_bounds(self, space)
        return self.std * rng.standard_normal((*shape, *space.shape))

    @classmethod
    def disturb(
        cls, b: Backend, actions: Tensor, space: Any, noise: Tree, *, mask: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        low, high = b.tensors((np.float32(space.low), np.float32(space.high)))
        return b.clip(actions + noise * (high / 2 - low / 2), low, high), None

    def _correlate(self, noise: np.ndarray, memory: Any) -> np.ndarray:
        return noise


@configurable
class OrnsteinUhlenbeckNoise(GaussianNoise):
    """Adds noise that drifts: each step it loses the share `theta` and gains normal noise."""

    std: NonNegative = field(default=0.2, kw_only=False)
    theta: Fraction = 0.15

    has_memory = True

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, int], space: Any) -> Tree:
        return super().draw_noise(rng, shape, space), np.full(shape[0], self.theta, np.float32)

    @classmethod
    def disturb(
        cls, b: Backend, actions: Tensor, space: Any, noise: Tree, *, mask: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        gain, theta = noise
        memory = memory + gain - theta * memory
        return super().disturb(b, actions, space, memory, mask=mask, memory=None)[0], memory

    def _correlate(self, noise: np.ndarray, memory: Any) -> np.ndarray:
        if memory is None:
            raise ConfigError(
                "OrnsteinUhlenbeckNoise needs memory=: zeros shaped like the actions, kept from "
                "one call to the next."
            )
        memory += noise - self.theta * memory
        return np.asarray(memory)


def _require_bounds(exploration: Exploration, space: Any) -> None:
    if not (isinstance(space, spaces.Box) and space.is_bounded()):
        also = " or Discrete" * isinstance(exploration, EpsilonGreedy)
        raise ConfigError(
            f"{type(exploration).__name__} needs bounded Box{also} actions, not {space}."
        )
