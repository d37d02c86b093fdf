"""Scores a stored run on the env that it was trained on."""

import contextlib
import os
from typing import Any, NamedTuple

import numpy as np

from garage_lite.core.batches import means_by_agent, success_rate
from garage_lite.core.protocols import EnvSource
from garage_lite.core.task_scores import TaskMeans, means_by_task
from garage_lite.envs import TaskDistribution
from garage_lite.experiment import evaluation_scores, load_policy, stored_statistics
from garage_lite.experiment.files.policy_file import (
    is_meta_policy,
    lightest_backend,
    load_meta_algorithm,
)
from garage_lite.recipes.meta import score_adapted, split_of_run
from garage_lite.recipes.stored_env import (
    config_if_any,
    env_in_snapshot,
    env_to_score_on,
    folder_of,
)
from garage_lite.recipes.task_lists import check_same_ids
from garage_lite.sampler.evaluation import check_policy_fits

# The most envs that play at once, in a vector env whose size can be chosen.
_MOST_ENVS = 8


class RunScores(NamedTuple):
    """The return of each episode, and the share of successes if the env reports them."""

    returns: np.ndarray
    success_rate: float | None
    by_task: dict[str, TaskMeans] | None = None
    by_agent: dict[str, float] | None = None


def score_run(path: str | os.PathLike[str], n_episodes: int = 20, **options: Any) -> np.ndarray:
    """The returns that `evaluate_run` gives."""
    return evaluate_run(path, n_episodes, **options).returns


def evaluate_run(
    path: str | os.PathLike[str],
    n_episodes: int = 20,
    *,
    env: EnvSource | TaskDistribution | None = None,
    env_kwargs: object = None,
    env_wrappers: object = None,
    deterministic: bool = True,
    seed: int = 0,
    best: bool = False,
    backend: str | None = None,
    allow_pickle: bool = False,
) -> RunScores:
    """Play episodes with a stored policy, as `garage-lite eval` does.

    By default the policy acts in NumPy, if it can. A meta-policy is scored after adapting, on the
    run's test tasks or on tasks of `env`.
    """
    folder = folder_of(path)
    is_meta = is_meta_policy(path, best=best)
    statistics = stored_statistics(path, best=best)
    if is_meta:
        algorithm = load_meta_algorithm(path, backend, best=best, allow_pickle=allow_pickle)
    else:
        backend = backend or lightest_backend(path, best=best)
        policy = load_policy(path, backend, best=best, allow_pickle=allow_pickle)
    with contextlib.ExitStack() as stack:
        is_unchanged = env_kwargs is None and env_wrappers is None
        if is_meta and not isinstance(env, str | None) and is_unchanged:
            source = env  # It may be a `TaskDistribution`.
        elif opened := env_to_score_on(folder, env, env_kwargs, env_wrappers, allow_pickle):
            if isinstance(env, str | None):
                stack.callback(opened.close)
            if not is_meta:
                check_policy_fits(policy, opened.spec)
                check_same_ids(opened.source, config_if_any(folder))
            source = opened.source_for(min(n_episodes, _MOST_ENVS))
            stack.enter_context(opened.reusing_simulator())
        else:
            source = env_in_snapshot(folder, allow_pickle)
        if is_meta:
            tasks = split_of_run(source, folder, allow_pickle) if env is None else source
            return RunScores(
                *score_adapted(
                    algorithm,
                    tasks,
                    n_episodes,
                    deterministic=deterministic,
                    seed=seed,
                    statistics=statistics,
                )
            )
        scores = evaluation_scores(
            policy,
            source,
            n_episodes,
            deterministic=deterministic,
            seed=seed,
            statistics=statistics,
        )
    returns = np.array([score.value for score in scores])
    return RunScores(returns, success_rate(scores), means_by_task(scores), means_by_agent(scores))
