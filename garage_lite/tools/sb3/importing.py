"""`import_sb3`, which reads a model, converts it, and stores the policy."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import gymnasium

from garage_lite.components import Policy
from garage_lite.core.errors import warn_caller
from garage_lite.experiment.description import versions
from garage_lite.experiment.divergence import check_weights
from garage_lite.experiment.files.policy_file import POLICY_FILE, write_policy
from garage_lite.experiment.files.run_folder import IMPORTED_FROM, RunFolder
from garage_lite.recipes.environment import open_env
from garage_lite.recipes.training import env_entries
from garage_lite.tools.sb3.archive import Model, read_model, refusal
from garage_lite.tools.sb3.conversion import convert, has_convolutions
from garage_lite.tools.sb3.vec_normalize import read_normalization


def import_sb3(
    model: str | os.PathLike[str],
    env: str | gymnasium.Env | Callable[..., gymnasium.Env],
    out: str | os.PathLike[str] | None = None,
    *,
    env_kwargs: object = None,
    env_wrappers: object = None,
    vec_normalize: str | os.PathLike[str] | Literal[False] | None = None,
    allow_pickle: bool = False,
) -> Policy:
    """Turn a Stable-Baselines3 model into a torch policy that gives the same actions.

    It takes PPO, A2C, DQN, SAC and TD3, and runs no code from the model's file.

    Args:
        model: The .zip that `model.save` wrote.
        env: The env that it was trained on, as `train` takes it.
        out: A new folder to store the policy in, for `eval`, `export` and `init_from`.
        vec_normalize: The file that `VecNormalize.save` wrote. False says that the model took
            observations as they are, even if its file suggests otherwise.
        allow_pickle: Needed for `vec_normalize`. Only for a file that you trust.

    Raises:
        ConfigError: If no policy of this library's would act as the model does on this env.
    """
    folder = None if out is None else RunFolder(Path(out))
    if folder is not None:
        folder.refuse_if_used()
    stored, normalization = read_model(Path(model)), None
    if vec_normalize is None:
        _check_for_missing_statistics(stored)
    elif vec_normalize is not False:
        normalization = read_normalization(Path(vec_normalize), allow_pickle=allow_pickle)
    given = {"env_kwargs": env_kwargs, "env_wrappers": env_wrappers}
    has_pixels = has_convolutions(stored) and any(s.is_image for s in stored.observations.values())
    opened = open_env(
        env,
        env_kwargs=env_kwargs,
        env_wrappers=env_wrappers,
        is_image=None if has_pixels else False,
        looks_for_mask=False,
    )
    with contextlib.closing(opened) if isinstance(env, str) else contextlib.nullcontext():
        policy = convert(stored, opened.spec, normalization)
    check_weights(policy)
    if folder is not None:
        config = {
            "algo": stored.algorithm,
            IMPORTED_FROM: stored.path.name,
            **env_entries(env, opened, given),
            "is_image": opened.is_image,
            "versions": versions(),
        }
        with folder.locked():
            folder.refuse_if_used()
            write_policy(folder.path / POLICY_FILE, policy)
            folder.write_config(config)
    return policy


def _check_for_missing_statistics(model: Model) -> None:
    """Refuse or warn if a model seems to need statistics. It would silently act badly without."""
    advice = (
        "Pass the file from VecNormalize.save with --vec-normalize FILE --allow-pickle. If the "
        "observations were not normalised, pass --vec-normalize none (vec_normalize=False)"
    )
    if model.had_vec_normalize:
        raise refusal(model.path, f"it was trained under VecNormalize. {advice}")
    # RL Baselines3 Zoo keeps them in a folder beside the model.
    patterns = ("*[Nn]ormalize*.pkl", "*/vecnormalize.pkl")
    nearby = [file for pattern in patterns for file in model.path.parent.glob(pattern)]
    if nearby and not model.is_on_policy:
        warn_caller(f"{min(nearby)} may hold statistics that {model.path} needs. {advice}.")
