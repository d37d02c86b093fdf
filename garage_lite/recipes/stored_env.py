"""The env that a stored run was trained on, or another that takes its place."""

import collections
import functools
import os
from pathlib import Path
from typing import Any

from garage_lite.core import ConfigError, StorageError
from garage_lite.core.errors import warn_caller
from garage_lite.envs import registry
from garage_lite.envs.wrapper_names import wrapper_names
from garage_lite.envs.wrappers.atari import is_atari
from garage_lite.experiment.description import WRAPPED_IN, described_env
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.recipes.env_names import read_kwargs, read_wrappers
from garage_lite.recipes.environment import OpenedEnv, open_env, steps_in_this_process
from garage_lite.recipes.task_lists import TASK_IDS, one_or_several
from garage_lite.recipes.trust import refuse_named_code, refuse_stored_code
from garage_lite.sampler.env_source import is_recipe


def folder_of(path: str | os.PathLike[str]) -> RunFolder:
    """A run's folder, from its path or from that of a file in it."""
    return RunFolder(Path(path) if Path(path).is_dir() else Path(path).parent)


def config_if_any(folder: RunFolder) -> dict[str, Any]:
    """The folder's config.json, or an empty dict, as for a policy file that stands alone."""
    try:
        return folder.read_config()
    except StorageError:
        return {}


def env_arguments(
    folder: RunFolder, env: object, env_kwargs: object, env_wrappers: object, allow_pickle: bool
) -> dict[str, Any]:
    """The arguments of `open_env`: the user's over the run's.

    Another env by name keeps the run's wrappers, since the policy takes what they give.
    """
    is_named = env is None or isinstance(env, str)
    is_read = env is None or (is_named and (folder.path / "config.json").is_file())
    config = folder.read_config() if is_read else {}
    stored = config or config_if_any(folder)
    own_id, limit, is_image = described_env(config)
    own_env = one_or_several(own_id)
    env = one_or_several(env)
    if env is None and own_env is None:
        _refuse_run_without_env(folder)
        raise ConfigError(
            f"The env of {folder.path} has no id: name one with --env, or pass an env."
        )
    given = read_kwargs(env_kwargs)
    kwargs = read_kwargs(config.get("env_kwargs")) if env in (None, own_env) else {}
    kwargs = {name: value for name, value in kwargs.items() if name not in given}
    wrappers = read_wrappers(config.get("env_wrappers") if env_wrappers is None else env_wrappers)
    if not allow_pickle:
        # Only what the run names is checked. What the user passes is trusted.
        of_the_run = [
            own_env if env is None else None,
            kwargs,
            wrappers if env_wrappers is None else None,
        ]
        refuse_named_code(folder.path, of_the_run)
    # A run from parts used the plain env of its id, without the wrappers that `train` would add.
    is_bare = "env" not in config and own_env is not None and env in (None, own_env)
    source = own_env if env is None else env
    if is_bare and is_atari(own_env):
        source = functools.partial(registry.make, own_env)
    return {
        "env": source,
        "env_kwargs": {**kwargs, **given},
        "env_wrappers": [call.as_entry() for call in wrappers],
        "max_episode_length": limit if env is None else None,
        # The policy takes what its run saw, whatever would be chosen for this env today.
        "is_image": is_image,
        "looks_for_mask": not is_bare and config.get("env_wrapper", "unknown") is not None,
        "one_hot": TASK_IDS in stored,
        "needs_task": "test_tasks" in stored,
        "vectorized": not is_bare and steps_in_this_process(config),
    }


def env_to_score_on(
    folder: RunFolder, env: object, env_kwargs: object, env_wrappers: object, allow_pickle: bool
) -> OpenedEnv | None:
    """Open the env that `env_arguments` gives. None means: use the one in the run's snapshot."""
    config = folder.read_config() if env is None else {}
    if "game" in config:
        raise ConfigError(
            f"{folder.path} needs an opponent: garage-lite tournament {folder.path} random"
        )
    if env is None and not isinstance(config.get("env"), str):
        if env_kwargs is not None or env_wrappers is not None:
            raise ConfigError(
                f"{folder.path} was not trained on an env by name, so env_kwargs and env_wrappers "
                "cannot change it. Name one with --env."
            )
        return None
    opened = open_env(**env_arguments(folder, env, env_kwargs, env_wrappers, allow_pickle))
    if not is_recipe(opened.source):  # A vector env is yet to be made.
        warn_of_missing_wrappers(folder, opened.source)
    return opened


def env_in_snapshot(folder: RunFolder, allow_pickle: bool) -> Any:
    """The env in a run's snapshot, for a run whose config.json does not name its env."""
    _refuse_run_without_env(folder)
    contents = folder.read_snapshot() if folder.snapshot_epochs() else None
    if contents is None or (blueprint := contents.fields["blueprint"]) is None:
        raise ConfigError(
            f"The env of {folder.path} could not be stored. "
            f"Name one with --env{_clause_on_wrappers(folder)}."
        )
    sampler = contents.objects[blueprint["sampler"]["$object"]]
    stored = blueprint["eval_env"] or sampler["arguments"]["env"]
    if stored is None:
        raise _no_env_error(folder)
    has_id = False
    try:
        if not allow_pickle:
            refuse_stored_code(folder.path, contents, stored)
            has_id = not blueprint["eval_env"] and bool(described_env(config_if_any(folder)).id)
        return contents.decoder(allow_pickle=allow_pickle).decode(stored)
    except StorageError as error:
        if not has_id:
            raise StorageError(
                f"Cannot open the run's env. {error} "
                f"Or name one with --env{_clause_on_wrappers(folder)}."
            ) from None
    # Only the class of the env's adapter is a pickle, and the id makes the same env without it.
    return open_env(**env_arguments(folder, None, None, None, allow_pickle)).source


def wrappers_of_run(folder: RunFolder) -> list[str]:
    """The names of the classes around the run's env, from the innermost on."""
    names = config_if_any(folder).get(WRAPPED_IN)
    return [str(name) for name in names] if isinstance(names, list) else []


def warn_of_missing_wrappers(folder: RunFolder, env: object) -> None:
    """Warn if an env that replaces the run's lacks some of the run's wrappers."""
    missing = collections.Counter(wrappers_of_run(folder))
    missing -= collections.Counter(wrapper_names(env))
    if missing:
        warn_caller(
            f"The run's env was wrapped in {', '.join(missing)}, and this one is not. The policy "
            "may see other observations than in training, and its actions may have another "
            "effect. For the run's own env, leave out --env and --env-wrappers."
        )


def _refuse_run_without_env(folder: RunFolder) -> None:
    if config_if_any(folder).get("env", "") is None:
        raise _no_env_error(folder)


def _no_env_error(folder: RunFolder) -> ConfigError:
    return ConfigError(f"{folder.path} learned from a dataset, with no env. Name one with --env.")


def _clause_on_wrappers(folder: RunFolder) -> str:
    """What an env by name would lack, as the end of a sentence."""
    names = ", ".join(wrappers_of_run(folder))
    return f", though it will lack the run's wrappers: {names}" if names else ""
