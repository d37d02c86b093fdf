"""What training by name does differently for meta-learning."""

import math
from typing import Any

import numpy as np

from garage_lite.algos import MetaAlgorithm
from garage_lite.core import ConfigError
from garage_lite.core.settings import Count, check
from garage_lite.envs import RL2Env, TaskDistribution
from garage_lite.experiment import MetaEvaluator
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.recipes.parts import Parts
from garage_lite.recipes.settings import Settings

_LONGEST_SEQUENCE = 64
_SPLIT = ("test_tasks", "train_tasks")


def trial_parts(parts: Parts) -> tuple[Any, ...]:
    """RL²'s networks, which see whole trials. So does the algorithm that is built after them."""
    parts.spec = RL2Env.spec_for(parts.spec, parts.settings.get("episodes_per_trial"))
    length = min(parts.spec.max_episode_length or math.inf, _LONGEST_SEQUENCE)
    parts.settings.suggest(sequence_length=length)
    policy = parts.stochastic_policy()
    return policy, parts.baseline(policy)


def plan_tasks(
    algorithm: MetaAlgorithm, env: Any, settings: Settings
) -> tuple[TaskDistribution, int]:
    """The split and the number of envs."""
    usual = algorithm.meta_batch_size * (algorithm.envs_per_task or 1)
    n_envs = check("n_envs", settings.get("n_envs", usual), Count)
    limit = algorithm.env_spec.max_episode_length
    settings.suggest(batch_size=n_envs * max(limit or 0, 4 * _LONGEST_SEQUENCE))
    split = {name: settings.get(name) for name in _SPLIT}
    if isinstance(env, TaskDistribution):
        if chosen := [name for name, tasks in split.items() if tasks is not None]:
            raise ConfigError(f"This env comes with its own split: leave {chosen[0]} out.")
        return env, n_envs
    return TaskDistribution(env, **split, seed=settings.resolved["seed"]), n_envs


def split_of_run(env: Any, folder: RunFolder, allow_pickle: bool) -> Any:
    """What the run was evaluated on, given its stored env. Only one made from an id lacks it."""
    config = folder.read_config()
    if not isinstance(config.get("env"), str):
        return env
    contents = folder.read_snapshot() if folder.snapshot_epochs() else None
    if contents is None or contents.fields["blueprint"] is None:
        if isinstance(env, TaskDistribution):
            return env
        return TaskDistribution(env, **{name: config.get(name) for name in (*_SPLIT, "seed")})
    # The tasks themselves: config.json only describes them, and a seed may not draw them again.
    sampler = contents.objects[contents.fields["blueprint"]["sampler"]["$object"]]
    stored = contents.objects[sampler["arguments"]["env"]["$object"]]["arguments"]
    decoder = contents.decoder(allow_pickle=allow_pickle)
    env = env.env if isinstance(env, TaskDistribution) else env
    return TaskDistribution(env, **decoder.decode({key: stored[key] for key in (*_SPLIT, "seed")}))


def score_adapted(
    algorithm: MetaAlgorithm, env: Any, n_episodes: int, **options: Any
) -> np.ndarray:
    """Returns after adaptation, from each test task in turn."""
    evaluator = MetaEvaluator(env, **options)
    evaluator.test_tasks = evaluator.test_tasks[:n_episodes]
    evaluator.n_episodes = math.ceil(n_episodes / len(evaluator.test_tasks))
    return evaluator.evaluate(algorithm).post.T.ravel()[:n_episodes]
