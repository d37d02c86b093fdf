"""garage's wrappers for frames and Atari games. Each keeps the style of the env that it wraps."""

from garage_lite.compat.envs.wrappers.atari_env import AtariEnv
from garage_lite.compat.envs.wrappers.clip_reward import ClipReward
from garage_lite.compat.envs.wrappers.episodic_life import EpisodicLife
from garage_lite.compat.envs.wrappers.fire_reset import FireReset
from garage_lite.compat.envs.wrappers.grayscale import Grayscale
from garage_lite.compat.envs.wrappers.max_and_skip import MaxAndSkip
from garage_lite.compat.envs.wrappers.noop import Noop
from garage_lite.compat.envs.wrappers.pixel_observation import PixelObservationWrapper
from garage_lite.compat.envs.wrappers.resize import Resize
from garage_lite.compat.envs.wrappers.stack_frames import StackFrames

__all__ = [
    "AtariEnv",
    "ClipReward",
    "EpisodicLife",
    "FireReset",
    "Grayscale",
    "MaxAndSkip",
    "Noop",
    "PixelObservationWrapper",
    "Resize",
    "StackFrames",
]
