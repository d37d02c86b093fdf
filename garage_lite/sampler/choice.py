"""Turns the `sampler` setting into a sampler."""

from typing import Any, ClassVar, TypeAlias

from garage_lite.core import ConfigError
from garage_lite.core.errors import unknown_name
from garage_lite.sampler.local import LocalSampler
from garage_lite.sampler.parallel.cluster import RaySampler
from garage_lite.sampler.parallel.processes import MultiprocessingSampler
from garage_lite.sampler.sampler import Sampler

#: A name, a class, a sampler that is ready, or None for the local one.
SamplerChoice: TypeAlias = Sampler | type[Sampler] | str | None

SAMPLERS: dict[str, type[Sampler]] = {
    "local": LocalSampler,
    "multiprocessing": MultiprocessingSampler,
    "ray": RaySampler,
}


class NeedsOwnSampler:
    """The base of an object that is passed as the env but needs its own sampler, as a game does."""

    sampler_class: ClassVar[type[Sampler]]


def make_sampler(
    sampler: SamplerChoice, env: Any, *, n_envs: int | None, n_workers: int | None, **options: Any
) -> Sampler:
    """The sampler that the setting names, made for `env`. A ready sampler is returned as it is.

    Args:
        env: Whatever that kind of sampler takes as its env.
        options: Further arguments of its class.
    """
    if isinstance(sampler, Sampler):
        if n_workers is not None or n_envs not in (None, sampler.n_envs):
            raise ConfigError("Give n_envs and n_workers to the sampler that you made, not here.")
        return sampler
    if env is None:
        raise ConfigError("There is nothing to sample from: pass an env, or a sampler.")
    if sampler is None and isinstance(env, NeedsOwnSampler):
        sampler = env.sampler_class
    cls = sampler if isinstance(sampler, type) else SAMPLERS.get(str(sampler or "local"))
    if cls is None:
        raise ConfigError(unknown_name("sampler", sampler, SAMPLERS))
    if cls is LocalSampler and n_workers is not None:
        raise ConfigError("n_workers needs sampler='multiprocessing' or sampler='ray'.")
    if n_workers is not None:
        options["n_workers"] = n_workers
    return cls(env, n_envs=n_envs, **options)
