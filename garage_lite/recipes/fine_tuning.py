"""What `init_from` adds by name: the networks and the env are set up as in the other run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from garage_lite.core import ConfigError, StorageError
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.warm_start import Source
from garage_lite.recipes import signatures
from garage_lite.recipes.env_names import read_kwargs, read_wrappers
from garage_lite.recipes.networks import NETWORK_SETTINGS
from garage_lite.recipes.recipe import Recipe
from garage_lite.recipes.settings import Settings
from garage_lite.recipes.trust import refuse_named_code

# The settings of further networks start with these.
_PREFIXES = ("model_", "encoder_", "inference_")
# Beside the policy's arguments and those settings, these decide what the weights mean.
_INHERITED = (
    "episodes_per_trial",
    "latent_size",
    "n_critics",
    "normalize_input",
    "normalize_rewards",
    "num_models",
    "reward_scale",
    "sees_agent_id",
    "sees_next_observations",
    "share_weights",
    "value_hidden_sizes",
    "value_layer_normalization",
)
# Another algorithm may be unable to train such a baseline or critic.
_INHERITED_BY_THE_SAME = ("baseline", "n_quantiles", "share_trunk")
# Of the policy's and the model's arguments, these only say how to begin or how to train.
_NOT_INHERITED = (
    "_init",
    "_lr",
    "_buffer_size",
    "_minibatch_size",
    "_max_epochs",
    "_persistence",
    "_validation_share",
    "_weight",
)


def inherited_env_settings(recipe: Recipe, env: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """The wrappers of the run that `init_from` names, and on the same env its other settings."""
    if not (config := _config_of_source(recipe, env, given)):
        return {}
    found: dict[str, Any] = {}
    if isinstance(config.get("env"), str) and "env_wrappers" not in given:
        calls = read_wrappers(config.get("env_wrappers"))
        found["env_wrappers"] = [call.as_entry() for call in calls]
    if config.get("env") == env and "env_kwargs" not in given:
        found["env_kwargs"] = read_kwargs(config.get("env_kwargs"))
    if config.get("env") == env and isinstance(config.get("is_image"), bool):
        found["is_image"] = config["is_image"]
    for name, value in found.items():
        advice = f"init_from does not take that over: give {name} yourself, or {name}=none."
        refuse_named_code(given["init_from"], value, advice)
    return found


def looks_for_mask(recipe: Recipe, env: object, given: Mapping[str, Any]) -> bool:
    """Not if the run that `init_from` names saw this env without the mask in its infos."""
    config = _config_of_source(recipe, env, given)
    return config.get("env_wrapper", "unknown") is not None or config.get("env") != env


def _config_of_source(recipe: Recipe, env: object, given: Mapping[str, Any]) -> dict[str, Any]:
    run = given.get("init_from")
    if not (isinstance(env, str) and isinstance(run, str | os.PathLike)) or _opens_it(recipe):
        return {}
    try:
        return RunFolder(Path(run).expanduser()).read_config()
    except StorageError:  # It is a policy file, or `Source` will say what is wrong.
        return {}


def open_source(recipe: Recipe, settings: Settings) -> Source | None:
    """The run that `init_from` names, if any. Its network settings become the defaults."""
    if _opens_it(recipe) or (run := settings.get("init_from")) is None:
        return None
    source = Source(run)
    config = source.config
    for name in NETWORK_SETTINGS:
        if config.get(name) is not None and not settings.is_chosen(name):
            raise ConfigError(
                f"{source.path} was trained with {name}={config[name]!r}. init_from does not "
                f"import what a run names: if you trust that code, give {name} yourself."
            )
    names = [*_INHERITED, *(name for name in config if name.startswith(_PREFIXES))]
    if recipe.base is not None and source.was_trained_by(recipe.name, recipe.base.__name__):
        names += _INHERITED_BY_THE_SAME
    found = {name: config[name] for name in names if name in config} | source.policy_arguments()
    if recipe.is_function:  # Nothing says what it takes, but what it took before.
        taken = config if source.was_trained_by(recipe.name) else ()
        found = {name: config[name] for name in found if name in taken}
    for name in found.keys() & NETWORK_SETTINGS:
        if found[name] is not None:  # No policy of ours holds a name there, which we would import.
            del found[name]
    settings.prefer({k: v for k, v in found.items() if not k.endswith(_NOT_INHERITED)})
    return source


def _opens_it(recipe: Recipe) -> bool:
    """Whether a user's function deals with `init_from` itself."""
    return recipe.is_function and "init_from" in signatures.keyword_defaults(recipe.algorithm)
