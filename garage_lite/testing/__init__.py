"""Dummy envs and checks, for testing your own envs, components and algorithms."""

from garage_lite.testing.contract import Contract, ContractError
from garage_lite.testing.dummy_envs import DummyDiscretePixelEnv
from garage_lite.testing.env_checks import Finding, check_env
from garage_lite.testing.noise_env import NoiseEnv
from garage_lite.testing.noise_team import NoiseTeam
from garage_lite.testing.resuming import ResumeReport, check_resume

__all__ = [
    "Contract",
    "ContractError",
    "DummyDiscretePixelEnv",
    "Finding",
    "NoiseEnv",
    "NoiseTeam",
    "ResumeReport",
    "check_env",
    "check_resume",
]
