"""The standard preprocessing of Atari games."""

from typing import Any

import gymnasium

from garage_lite.core import ConfigError
from garage_lite.core.settings import Natural, check
from garage_lite.envs import registry
from garage_lite.envs.simulators import ale
from garage_lite.envs.wrappers.clipping import ClipReward
from garage_lite.envs.wrappers.episodes import EpisodicLife, FireReset, Noop
from garage_lite.envs.wrappers.frames import Resize, StackFrames
from garage_lite.envs.wrappers.skipping import MaxAndSkip
from garage_lite.spaces import Image


def is_atari(env_id: object) -> bool:
    """Whether this is the id of an ALE game. Raises `MissingExtraError` if it needs the extra."""
    try:
        return isinstance(env_id, str) and ale.is_entry_point(
            registry.find_spec(env_id).entry_point
        )
    except ConfigError:
        return False


def make_atari(
    env_id: str,
    *,
    episodic_life: bool = True,
    clip_reward: bool = True,
    fire_reset: bool = True,
    noop_max: int = 30,
    skip: int = 4,
    size: int = 84,
    n_frames: int = 4,
    **game_arguments: Any,
) -> gymnasium.Env:
    """A game as DQN saw it: an `Image` of the last four gray 84 x 84 frames, four frames a step.

    It speaks Gymnasium's protocol. The id's sticky actions stay; its frame skip is replaced.

    Args:
        fire_reset: Whether to press FIRE after each reset, if the game has that action.
        noop_max: The most no-op frames at the start of a game; 0 for none.
        game_arguments: For ALE, such as `render_mode`, `mode` or `repeat_action_probability`.
    """
    if not ale.is_entry_point(registry.find_spec(env_id).entry_point):
        raise ConfigError(f"{env_id!r} is no Atari game: pass an id such as 'ALE/Pong-v5'.")
    if fixed := sorted(game_arguments.keys() & {"frameskip", "obs_type"}):
        raise ConfigError(
            f"make_atari sets {fixed[0]} itself: it gives gray frames, `skip` a step."
        )
    env: Any = registry.make(env_id, frameskip=1, obs_type="grayscale", **game_arguments)
    env.observation_space = Image(env.observation_space.shape)
    has_fire = "FIRE" in env.unwrapped.get_action_meanings()
    if check("noop_max", noop_max, Natural):
        env = Noop(env, noop_max)
    env = MaxAndSkip(env, skip)
    if check("episodic_life", episodic_life, bool):
        env = EpisodicLife(env)
    if check("fire_reset", fire_reset, bool) and has_fire:
        env = FireReset(env)
    if check("clip_reward", clip_reward, bool):
        env = ClipReward(env)
    return StackFrames(Resize(env, size, size), n_frames)
