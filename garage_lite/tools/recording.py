"""Records a run's policy as a dataset."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from garage_lite.core import ConfigError, EpisodeBatch
from garage_lite.core.protocols import PolicyLike
from garage_lite.core.settings import Count, Fraction, Natural, check
from garage_lite.datasets import Dataset, write_dataset
from garage_lite.datasets.writing import check_destination
from garage_lite.experiment import load_policy, stored_statistics
from garage_lite.experiment.files.policy_file import is_meta_policy, lightest_backend
from garage_lite.np.policies import UniformRandomPolicy
from garage_lite.recipes.environment import EnvRequest
from garage_lite.recipes.stored_env import (
    config_if_any,
    env_in_snapshot,
    env_to_score_on,
    folder_of,
)
from garage_lite.recipes.task_lists import check_same_ids
from garage_lite.sampler import Sampler
from garage_lite.sampler.evaluation import check_policy_fits, recording_sampler


def record(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    episodes: int = 100,
    random: float = 0.0,
    seed: int = 0,
    deterministic: bool = False,
    env: EnvRequest | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    env_wrappers: Sequence[object] | None = None,
    best: bool = False,
    allow_pickle: bool = False,
) -> Dataset:
    """Play episodes on the env that `eval` uses, and write them as a new Minari dataset.

    It holds the observations and the rewards that a learner gets, after the run's wrappers.

    Args:
        run: A run's folder, or a policy file.
        random: The share of the episodes, rounded, in which every action is a random legal one.
        env: An id, an env, or a function that makes one. By default the run's.
        env_kwargs: Arguments for the env. On the run's own env, they override the run's arguments.
        env_wrappers: They replace the run's wrappers. By default those also wrap another env
            that is given by name.
        allow_pickle: Needed for a policy or an env with code of its own, or that names code.
    """
    episodes, seed = check("episodes", episodes, Count), check("seed", seed, Natural)
    n_random = int(check("random", random, Fraction) * episodes + 0.5)
    deterministic = check("deterministic", deterministic, bool)
    check_destination(out)
    if is_meta_policy(run, best=best):
        raise ConfigError(
            f"{run} has a meta-policy, whose tasks a dataset could not tell apart. Collect one "
            "task's episodes with a sampler, and pass them to garage_lite.datasets.write_dataset."
        )
    policy = load_policy(
        run, lightest_backend(run, best=best), best=best, allow_pickle=allow_pickle
    )
    folder = folder_of(run)
    with contextlib.ExitStack() as stack:
        if opened := env_to_score_on(folder, env, env_kwargs, env_wrappers, allow_pickle):
            if isinstance(env, str | None):
                stack.callback(opened.close)
            check_same_ids(opened.source, config_if_any(folder))
            source = opened.source_for(1)
            stack.enter_context(opened.reusing_simulator())
        else:
            source = env_in_snapshot(folder, allow_pickle)
        statistics = stored_statistics(run, best=best)
        sampler, first_env = stack.enter_context(recording_sampler(source, statistics, seed))
        check_policy_fits(policy, sampler.spec)
        counts: list[tuple[PolicyLike, int]] = [(policy, episodes - n_random)]
        if n_random:
            counts.append((UniformRandomPolicy(sampler.spec), n_random))
        actions = "deterministic" if deterministic else "sampled"
        return write_dataset(
            out,
            _play(sampler, counts, seed, deterministic),
            first_env,  # The dataset takes its env's id from this.
            description=f"{episodes - n_random} episodes with {actions} actions of a "
            f"{type(policy).__name__}, and {n_random} random ones, from seed {seed}.",
        )


def _play(
    sampler: Sampler, counts: list[tuple[PolicyLike, int]], seed: int, deterministic: bool
) -> Iterator[EpisodeBatch]:
    """Play each player's count of episodes, in shuffled rounds of one episode for each env."""
    size, policy = sum(sampler.envs_per_worker), counts[0][0]
    rounds = [(player, min(size, n - done)) for player, n in counts for done in range(0, n, size)]
    # The policy plays first, since a sampler resets only the player that it starts with.
    for number in [0, *(1 + np.random.default_rng(seed).permutation(len(rounds) - 1))]:
        player, count = rounds[number]
        yield sampler.obtain_episodes(
            player,
            n_episodes=count,
            deterministic=deterministic and player is policy,
            all_infos=True,
        )
