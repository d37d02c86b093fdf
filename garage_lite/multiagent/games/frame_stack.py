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
from garage_lite.core.protocols import Action, Env, Observation
from garage_lite.core.settings import FrameCount
from garage_lite.envs import chain
from garage_lite.multiagent.games.adapters import as_game
from garage_lite.multiagent.games.game import Game
from garage_lite.multiagent.games.legal_moves import LegalActions


@configurable
class FrameStack(Configurable):
    """A wrapper for `generate_task`. Observations get a leading axis, with the newest frame last.

    Every move adds a frame, also an opponent's move. At the start of a game, all frames are copies
    of the first observation. Pass it as `wrappers=[FrameStack(4)]`, or as `partial(FrameStack,
    num_stack=4)`.
    """

    num_stack: FrameCount = field(kw_only=False)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # Regym's and gym's wrappers are called as `FrameStack(env, 4)`, which must give the
        # wrapped game, and not a `FrameStack`. Only `__new__` can return another type.
        if args and chain.is_env(args[0]):
            env, *settings = args
            return cls(*settings, **kwargs)(env)
        return super().__new__(cls, *args, **kwargs)

    def __call__(self, env: Game | Env) -> Game:
        return _StackedGame(as_game(env), self.num_stack)


class _StackedGame(Game):
    """A game whose players see their last `size` observations.

    Stored pickles call this by its full name, so it must stay here.
    """

    def __init__(self, game: Game, size: int) -> None:
        self._game = game
        self._size = size
        single = spaces.from_gym(game.observation_space)
        self.observation_space = _stacked(single, size)
        if isinstance(single, spaces.Dict) and self._keeps_mask:
            parts = {key: _stacked(part, size) for key, part in single.parts()}
            self.observation_space = spaces.Dict({**parts, ACTION_MASK: single[ACTION_MASK]})
        self.action_space = game.action_space
        self.env_type = game.env_type
        self.num_agents = game.num_agents
        self.deterministic = game.deterministic
        self.return_range = game.return_range
        self.symmetries = game.symmetries  # They reorder each frame alike.
        self._frames: list[tuple[Observation, ...]] = []  # By seat, oldest first.

    def reset(self, seed: int | np.random.Generator | None = None) -> None:
        self._game.reset(seed)
        self.start()

    def start(self) -> None:
        self._frames = [(self._frame(seat),) * self._size for seat in range(self.num_agents)]
        self._sync_with_inner_game()

    def step(self, action: Action) -> Sequence[float]:
        rewards = self._game.step(action)
        self._frames = [(*old[1:], self._frame(seat)) for seat, old in enumerate(self._frames)]
        self._sync_with_inner_game()
        return rewards

    def observe(self, player: int) -> Observation:
        frames = self._frames[player]
        stack = tree.stack(frames)
        return {**stack, ACTION_MASK: frames[-1][ACTION_MASK]} if self._keeps_mask else stack

    def legal_actions(self, player: int) -> LegalActions:
        return self._game.legal_actions(player)

    def copy(self) -> Self:
        return self._copy_around(self._game.copy())

    def imagine(self, player: int, rng: np.random.Generator) -> Self:
        twin = self._copy_around(self._game.imagine(player, rng))
        if not self.perfect_information:  # The others' old frames would reveal their secrets.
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
        """Whether the observation holds a mask for `MultiDiscrete` or `MultiBinary` actions.

        That mask is not stacked, because a policy needs only the newest.
        """
        space = self.observation_space
        has_mask = isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces
        return has_mask and not isinstance(self._game.action_space, gymnasium.spaces.Discrete)

    def _copy_around(self, game: Game) -> Self:
        twin = copy.copy(self)
        twin._game = game
        return twin

    def _frame(self, player: int) -> Observation:
        return tree.copy(self._game.observe(player))

    def _sync_with_inner_game(self) -> None:
        game = self._game
        self.players = game.players
        self.cut_off = game.cut_off
        self.perfect_information = game.perfect_information


def _stacked(space: Any, size: int) -> spaces.Space:
    """The space of `size` observations, stacked on a new first axis."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return type(space)(space.pack(_stacked(part, size) for _, part in space.parts()))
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
