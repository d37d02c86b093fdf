"""An algorithm and its networks from a name, with no env and no runner."""

import importlib.util
import math
from collections.abc import Mapping, Sequence
from typing import Any

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Count, check
from garage_lite.recipes.environment import image_sides
from garage_lite.recipes.parts import Parts
from garage_lite.recipes.presets import preset
from garage_lite.recipes.registry import algorithm_name, build, check_action_space
from garage_lite.recipes.settings import Settings, given_settings

# Entries of a config file that are no settings.
_DESCRIPTIVE = ("format_version", "versions", "algo", "env", "env_wrapper")


def make_algorithm(
    algo: str, env_spec: EnvSpec, *, backend: str | None = None, config: Any = None
) -> Any:
    """An algorithm and its networks, with the generic preset for these spaces and no runner."""
    given = without_description(given_settings(config, backend=backend))
    algorithm, settings = build_algorithm(algo, env_spec, given)
    settings.refuse_unknown(f"for {algo} on these spaces")
    return algorithm


def build_algorithm(
    algo: str, env_spec: EnvSpec, given: Mapping[str, Any], kinds: Sequence[str] = ()
) -> tuple[Any, Settings]:
    """Also gives the settings, of which the caller may use more. `kinds` names further presets."""
    name = algorithm_name(algo)
    check_action_space(name, env_spec)
    settings = Settings(preset(name, [*preset_kinds(env_spec), *kinds], None), given)
    backend = settings.resolved["backend"] = learning_backend(settings.get("backend"), name)
    return build(name, Parts(backend, env_spec, settings)), settings


def without_description(given: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(given.get("sampler"), Mapping):
        raise ConfigError(
            "This config.json describes a run that was built from parts, not trained by name. "
            "To repeat that run, use its script."
        )
    return {key: value for key, value in given.items() if key not in _DESCRIPTIVE}


def whole_batch_size(settings: Settings, algorithm: Any, n_envs: int) -> int:
    """`batch_size`, rounded up so that every env gives equally many steps or whole sequences."""
    has_sequences = hasattr(algorithm, "sequence_length") and algorithm.policy.memory_size
    unit = n_envs * (algorithm.sequence_length if has_sequences else 1)
    return int(unit * math.ceil(check("batch_size", settings.get("batch_size"), Count) / unit))


def preset_kinds(spec: EnvSpec, *, is_atari: bool = False) -> list[str]:
    """The tables of a preset that apply to an env."""
    applies = {
        "continuous": isinstance(spec.action_space, spaces.Box),
        "image": bool(image_sides(spec.observation_space)),
        "atari": is_atari,
    }
    return [kind for kind, does_apply in applies.items() if does_apply]


def learning_backend(name: Any, algorithm: str = "") -> str:
    if name == "np" and ":" in algorithm:  # A user's own may need no gradients.
        return "np"
    if name is None:
        has = importlib.util.find_spec
        return "tf" if has("tensorflow") and not has("torch") else "torch"
    if name not in ("torch", "tf"):
        raise ConfigError(unknown_name("back end for training", name, ("torch", "tf")))
    return str(name)
