"""The short way: an algorithm's name and an env's id, turned into parts by a preset."""

from garage_lite.recipes.building import make_algorithm
from garage_lite.recipes.env_maker import AtariMaker, EnvMaker
from garage_lite.recipes.registry import ALGORITHMS, register_algorithm
from garage_lite.recipes.training import prepare, resume, train

__all__ = [
    "ALGORITHMS",
    "AtariMaker",
    "EnvMaker",
    "make_algorithm",
    "prepare",
    "register_algorithm",
    "resume",
    "train",
]
