"""MiniGrid's grid worlds and BabyAI's levels, with observations that a network can read."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Any

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError, configurable
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.envs.families.family import Family, check_choice
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.wrappers.base import Wrapper

_OBS_TYPES = ("view", "full", "pixels", "full-pixels", "raw")
_TILE_PIXELS = 8

# A cell is three codes: its object, its colour, and a door's state or the agent's direction.
_N_CODES = (11, 6, 4)
_AGENT, _RED = 10, 0
_FIRST_BITS = np.cumsum((0, *_N_CODES[:-1]))

# Policies depend on the positions of these words, so the lists must not change.
_NOUNS = ("ball", "box", "door", "goal", "key", "object", "room")
_OTHER_WORDS = (
    *("blue", "green", "grey", "purple", "red", "yellow", "behind", "front", "left", "right"),
    *("fetch", "get", "go", "open", "pick", "put", "unlock", "after", "and", "then", "a", "the"),
    *("from", "in", "must", "near", "next", "of", "on", "to", "up", "you", "your"),
)
_WORDS = {word: position for position, word in enumerate((*_NOUNS, *_OTHER_WORDS))}
# BabyAI's longest missions name eight objects, and may end with the place of the last.
_N_PHRASES = 9


class MiniGrid(Family):
    name = "MiniGrid"
    extra = "minigrid"
    packages = ("minigrid",)
    prefixes = ("MiniGrid-", "BabyAI-")

    def make(self, env_id: str, make_registered: Callable[..., Any], **arguments: Any) -> Any:
        obs_type = arguments.pop("obs_type", None)
        env = make_registered(**arguments)
        # Users may register one of MiniGrid's classes with wrappers of their own.
        if obs_type is None and not _has_text_mission(env.observation_space):
            return env
        return EncodeMiniGrid(env, "view" if obs_type is None else obs_type)

    def defaults_under(self, wrappers: Sequence[Callable[..., object]]) -> dict[str, object]:
        classes = [each for each in wrappers if isinstance(each, type)]
        reads_own_observations = any(
            issubclass(base, gymnasium.ObservationWrapper)
            and base.__module__ == "minigrid.wrappers"
            for each in classes
            for base in each.__mro__
        )
        return {"obs_type": "raw"} if reads_own_observations else {}

    def preset_tables(self, env_id: str, env_kwargs: Mapping[str, object]) -> list[str]:
        return [] if env_kwargs.get("obs_type") in ("pixels", "full-pixels") else [self.name]


@configurable
class EncodeMiniGrid(Wrapper):
    """Turns a MiniGrid env's observations into bits or pixels, and sets `info["is_success"]`.

    An observation is a dict of `grid` or `pixels`, `direction` and, if it varies, `mission`. The
    mission is cut into phrases after each noun, and each phrase has a bit for each word. An episode
    is a success if it terminates with a positive reward.

    Args:
        obs_type: "view" is what the agent sees, with one-hot codes in each cell, and "full" is the
            whole grid likewise. "pixels" and "full-pixels" are pictures of those. "raw" leaves
            observations as they are, for MiniGrid's own wrappers.
    """

    obs_type: str = field(default="view", kw_only=False)

    def _set_up(self) -> None:
        check_choice("obs_type", self.obs_type, _OBS_TYPES)
        if self.obs_type == "raw":
            return
        space = self.env.observation_space
        if not _has_text_mission(space):
            raise ConfigError(
                f"EncodeMiniGrid needs MiniGrid's own observations, not {space}: put it below the "
                "wrappers that change them."
            )
        world = self.unwrapped
        is_full = self.obs_type.startswith("full")
        width, height = (world.width, world.height) if is_full else space["image"].shape[:2]
        parts: dict[str, spaces.Space] = {"direction": spaces.Discrete(4)}
        if self.obs_type.endswith("pixels"):
            parts["pixels"] = spaces.Image((height * _TILE_PIXELS, width * _TILE_PIXELS, 3))
        else:
            parts["grid"] = spaces.MultiBinary((width, height, sum(_N_CODES)))
        self._shows_mission = _varies(space["mission"])
        if self._shows_mission:
            parts["mission"] = spaces.MultiBinary((_N_PHRASES, len(_WORDS)))
        self.observation_space = spaces.Dict(parts)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        observation, info = self._reset_inner(seed, options)
        return self._encode(observation), info

    def _step(self, action: Action) -> StepValues:
        observation, reward, terminal, timeout, info = self._step_inner(action)
        info = {**info, "is_success": bool(terminal and reward > 0)}
        return self._encode(observation), reward, terminal, timeout, info

    def _encode(self, raw: dict[str, Any]) -> dict[str, Any]:
        if self.obs_type == "raw":
            return raw
        observation: dict[str, object] = {"direction": np.int64(raw["direction"])}
        if self.obs_type == "view":
            observation["grid"] = _one_hot(raw["image"])
        elif self.obs_type == "full":
            world = self.unwrapped
            codes = world.grid.encode()
            codes[tuple(world.agent_pos)] = _AGENT, _RED, world.agent_dir
            observation["grid"] = _one_hot(codes)
        else:
            observation["pixels"] = self.unwrapped.get_frame(
                self.unwrapped.highlight, _TILE_PIXELS, agent_pov=self.obs_type == "pixels"
            )
        if self._shows_mission:
            observation["mission"] = _phrases(raw["mission"]).copy()
        return observation


def _has_text_mission(space: object) -> bool:
    mission = space.get("mission") if isinstance(space, gymnasium.spaces.Dict) else None
    return hasattr(mission, "mission_func")


def _varies(mission_space: Any) -> bool:
    """Whether missions differ. BabyAI's do, although its space declares no placeholders."""
    is_baby_ai = type(mission_space).__name__ == "BabyAIMissionSpace"
    return is_baby_ai or mission_space.ordered_placeholders is not None


def _one_hot(codes: np.ndarray) -> np.ndarray:
    bits = np.zeros((*codes.shape[:2], sum(_N_CODES)), np.int8)
    np.put_along_axis(bits, codes + _FIRST_BITS, 1, axis=2)
    return bits


@functools.lru_cache(maxsize=1024)
def _phrases(mission: str) -> np.ndarray:
    bits, phrase = np.zeros((_N_PHRASES, len(_WORDS)), np.int8), 0
    for word in re.findall(r"\w+", mission):
        if word not in _WORDS or phrase == _N_PHRASES:
            cause = "is too long" if word in _WORDS else f"has the unknown word {word!r}"
            raise EnvError(
                f"The mission {mission!r} {cause}: use obs_type='raw', with a wrapper that "
                "encodes it."
            )
        bits[phrase, _WORDS[word]] = 1
        if word in _NOUNS:
            phrase += 1
    return bits
