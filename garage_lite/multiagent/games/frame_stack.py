"""Lets each player see its last few observations."""

import copy
import math
import random
from collections.abc import Sequence
from dataclasses import field
from typing import Any, Self

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.core import Configurable, configurable, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.settings import FrameCount
from garage_lite.envs import chain
from garage_lite.multiagent.games.adapters import as_game
from garage_lite.multiagent.games.game import Game
from garage_lite.spaces.nested import NestedSpace


@configurable
class FrameStack(Configurable):
    """A wrapper for `generate_task`. Observations get a leading axis, with the newest last.

    Every move adds a frame, also an opponent's. A game starts with copies of the first.
    `FrameStack(env, 4)` is `FrameStack(4)(env)`, so `partial(FrameStack, num_stack=4)` works too.
    """

    num_stack: FrameCount = field(kw_only=False)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if args and chain.is_env(args[0]):
            return cls(*args[1:], **kwargs)(args[0])
        return super().__new__(cls, *args, **kwargs)

    def __call__(self, env: Any) -> Game:
        return _StackedGame(as_game(env), self.num_stack)


class _StackedGame(Game):
    def __init__(self, game: Game, size: int) -> None:
        self._game, self._size = game, size
        self.observation_space = _stacked(spaces.from_gym(game.observation_space), size)
        if self._keeps_mask:
            mask = game.observation_space[ACTION_MASK]
            self.observation_space = spaces.Dict({**self.observation_space, ACTION_MASK: mask})
        self.action_space, self.env_type = game.action_space, game.env_type
        self.num_agents, self.deterministic = game.num_agents, game.deterministic
        self.return_range = game.return_range
        self.symmetries = game.symmetries  # Their orders apply to each frame.
        self._frames: list[tuple[Any, ...]] = []

    def reset(self, seed: int | np.random.Generator | None = None) -> None:
        self._game.reset(seed)
        self.start()

    def start(self) -> None:
        self._frames = [(self._frame(seat),) * self._size for seat in range(self.num_agents)]
        self._follow()

    def step(self, action: Any) -> Sequence[float]:
        rewards = self._game.step(action)
        self._frames = [(*old[1:], self._frame(seat)) for seat, old in enumerate(self._frames)]
        self._follow()
        return rewards

    def observe(self, player: int) -> Any:
        frames = self._frames[player]
        stack = tree.stack(frames)
        return {**stack, ACTION_MASK: frames[-1][ACTION_MASK]} if self._keeps_mask else stack

    def legal_actions(self, player: int) -> Sequence[Any] | None:
        return self._game.legal_actions(player)

    def copy(self) -> Self:
        return self._around(self._game.copy())

    def imagine(self, player: int, rng: np.random.Generator) -> Self:
        twin = self._around(self._game.imagine(player, rng))
        if not self.perfect_information:  # The others' frames show their real secrets.
            twin.start()
            twin._frames[player] = self._frames[player]
        return twin

    def check_searchable(self) -> None:
        self._game.check_searchable()

    def playout(self, chance: random.Random, max_moves: float = math.inf) -> Sequence[float]:
        return self._game.playout(chance, max_moves)

    def describe(self, player: int | None = None) -> str:
        return self._game.describe(player)

    def draw(self) -> np.ndarray:
        return self._game.draw()

    def close(self) -> None:
        self._game.close()

    @property
    def name(self) -> str:
        return self._game.name

    @property
    def unwrapped(self) -> Game:
        return self._game.unwrapped

    @property
    def _keeps_mask(self) -> bool:
        """A policy for actions of several entries finds its mask here, and needs the newest."""
        space = self.observation_space
        has_mask = isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces
        return has_mask and not isinstance(self._game.action_space, gymnasium.spaces.Discrete)

    def _around(self, game: Game) -> Self:
        twin = copy.copy(self)
        twin._game = game
        return twin

    def _frame(self, player: int) -> Any:
        return tree.copy(self._game.observe(player))

    def _follow(self) -> None:
        game = self._game
        self.players, self.cut_off = game.players, game.cut_off
        self.perfect_information = game.perfect_information


def _stacked(space: Any, size: int) -> Any:
    if isinstance(space, NestedSpace):
        kind: Any = type(space)
        return kind(space.pack(_stacked(part, size) for _, part in space.parts()))
    if isinstance(space, spaces.Discrete):
        return spaces.MultiDiscrete(np.full(size, space.n), start=np.full(size, space.start))
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(
            np.stack([space.nvec] * size), start=np.stack([space.start] * size)
        )
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary((size, *space.shape))
    if isinstance(space, spaces.Image) and len(space.shape) == 2:
        return spaces.Image((size, *space.shape), image_format="NCHW")
    return spaces.Box(
        np.stack([space.low] * size), np.stack([space.high] * size), None, space.dtype
    )
