"""Training by name: builds a whole run from an algorithm's name, an env's id and a preset."""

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
