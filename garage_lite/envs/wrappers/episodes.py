"""Wrappers that change where episodes start and end."""

from dataclasses import field

import numpy as np

from garage_lite.core import ConfigError, configurable, new_generator
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.settings import Count
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.scores import GAME_CONTINUES
from garage_lite.envs.wrappers.base import ScoreKeeper, Wrapper
from garage_lite.spaces import Discrete


@configurable
class Noop(Wrapper):
    """Takes from 1 to `noop_max` no-op steps at each reset, so that episodes start differently."""

    noop_max: Count = field(default=30, kw_only=False)

    state_fields = ("_generator",)

    def _set_up(self) -> None:
        self._noop = _find_action(self, "NOOP", usual=0)
        self._generator = new_generator()
        self._forget_stacking()

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        observation, info = self._reset_inner(seed, options)
        if seed is not None:
            # Spawn a child generator, because the env draws from the seed's own stream.
            self._generator = np.random.default_rng(seed).spawn(1)[0]
        for _ in range(self._generator.integers(1, self.noop_max + 1)):
            observation, _, terminal, timeout, step_info = self._step_inner(self._noop)
            info = {**info, **step_info}
            if terminal or timeout:
                observation, info = self._reset_inner(None, options)
        return observation, info


class FireReset(Wrapper):
    """Presses FIRE once after each reset, for games that wait for it."""

    def _set_up(self) -> None:
        self._fire = _find_action(self, "FIRE", usual=1)
        self._forget_stacking()

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        _, info = self._reset_inner(seed, options)
        observation, _, terminal, timeout, step_info = self._step_inner(self._fire)
        if terminal or timeout:
            return self._reset_inner(None, options)
        return observation, {**info, **step_info}


class EpisodicLife(ScoreKeeper):
    """Ends the episode when a life is lost, while the game and its reported score go on.

    The reset after such a step takes one no-op step in the same game, unless it is given a seed.
    """

    state_fields = ("_lives", "_game_continues")

    def _set_up(self) -> None:
        super()._set_up()
        self._game = self.unwrapped
        if not hasattr(getattr(self._game, "ale", None), "lives"):
            raise ConfigError(
                f"EpisodicLife needs an env with ale.lives(), which {type(self._game).__name__} "
                "lacks: use it on Atari games."
            )
        self._noop = _find_action(self, "NOOP", usual=0)
        self._lives, self._game_continues = 0, False
        self._forget_stacking()

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        is_same_game = self._game_continues and seed is None
        if is_same_game:
            observation, _, terminal, timeout, info = self._step_inner(self._noop)
            is_same_game = not (terminal or timeout)
        if not is_same_game:
            observation, info = self._reset_inner(seed, options)
        self._lives, self._game_continues = int(self._game.ale.lives()), False
        return observation, info

    def _step(self, action: Action) -> StepValues:
        observation, reward, terminal, timeout, info = self._step_inner(action)
        lives = int(self._game.ale.lives())
        # Some games show no lives for a few frames before they end.
        lost_life = 0 < lives < self._lives
        self._lives, self._game_continues = lives, lost_life and not (terminal or timeout)
        if self._game_continues:
            info[GAME_CONTINUES] = True
        return observation, reward, terminal or lost_life, timeout, info


def _find_action(wrapper: Wrapper, meaning: str, usual: int) -> int:
    """The action with this meaning, or the usual one if the env does not name its actions."""
    space, name = wrapper.action_space, type(wrapper).__name__
    if not isinstance(space, Discrete):
        raise ConfigError(f"{name} needs Discrete actions, not {space}.")
    if not hasattr(wrapper, "get_action_meanings"):
        return int(space.start) + usual
    meanings = list(wrapper.get_action_meanings())
    if meaning not in meanings:
        raise ConfigError(f"This env has no {meaning} action, only {meanings}: leave {name} out.")
    return int(space.start) + meanings.index(meaning)
