"""An algorithm and its networks from a name, with no env and no runner."""

import importlib.util
from collections.abc import Mapping
from typing import Any

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.errors import unknown_name
from garage_lite.experiment.requeue import CHOSE_COMPILER
from garage_lite.recipes.environment import image_sides
from garage_lite.recipes.fine_tuning import open_source
from garage_lite.recipes.function_settings import with_functions_imported
from garage_lite.recipes.parts import Parts
from garage_lite.recipes.recipe import Recipe
from garage_lite.recipes.registry import (
    Maker,
    check_action_space,
    find_recipe,
    register_as_recorded,
)
from garage_lite.recipes.settings import Settings, given_settings
from garage_lite.recipes.task_lists import TASK_IDS, check_same_ids

# Entries of a config file that are no settings.
_DESCRIPTIVE = (
    "format_version",
    "versions",
    "algo",
    "algo_made_by",
    "env",
    "env_wrapper",
    "env_wrapped_in",
    "progress_column",
    "fingerprints",
    TASK_IDS,
    CHOSE_COMPILER,
)
_AUTOMATIC_WRAPPERS = (
    "garage_lite.envs.wrappers.make_atari",
    "garage_lite.envs.wrappers.ObserveActionMask",
)


def make_algorithm(
    algo: str | Maker, env_spec: EnvSpec, *, backend: str | None = None, config: Any = None
) -> Any:
    """An algorithm and its networks, with the generic preset for these spaces and no runner."""
    recipe, given = read_request(algo, given_settings(config, backend=backend))
    settings = recipe.settings(preset_tables(env_spec), given)
    algorithm = build_algorithm(recipe, env_spec, settings)
    settings.refuse_unknown(f"for {recipe.name} on these spaces")
    return algorithm


def read_request(algo: str | Maker, config: Mapping[str, Any]) -> tuple[Recipe, dict[str, Any]]:
    """The recipe that a user names, and the settings in their config."""
    if isinstance(algo, str) and algo == config.get("algo") and "algo_made_by" in config:
        register_as_recorded(algo, str(config["algo_made_by"]))
    recipe, given = find_recipe(algo), without_description(config)
    # A user's function gets its settings as they were typed.
    return recipe, given if recipe.is_function else with_functions_imported(given)


def build_algorithm(recipe: Recipe, env_spec: EnvSpec, settings: Settings, env: Any = None) -> Any:
    """The caller may use more of the settings, and then refuses the rest."""
    check_action_space(recipe, env_spec)
    backend = settings.resolved["backend"] = learning_backend(settings.get("backend"), recipe)
    source = open_source(recipe, settings)
    algorithm = recipe.build(Parts(backend, env_spec, settings, env))
    if not (hasattr(algorithm, "policy") and hasattr(algorithm, "train")):
        raise ConfigError(
            f"{recipe.name} must give an algorithm, which has `policy` and `train(runner)`, "
            f"not a {type(algorithm).__name__}."
        )
    if source is not None:
        check_same_ids(env, source.config)
        source.copy_into(algorithm)
    return algorithm


def without_description(given: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(given.get("sampler"), Mapping):
        raise ConfigError(
            "This config.json describes a run that was built from parts, not trained by name. "
            "To repeat that run, use its script."
        )
    if (wrapper := given.get("env_wrapper")) is not None and not _is_description(wrapper, given):
        raise ConfigError(
            "env_wrapper would have no effect: config.json only records there what was added "
            f"automatically. Write env_wrappers=[{wrapper!r}]."
        )
    return {key: value for key, value in given.items() if key not in _DESCRIPTIVE}


def _is_description(wrapper: object, config: Mapping[str, Any]) -> bool:
    return "env" in config and wrapper in _AUTOMATIC_WRAPPERS


def preset_tables(spec: EnvSpec, *, is_atari: bool = False) -> list[str]:
    """The tables of a preset that apply to an env."""
    applies = {
        "default": True,
        "continuous": isinstance(spec.action_space, spaces.Box),
        "image": bool(image_sides(spec.observation_space)),
        "atari": is_atari,
    }
    return [kind for kind, does_apply in applies.items() if does_apply]


def learning_backend(name: Any, recipe: Recipe | None = None) -> str:
    if name == "np" and recipe is not None and recipe.is_function:  # It may need no gradients.
        return "np"
    if name is None:
        has = importlib.util.find_spec
        return "tf" if has("tensorflow") and not has("torch") else "torch"
    if name not in ("torch", "tf"):
        raise ConfigError(unknown_name("back end for training", name, ("torch", "tf")))
    return str(name)
