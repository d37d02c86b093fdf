"""The standard preprocessing of Atari games."""

from typing import Any

import gymnasium

from garage_lite.core import ConfigError
from garage_lite.core.protocols import Action, Env, Observation
from garage_lite.core.settings import Natural, check
from garage_lite.envs import registry
from garage_lite.envs.simulators import ale
from garage_lite.envs.wrappers.clipping import ClipReward
from garage_lite.envs.wrappers.episodes import EpisodicLife, FireReset, Noop
from garage_lite.envs.wrappers.frames import Resize, StackFrames
from garage_lite.envs.wrappers.skipping import MaxAndSkip
from garage_lite.spaces import Image


def is_atari(env_id: object) -> bool:
    """Whether this is the id of an ALE game.

    Raises `MissingExtraError` if the id needs an extra that is not installed.
    """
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
) -> gymnasium.Env[Observation, Action]:
    """Make an Atari game with the preprocessing of DQN, as a Gymnasium env.

    By default a step takes four frames, and the observation is an `Image` of the last four gray 84
    x 84 frames. The id's sticky actions are kept, and `skip` replaces its frame skip.

    Args:
        episodic_life: Whether losing a life ends the episode. Reported scores are of whole games.
        clip_reward: Whether each reward is replaced by its sign.
        fire_reset: Whether to press FIRE after each reset, if the game has that action.
        noop_max: The most no-op frames at the start of a game; 0 for none.
        skip: For how many frames each action is repeated.
        size: The width and height of the frames, in pixels.
        n_frames: How many frames an observation stacks.
        game_arguments: For ALE, such as `render_mode`, `mode` or `repeat_action_probability`.
    """
    if not ale.is_entry_point(registry.find_spec(env_id).entry_point):
        raise ConfigError(f"{env_id!r} is not an Atari game: pass an id such as 'ALE/Pong-v5'.")
    if fixed := sorted(game_arguments.keys() & {"frameskip", "obs_type"}):
        raise ConfigError(
            f"make_atari sets {fixed[0]} itself, so leave it out. The frames are always gray, and "
            "`skip` says how many of them a step takes."
        )
    game = registry.make(env_id, frameskip=1, obs_type="grayscale", **game_arguments)
    game.observation_space = Image(game.observation_space.shape)
    has_fire = "FIRE" in game.unwrapped.get_action_meanings()
    env: Env = game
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
