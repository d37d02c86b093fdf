"""Spaces that are akro spaces and Gymnasium spaces at once."""

from garage_lite.spaces.base import Space
from garage_lite.spaces.box import Box, Image
from garage_lite.spaces.discrete import Discrete, MultiBinary, MultiDiscrete
from garage_lite.spaces.nested import Dict, Tuple, from_gym

__all__ = [
    "Box",
    "Dict",
    "Discrete",
    "Image",
    "MultiBinary",
    "MultiDiscrete",
    "Space",
    "Tuple",
    "from_gym",
]
