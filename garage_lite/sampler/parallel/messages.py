"""What a sampler sends to its workers along with a request."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from garage_lite.sampler.env_group import EnvGroup
from garage_lite.sampler.parallel.env_parcel import EnvParcel
from garage_lite.sampler.parallel.policy_copy import PolicyUpdate
from garage_lite.transport.messages import Request


class Setup(NamedTuple):
    """What a new worker process needs to make its envs.

    Attributes:
        first_index: The number of the worker's first env among all of the sampler's.
        env_seed: Seeds the making of the envs. It is the same for a worker and its replacements.
        episode_seed: Seeds everything after that.
        prepare: Repeats the sampler's earlier `call`s and `set_attr`s on the new envs.
        gpu: The device that a policy on a GPU is moved to. By default it keeps its own.
    """

    env: EnvParcel
    n_envs: int
    first_index: int
    env_seed: int
    episode_seed: int
    prepare: Callable[[EnvGroup], None]
    gpu: str | None


@dataclasses.dataclass
class WorkerRequest(Request):
    """A request that brings something which the worker must take in first.

    Attributes:
        setup: Comes with the first request to a new process.
        policy: Comes with each request to collect, whose `method` is then one of `Worker`.
    """

    setup: Setup | None
    policy: PolicyUpdate | None
