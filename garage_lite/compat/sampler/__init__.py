"""garage's samplers and workers."""

from garage_lite.compat.sampler.default_worker import DefaultWorker
from garage_lite.compat.sampler.env_update import (
    EnvUpdate,
    ExistingEnvUpdate,
    NewEnvUpdate,
    SetTaskUpdate,
)
from garage_lite.compat.sampler.fragment_worker import FragmentWorker
from garage_lite.compat.sampler.local_sampler import LocalSampler
from garage_lite.compat.sampler.multiprocessing_sampler import MultiprocessingSampler
from garage_lite.compat.sampler.ray_sampler import RaySampler
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.sampler.vec_worker import VecWorker
from garage_lite.compat.sampler.worker import Worker
from garage_lite.compat.sampler.worker_factory import WorkerFactory

#: Scripts from 2019 and 2020 pass these names to `Trainer.setup` as `sampler_cls`.
BatchSampler = OffPolicyVectorizedSampler = OnPolicyVectorizedSampler = LocalSampler

__all__ = [
    "BatchSampler",
    "DefaultWorker",
    "EnvUpdate",
    "ExistingEnvUpdate",
    "FragmentWorker",
    "LocalSampler",
    "MultiprocessingSampler",
    "NewEnvUpdate",
    "OffPolicyVectorizedSampler",
    "OnPolicyVectorizedSampler",
    "RaySampler",
    "Sampler",
    "SetTaskUpdate",
    "VecWorker",
    "Worker",
    "WorkerFactory",
]
