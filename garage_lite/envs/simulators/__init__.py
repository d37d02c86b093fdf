"""Saves and restores simulators whose state a pickle would lose."""

from garage_lite.envs.simulators.ale import Ale
from garage_lite.envs.simulators.base import Simulator
from garage_lite.envs.simulators.box2d import Box2D
from garage_lite.envs.simulators.dm_control import Composer, ControlSuite
from garage_lite.envs.simulators.highway import HighwayEnv
from garage_lite.envs.simulators.mujoco import MuJoCo
from garage_lite.envs.simulators.vector import VectorOfEnvs

_KINDS = (MuJoCo, Ale, Box2D, ControlSuite, Composer, HighwayEnv, VectorOfEnvs)


def find_simulator(env: object) -> Simulator | None:
    """The simulator that a base env runs on, if it is one of those known here."""
    return next((kind(env) for kind in _KINDS if kind.runs(env)), None)
