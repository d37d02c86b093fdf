"""With `init_from`, training by name also takes the other run's network and env settings."""

import os
from collections.abc import Mapping
from pathlib import Path

from garage_lite.core import ConfigError, StorageError
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.warm_start import Source
from garage_lite.recipes import signatures
from garage_lite.recipes.env_names import read_kwargs, read_wrappers
from garage_lite.recipes.networks import NETWORK_SETTINGS
from garage_lite.recipes.recipe import Recipe
from garage_lite.recipes.settings import Settings
from garage_lite.recipes.trust import refuse_named_code

# The settings of other networks than the policy start with these, and are inherited.
_NETWORK_PREFIXES = ("model_", "encoder_", "inference_")
# These are inherited too, as they decide the shapes of the weights or what the weights mean.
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
# Only the same algorithm inherits these. Another may be unable to train such a baseline or critic.
_INHERITED_BY_SAME_ALGORITHM = ("baseline", "n_quantiles", "share_trunk")
# Settings with these endings only say how a network starts or is trained, so they are not
# inherited.
_SUFFIXES_NOT_INHERITED = (
    "_init",
    "_lr",
    "_buffer_size",
    "_minibatch_size",
    "_max_epochs",
    "_persistence",
    "_validation_share",
    "_weight",
)


def inherited_env_settings(
    recipe: Recipe, env: object, given: Mapping[str, object]
) -> dict[str, object]:
    """The `env_wrappers` of the run that `init_from` names, and more if the env is the same."""
    if not (config := _config_of_source(recipe, env, given)):
        return {}
    found: dict[str, object] = {}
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


def looks_for_mask(recipe: Recipe, env: object, given: Mapping[str, object]) -> bool:
    """Whether to move a hidden action mask into the observation.

    It is left where it is if the run that `init_from` names trained on this env without it.
    """
    config = _config_of_source(recipe, env, given)
    return config.get("env_wrapper", "unknown") is not None or config.get("env") != env


def _config_of_source(
    recipe: Recipe, env: object, given: Mapping[str, object]
) -> dict[str, object]:
    run = given.get("init_from")
    if not (isinstance(env, str) and isinstance(run, str | os.PathLike)) or _handles_init_from(
        recipe
    ):
        return {}
    try:
        return RunFolder(Path(run).expanduser()).read_config()
    except StorageError:  # It is a policy file, or `Source` will say what is wrong.
        return {}


def open_source(recipe: Recipe, settings: Settings) -> Source | None:
    """The run that `init_from` names, if any. Its network settings become the defaults."""
    if _handles_init_from(recipe) or (run := settings.get("init_from")) is None:
        return None
    source = Source(run)
    config = source.config
    for name in NETWORK_SETTINGS:
        if config.get(name) is not None and not settings.is_chosen(name):
            raise ConfigError(
                f"{source.path} was trained with {name}={config[name]!r}. init_from does not "
                f"import what a run names: if you trust that code, give {name} yourself."
            )
    names = [*_INHERITED, *(name for name in config if name.startswith(_NETWORK_PREFIXES))]
    if recipe.base is not None and source.was_trained_by(recipe.name, recipe.base.__name__):
        names += _INHERITED_BY_SAME_ALGORITHM
    found = {name: config[name] for name in names if name in config} | source.policy_arguments()
    # A user's function inherits only the settings that it took in the other run.
    if recipe.is_function:
        taken = config if source.was_trained_by(recipe.name) else ()
        found = {name: config[name] for name in found if name in taken}
    for name in found.keys() & NETWORK_SETTINGS:
        # A policy file never holds a network's name. If one does, it must not be imported.
        if found[name] is not None:
            del found[name]
    settings.prefer({k: v for k, v in found.items() if not k.endswith(_SUFFIXES_NOT_INHERITED)})
    return source


def _handles_init_from(recipe: Recipe) -> bool:
    """Whether a user's function takes `init_from` as an argument, and so applies it itself."""
    return recipe.is_function and "init_from" in signatures.keyword_defaults(recipe.algorithm)
