"""What training by name does differently for meta-learning."""

import math
from typing import Any

import numpy as np

from garage_lite.algos import MetaAlgorithm
from garage_lite.algos.meta.evaluation import held_out_tasks, returns_on_tasks
from garage_lite.core import ConfigError
from garage_lite.core.backend import backend_module
from garage_lite.core.batches import success_rate
from garage_lite.core.settings import EnsembleSize, EnvCount, check
from garage_lite.envs import RL2Env, TaskDistribution
from garage_lite.envs.statistics import Statistics
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.recipes.env_names import read_wrappers
from garage_lite.recipes.parts import Parts
from garage_lite.recipes.settings import Settings
from garage_lite.recipes.trust import refuse_stored_code
from garage_lite.sampler import EvaluationSampler

_LONGEST_SEQUENCE = 64
# The encoder's other settings start with "encoder_", since the policy has them too.
_PLAIN_ENCODER_SETTINGS = ("device", "latent_size", "normalize_obs", "sees_next_observations")
_SPLIT = ("test_tasks", "train_tasks", "validation_tasks")


def trial_parts(parts: Parts) -> tuple[object, ...]:
    """RL²'s networks. It changes `parts.spec` to that of a trial, which the algorithm needs too."""
    parts.spec = RL2Env.spec_for(parts.spec, parts.settings.get("episodes_per_trial"))
    length = min(parts.spec.max_episode_length or math.inf, _LONGEST_SEQUENCE)
    parts.settings.suggest(sequence_length=length)
    policy = parts.stochastic_policy()
    return policy, parts.baseline(policy)


def context_parts(parts: Parts) -> tuple[object, ...]:
    """PEARL's networks. The policy and the critics see the encoder's latent vector."""
    native = backend_module(parts.backend, "task_embeddings")
    settings = parts.settings

    def setting_for(name: str) -> str:
        return name if name in _PLAIN_ENCODER_SETTINGS else f"encoder_{name}"

    encoder = settings.build(native.ContextEncoder, parts.spec, setting_for=setting_for)
    conditioned = parts.for_spec(native.FixedLatentPolicy.spec_for(parts.spec, encoder.latent_size))
    policy = native.FixedLatentPolicy(parts.spec, conditioned.policy("TanhGaussian"))
    n_critics = check("n_critics", settings.get("n_critics", 2), EnsembleSize)
    return policy, [conditioned.critic() for _ in range(n_critics)], encoder


def plan_tasks(
    algorithm: MetaAlgorithm, env: Any, settings: Settings
) -> tuple[TaskDistribution, int]:
    """The env's tasks, split into those for training and testing, and the number of envs."""
    usual = algorithm.meta_batch_size * (algorithm.envs_per_task or 1)
    check("meta_batch_size * envs_per_task", usual, EnvCount)
    n_envs = check("n_envs", settings.get("n_envs", usual), EnvCount)
    limit = algorithm.env_spec.max_episode_length
    settings.suggest(batch_size=n_envs * max(limit or 0, 4 * _LONGEST_SEQUENCE))
    split = {name: settings.get(name) for name in _SPLIT}
    if isinstance(env, TaskDistribution):
        if chosen := [name for name, tasks in split.items() if tasks is not None]:
            raise ConfigError(f"This env comes with its own split: leave {chosen[0]} out.")
        return env, n_envs
    return TaskDistribution(env, **split, seed=settings.resolved["seed"]), n_envs


def split_of_run(env: Any, folder: RunFolder, allow_pickle: bool) -> Any:
    """The tasks that a run was evaluated on, given its stored env.

    An env that was stored whole has its split already. For one that was made from a name, the
    split is read from the snapshot, or else drawn again from the config.
    """
    config = folder.read_config()
    if not isinstance(config.get("env"), str):
        return env
    contents = folder.read_snapshot() if folder.snapshot_epochs() else None
    if contents is None or contents.fields["blueprint"] is None:
        if isinstance(env, TaskDistribution):
            return env
        return TaskDistribution(env, **{name: config.get(name) for name in (*_SPLIT, "seed")})
    # Read the tasks themselves. config.json only describes them, and the seed may now draw others.
    sampler = contents.objects[contents.fields["blueprint"]["sampler"]["$object"]]
    stored = contents.objects[sampler["arguments"]["env"]["$object"]]["arguments"]
    # Older snapshots lack `validation_tasks`.
    stored = {key: stored.get(key, []) for key in (*_SPLIT, "seed")}
    if not allow_pickle:
        beside = [
            config["env"],
            [call.target for call in read_wrappers(config.get("env_wrappers"))],
        ]
        refuse_stored_code(folder.path, contents, stored, beside=beside)
    decoder = contents.decoder(allow_pickle=allow_pickle)
    env = env.env if isinstance(env, TaskDistribution) else env
    return TaskDistribution(env, **decoder.decode(stored))


def score_adapted(
    algorithm: MetaAlgorithm,
    env: Any,
    n_episodes: int,
    *,
    deterministic: bool,
    seed: int,
    statistics: Statistics,
) -> tuple[np.ndarray, float | None]:
    """Returns after adaptation, from each test task in turn, and the success rate."""
    env, tasks = held_out_tasks(env, seed)
    tasks = tasks[:n_episodes]
    evaluation = EvaluationSampler(statistics=statistics)
    on_each, n_longer = divmod(n_episodes, len(tasks))
    # The first `n_longer` tasks get one more episode. Playing spare ones would change the success
    # rate.
    by_task: list[np.ndarray] = []
    for part, count in ((tasks[:n_longer], on_each + 1), (tasks[n_longer:], on_each)):
        if part:
            played = returns_on_tasks(
                algorithm,
                env,
                part,
                n_episodes=count,
                deterministic=deterministic,
                seed=seed,
                evaluation=evaluation,
            )
            by_task.extend(played.post)
    returns = [by_task[i % len(tasks)][i // len(tasks)] for i in range(n_episodes)]
    return np.array(returns), success_rate(evaluation.take_scores())
