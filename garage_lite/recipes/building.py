"""Builds an algorithm and its networks from its name, with no env and no runner."""

import importlib.util
from collections.abc import Mapping
from typing import Any, cast

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.errors import unknown_name
from garage_lite.experiment.requeue import CHOSE_COMPILER
from garage_lite.experiment.result_types import SomeAlgorithm
from garage_lite.experiment.run import is_algorithm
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

# Entries of config.json that only describe a run. They are skipped when it is read as settings.
_DESCRIPTIVE_ENTRIES = (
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
    algo: str | Maker,
    env_spec: EnvSpec,
    *,
    backend: str | None = None,
    config: Mapping[str, object] | None = None,
) -> SomeAlgorithm:
    """Build an algorithm and its networks, with the general preset for these spaces.

    Args:
        algo: A name such as "ppo", or what `register_algorithm` takes as `make`.
        backend: "torch" or "tf". By default torch, or TensorFlow if only that is installed.
        config: Settings that replace the preset's.
    """
    recipe, given = read_request(algo, given_settings(config, backend=backend))
    settings = recipe.settings(preset_tables(env_spec), given)
    algorithm = build_algorithm(recipe, env_spec, settings)
    settings.refuse_unknown(f"for {recipe.name} on these spaces")
    return cast(SomeAlgorithm, algorithm)


def read_request(algo: str | Maker, config: Mapping[str, object]) -> tuple[Recipe, dict[str, Any]]:
    """The recipe that a user names, and the settings in their config."""
    if isinstance(algo, str) and algo == config.get("algo") and "algo_made_by" in config:
        register_as_recorded(algo, str(config["algo_made_by"]))
    recipe, given = find_recipe(algo), without_description(config)
    # A user's function gets its settings as they were typed.
    return recipe, given if recipe.is_function else with_functions_imported(given)


def build_algorithm(
    recipe: Recipe, env_spec: EnvSpec, settings: Settings, env: object = None
) -> Any:
    """Build the algorithm, and apply `init_from`.

    It leaves unused settings alone, so the caller must call `settings.refuse_unknown` afterwards.
    """
    check_action_space(recipe, env_spec)
    backend = settings.resolved["backend"] = learning_backend(settings.get("backend"), recipe)
    source = open_source(recipe, settings)
    algorithm = recipe.build(Parts(backend, env_spec, settings, env))
    if not is_algorithm(algorithm):
        raise ConfigError(
            f"{recipe.name} must give an algorithm, which has `policy` and `train(runner)`, "
            f"not a {type(algorithm).__name__}."
        )
    if source is not None:
        check_same_ids(env, source.config)
        source.copy_into(algorithm)
    return algorithm


def without_description(given: Mapping[str, object]) -> dict[str, Any]:
    """The settings in a config, which may be the config.json of an earlier run."""
    if isinstance(given.get("sampler"), Mapping):
        raise ConfigError(
            "This config.json describes a run that was built from parts, not trained by name. "
            "To repeat that run, use its script."
        )
    if (wrapper := given.get("env_wrapper")) is not None and not _is_recorded_wrapper(
        wrapper, given
    ):
        raise ConfigError(
            "env_wrapper would have no effect: config.json only records there what was added "
            f"automatically. Write env_wrappers=[{wrapper!r}]."
        )
    return {key: value for key, value in given.items() if key not in _DESCRIPTIVE_ENTRIES}


def _is_recorded_wrapper(wrapper: object, config: Mapping[str, object]) -> bool:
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


def learning_backend(name: object, recipe: Recipe | None = None) -> str:
    """The back end to train on: the one that is named, or else one that is installed."""
    # A user's own algorithm may need no gradients, and then NumPy is enough.
    if name == "np" and recipe is not None and recipe.is_function:
        return "np"
    if name is None:
        is_installed = importlib.util.find_spec
        return "tf" if is_installed("tensorflow") and not is_installed("torch") else "torch"
    if name not in ("torch", "tf"):
        raise ConfigError(unknown_name("back end for training", name, ("torch", "tf")))
    return str(name)
