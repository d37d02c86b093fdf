"""Env wrappers. Each returns the same kind of values as the env that it wraps."""

from garage_lite.envs.wrappers.atari import is_atari, make_atari
from garage_lite.envs.wrappers.clipping import ClipAction, ClipReward
from garage_lite.envs.wrappers.episodes import EpisodicLife, FireReset, Noop
from garage_lite.envs.wrappers.frames import Grayscale, Resize, StackFrames, TransposeImage
from garage_lite.envs.wrappers.masks import ObserveActionMask
from garage_lite.envs.wrappers.skipping import MaxAndSkip

__all__ = [
    "ClipAction",
    "ClipReward",
    "EpisodicLife",
    "FireReset",
    "Grayscale",
    "MaxAndSkip",
    "Noop",
    "ObserveActionMask",
    "Resize",
    "StackFrames",
    "TransposeImage",
    "is_atari",
    "make_atari",
]
