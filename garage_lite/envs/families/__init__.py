"""Other packages' envs that can be trained on by their ids alone."""

from garage_lite.envs.families.dm_control import DMControl
from garage_lite.envs.families.envpool import EnvPool
from garage_lite.envs.families.family import Family
from garage_lite.envs.families.highway import Highway
from garage_lite.envs.families.metaworld import MetaWorld
from garage_lite.envs.families.minigrid import MiniGrid
from garage_lite.envs.families.robotics import Robotics

FAMILIES = (DMControl(), MetaWorld(), MiniGrid(), Robotics(), Highway(), EnvPool())


def find_family(env_id: str) -> Family | None:
    """The family of an id, which may begin with one of that family's modules and a colon."""
    module, _, name = env_id.rpartition(":")
    package = module.partition(".")[0]
    candidates = [family for family in FAMILIES if not module or package in family.packages]
    return next((family for family in candidates if family.claims(name)), None)
