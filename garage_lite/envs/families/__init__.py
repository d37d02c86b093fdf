"""Other packages' envs that can be trained on by their ids alone."""

import functools

import gymnasium

from garage_lite.envs.families.dm_control import DMControl
from garage_lite.envs.families.envpool import EnvPool
from garage_lite.envs.families.family import Family
from garage_lite.envs.families.highway import Highway
from garage_lite.envs.families.metaworld import MetaWorld
from garage_lite.envs.families.minigrid import EncodeMiniGrid, MiniGrid
from garage_lite.envs.families.pettingzoo import PettingZoo
from garage_lite.envs.families.robotics import Robotics

__all__ = ["EncodeMiniGrid"]

FAMILIES = (DMControl(), MetaWorld(), MiniGrid(), Robotics(), Highway(), EnvPool(), PettingZoo())


def find_family(env_id: str) -> Family | None:
    """The family of an id, which may begin with one of that family's modules and a colon.

    An id that a user has registered for their own env has no family, whatever its prefix.
    """
    module, _, name = env_id.rpartition(":")
    package = module.partition(".")[0]
    candidates = [family for family in FAMILIES if not module or package in family.packages]
    family = next((family for family in candidates if family.claims(name)), None)
    if family is None or _registered_packages(name) - {*family.packages, "garage_lite"}:
        return None
    return family


def _registered_packages(name: str) -> set[str]:
    """The packages whose code makes the env of an id, or all its versions if it names none."""
    packages = set()
    for spec in gymnasium.registry.values():
        if name in (spec.id, spec.id.removesuffix(f"-v{spec.version}")):
            maker = spec.entry_point or spec.vector_entry_point
            while isinstance(maker, functools.partial):
                maker = maker.func
            module = maker.partition(":")[0] if isinstance(maker, str) else maker.__module__
            packages.add(str(module).partition(".")[0])
    return packages
