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
from garage_lite.spaces import Space


class Exploration(Configurable, abc.ABC):
    """Changes a policy's actions while a sampler collects. A subclass implements `__call__`.

    It holds only settings. The random generator and the memory belong to the sampler, so an
    exploration can be sent to workers. To also run inside a compiled rollout, a subclass implements
    `draw_noise` and `disturb`.

    Attributes:
        has_memory: Whether `__call__` needs `memory`, as correlated noise does.
    """

    has_memory: ClassVar[bool] = False

    # `space` is a `Space`. It is `Any` here, so that a subclass can name the kind that it needs.
    @abc.abstractmethod
    def __call__(
        self,
        actions: np.ndarray,
        space: Any,
        rng: np.random.Generator,
        *,
        mask: Tree = None,
        memory: Tree = None,
    ) -> np.ndarray:
        """The actions to take in place of the policy's, one for each env.

        Args:
            mask: Each env's legal actions, if the observations have a mask.
            memory: With `has_memory`, an array like `actions` to update in place. An env's row is
                0 at the start of its episode.
        """

    def suits(self, space: Space) -> bool:
        """Whether it can work in this action space. In a team, other agents do not explore."""
        return True

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, int], space: Any) -> Tree:
        """Draw all that `disturb` needs for `shape` = (time, env) steps, with time as axis 0.

        `disturb` cannot read the settings, so their values must be part of the noise.
        """
        raise NotImplementedError

    @classmethod
    def disturb(
        cls, b: Backend, actions: Tensor, space: Any, noise: Tree, *, mask: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`__call__` as a pure function of tensors. Returns the actions and the next memory."""
        raise NotImplementedError

    @property
    def takes_noise(self) -> bool:
        """Whether `disturb` can replace `__call__`: not if a subclass overrides only that."""
        return is_defined_with(type(self), "disturb", "__call__", "_correlate")


@configurable
class EpsilonGreedy(Exploration):
    """With probability `epsilon`, for each env by itself, take a uniformly random legal action."""

    epsilon: Fraction = field(kw_only=False)

    def __call__(
        self, actions: np.ndarray, space: Space, rng: np.random.Generator, **context: Tree
    ) -> np.ndarray:
        draws = rng.random(len(actions))
        if min(draws.tolist(), default=1.0) >= self.epsilon:  # Faster than NumPy on a few envs.
            return actions
        explores = draws < self.epsilon
        n_exploring = np.count_nonzero(explores)
        actions, mask = actions.copy(), context.get("mask")
        if isinstance(space, spaces.Discrete):
            # Adding 1 to the legal actions' draws makes the largest a uniformly random legal one.
            draws = rng.random((n_exploring, space.n))
            if mask is not None:
                draws = np.where(mask[explores] > 0, draws + 1, draws)
            actions[explores] = space.start + draws.argmax(axis=1)
        elif isinstance(space, MASKABLE):
            layout = MaskLayout(space)
            legal = np.ones((n_exploring, layout.size)) if mask is None else mask[explores]
            actions[explores] = layout.sample(legal, rng)
        else:
            box = _bounded_box(self, space)
            actions[explores] = rng.uniform(box.low, box.high, actions[explores].shape)
        return actions

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, int], space: Space) -> Tree:
        explores = rng.random(shape) < self.epsilon
        if isinstance(space, spaces.Discrete):
            return explores, rng.random((*shape, space.n))
        box = _bounded_box(self, space)
        explores = explores.reshape(*shape, *[1] * len(box.shape))
        return explores, rng.uniform(box.low, box.high, (*shape, *box.shape))

    @classmethod
    def disturb(
        cls, b: Backend, actions: Tensor, space: Space, noise: Tree, *, mask: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        explores, draws = noise
        if isinstance(space, spaces.Discrete):
            scores = draws if mask is None else draws + 2 * b.to_float(b.to_float(mask) > 0)
            draws = b.argmax(scores) + int(space.start)
        return b.where(explores, draws, actions), None


@configurable
class GaussianNoise(Exploration):
    """Adds independent normal noise to each action, and clips it to the bounds.

    Attributes:
        std: The standard deviation, as a share of half the action's range.
    """

    std: NonNegative = field(default=0.1, kw_only=False)

    def __call__(
        self, actions: np.ndarray, space: Space, rng: np.random.Generator, **context: Tree
    ) -> np.ndarray:
        box = _bounded_box(self, space)
        noise = self._correlate(
            self.std * rng.standard_normal(actions.shape), context.get("memory")
        )
        return box.clip(actions + noise * (box.high / 2 - box.low / 2))

    def suits(self, space: Space) -> bool:
        return isinstance(space, spaces.Box)

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, int], space: Space) -> Tree:
        return self.std * rng.standard_normal((*shape, *_bounded_box(self, space).shape))

    @classmethod
    def disturb(
        cls,
        b: Backend,
        actions: Tensor,
        space: spaces.Box,
        noise: Tree,
        *,
        mask: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor]:
        low, high = b.tensors((np.float32(space.low), np.float32(space.high)))
        return b.clip(actions + noise * (high / 2 - low / 2), low, high), None

    def _correlate(self, noise: np.ndarray, memory: np.ndarray | None) -> np.ndarray:
        return noise


@configurable
class OrnsteinUhlenbeckNoise(GaussianNoise):
    """Adds noise that is correlated in time, as in DDPG (Lillicrap et al. 2016).

    At each step, noise = (1 - theta) * noise + std * N(0, 1). It is 0 before an episode's first
    step, and is scaled by half the action's range.
    """

    std: NonNegative = field(default=0.2, kw_only=False)
    theta: Fraction = 0.15

    has_memory = True

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, int], space: Space) -> Tree:
        return super().draw_noise(rng, shape, space), np.full(shape[0], self.theta, np.float32)

    @classmethod
    def disturb(
        cls,
        b: Backend,
        actions: Tensor,
        space: spaces.Box,
        noise: Tree,
        *,
        mask: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor]:
        gain, theta = noise
        memory = memory + gain - theta * memory
        return super().disturb(b, actions, space, memory, mask=mask, memory=None)[0], memory

    def _correlate(self, noise: np.ndarray, memory: np.ndarray | None) -> np.ndarray:
        if memory is None:
            raise ConfigError(
                "OrnsteinUhlenbeckNoise needs memory=: zeros shaped like the actions, kept from "
                "one call to the next."
            )
        memory += noise - self.theta * memory
        return np.asarray(memory)


def _bounded_box(exploration: Exploration, space: Space) -> spaces.Box:
    if isinstance(space, spaces.Box) and space.is_bounded():
        return space
    kinds = "bounded Box or Discrete" if isinstance(exploration, EpsilonGreedy) else "bounded Box"
    raise ConfigError(f"{type(exploration).__name__} needs {kinds} actions, not {space}.")
