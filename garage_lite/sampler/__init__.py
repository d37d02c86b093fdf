"""Samplers step envs with a policy, and return the steps in batches.

A `Sampler` shares its envs out among `Worker`s, in this process or in others. Each worker steps one
`EnvGroup`, with the actions that its `Behaviour` chooses from a policy and an `Exploration`.
"""

from garage_lite.sampler.evaluation import EvaluationSampler
from garage_lite.sampler.exploration import (
    EpsilonGreedy,
    Exploration,
    GaussianNoise,
    OrnsteinUhlenbeckNoise,
)
from garage_lite.sampler.imagined import ImaginedSampler
from garage_lite.sampler.local import LocalSampler
from garage_lite.sampler.meta import MAMLSampler
from garage_lite.sampler.no_env import NoEnvSampler
from garage_lite.sampler.parallel.cluster import RaySampler
from garage_lite.sampler.parallel.processes import MultiprocessingSampler
from garage_lite.sampler.sampler import Sampler
from garage_lite.sampler.single_episode import rollout
from garage_lite.transport.remote import WorkerError

__all__ = [
    "EpsilonGreedy",
    "EvaluationSampler",
    "Exploration",
    "GaussianNoise",
    "ImaginedSampler",
    "LocalSampler",
    "MAMLSampler",
    "MultiprocessingSampler",
    "NoEnvSampler",
    "OrnsteinUhlenbeckNoise",
    "RaySampler",
    "Sampler",
    "WorkerError",
    "rollout",
]
