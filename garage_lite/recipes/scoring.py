"""Scores a stored run on the env that it was trained on."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from garage_lite.core import ConfigError, StorageError
from garage_lite.experiment import evaluate, load_policy
from garage_lite.experiment.files.policy_file import (
    is_meta_policy,
    lightest_backend,
    load_meta_algorithm,
)
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.run import check_policy_fits
from garage_lite.recipes.environment import ENV_SETTINGS, open_env
from garage_lite.recipes.meta import score_adapted, split_of_run


def score_run(
    path: str | os.PathLike[str],
    n_episodes: int = 20,
    *,
    env: Any = None,
    deterministic: bool = True,
    seed: int = 0,
    best: bool = False,
    backend: str | None = None,
    allow_pickle: bool = False,
) -> np.ndarray:
    """The return of each episode. By default the policy acts in NumPy, if it can.

    A meta-policy is scored after adapting, on the run's test tasks or on tasks of `env`.
    """
    folder = Path(path) if Path(path).is_dir() else Path(path).parent
    if is_meta_policy(path, best=best):
        algorithm = load_meta_algorithm(path, backend, best=best, allow_pickle=allow_pickle)
        if env is None:
            env = split_of_run(_stored_env(folder, allow_pickle), RunFolder(folder), allow_pickle)
        return score_adapted(algorithm, env, n_episodes, deterministic=deterministic, seed=seed)
    backend = backend or lightest_backend(path, best=best)
    policy = load_policy(path, backend, best=best, allow_pickle=allow_pickle)
    if env is None:
        source = _stored_env(folder, allow_pickle)
    else:
        opened = open_env(env)
        check_policy_fits(policy, opened.spec)
        source = opened.source
    return evaluate(policy, source, n_episodes, deterministic=deterministic, seed=seed)


def _stored_env(path: Path, allow_pickle: bool) -> Any:
    folder = RunFolder(path)
    config = folder.read_config()
    if "game" in config:
        raise ConfigError(f"{path} needs an opponent: garage-lite tournament {path} random")
    if isinstance(config.get("env"), str):
        opened = open_env(config["env"], **{key: config.get(key) for key in ENV_SETTINGS})
        return opened.source_for(config.get("n_envs") or 1)
    contents = folder.read_snapshot()
    blueprint = contents.fields["blueprint"]
    if blueprint is None:
        raise ConfigError(f"The env of {path} could not be stored. Name one with --env.")
    sampler = contents.objects[blueprint["sampler"]["$object"]]
    try:
        stored = blueprint["eval_env"] or sampler["arguments"]["env"]
        return contents.decoder(allow_pickle=allow_pickle).decode(stored)
    except StorageError as error:
        raise StorageError(f"Cannot open the run's env. {error} Or name one with --env.") from None
