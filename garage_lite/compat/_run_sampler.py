"""Finds or makes the sampler with which a `Trainer` collects for an algorithm.

The algorithm may be any object with a `train` method, so each attribute read here is optional.
"""

from collections.abc import Mapping
from typing import Any

from garage_lite.compat._algorithm import TranslatedAlgorithm
from garage_lite.compat._no_sampler import NoSampler
from garage_lite.compat._run import GarageAlgorithm
from garage_lite.compat._types import HasTrain
from garage_lite.compat.sampler import LocalSampler, Sampler
from garage_lite.core import ConfigError
from garage_lite.sampler import Sampler as CoreSampler


def acting_policy(algo: Any) -> Any:
    """The algorithm's exploration policy if it has one, and otherwise its policy."""
    exploration_policy = getattr(algo, "exploration_policy", None)
    return algo.policy if exploration_policy is None else exploration_policy


def find_or_make_sampler(
    algo: HasTrain, env: Any, sampler_cls: type[Sampler] | None, options: Mapping[str, Any]
) -> Sampler | None:
    """The algorithm's own sampler. If it has none, as in 2019 and 2020, make one if asked to.

    Args:
        options: Keywords for the new sampler's constructor.
    """
    own_sampler = getattr(algo, "_sampler", None)
    if own_sampler is not None:
        if sampler_cls or options:
            raise ConfigError(
                "The algorithm has a sampler already, so call setup(algo, env) with no other "
                "arguments."
            )
        return own_sampler
    sampler_cls = sampler_cls or getattr(algo, "sampler_cls", None)
    is_needed = isinstance(algo, TranslatedAlgorithm) and env is not None
    if not (sampler_cls or options or is_needed):
        return None
    limit = getattr(algo, "max_episode_length", None) or getattr(algo, "max_path_length", None)
    sampler = (sampler_cls or LocalSampler)(
        acting_policy(algo), env, max_episode_length=limit, **options
    )
    if isinstance(algo, TranslatedAlgorithm):
        algo._sampler = sampler
    return sampler


def core_sampler_for(run: GarageAlgorithm) -> CoreSampler:
    """The core's sampler that the runner counts steps with and saves in snapshots."""
    if run.sampler is None:
        return NoSampler(getattr(run.policy, "env_spec", None))
    if not isinstance(run.sampler, Sampler):
        raise ConfigError(
            f"The algorithm's _sampler is a {type(run.sampler).__name__}. Use a LocalSampler, a "
            "MultiprocessingSampler or a RaySampler from garage_lite.compat.sampler."
        )
    if isinstance(run.algo, TranslatedAlgorithm):
        return run.algo.sampler_for_run(run.env, run.sampler, run.train_args.batch_size)
    return run.sampler.sized_for(run.train_args.batch_size)
