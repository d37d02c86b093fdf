"""What training by name does differently for algorithms that learn from a dataset."""

import dataclasses
from collections.abc import Mapping
from typing import Any, cast

from garage_lite import spaces
from garage_lite.algos.offline.base import without_effect
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.hints import MayLearnOffline
from garage_lite.core.settings import check
from garage_lite.datasets import Dataset
from garage_lite.recipes import signatures
from garage_lite.recipes.environment import ENV_SETTINGS, OpenedEnv, has_pixels
from garage_lite.recipes.parts import Parts
from garage_lite.recipes.presets import merge_tables
from garage_lite.recipes.recipe import Recipe
from garage_lite.recipes.settings import Settings
from garage_lite.replay_buffer import HER


class OfflineRecipe(Recipe):
    """For a class that has the setting `dataset` and the method `settings_without_effect`."""

    is_general = False
    plays_in_training = False

    @classmethod
    def from_online(cls, online: Recipe) -> "OfflineRecipe":
        """For a user's class that makes one of the online algorithms learn offline."""
        fields = {field.name: getattr(online, field.name) for field in dataclasses.fields(online)}
        preset = {
            name: {key: value for key, value in table.items() if key != "n_envs"}
            for name, table in online.preset.items()
        }
        return dataclasses.replace(cls(**fields), stepwise=None, preset=preset)

    def _other_parts(self, parts: Parts) -> dict[str, object]:
        """The settings without effect get their defaults, so that no preset reaches them."""
        algorithm = cast(type[MayLearnOffline], self.algorithm)
        taken = signatures.keyword_defaults(algorithm)
        unused = algorithm.settings_without_effect()
        for name, reason in unused.items():
            if parts.settings.is_chosen(name):
                raise without_effect(self.name, name, reason)
        fixed = {name: taken[name] for name in unused.keys() & taken.keys() - {"source"}}
        if "her" in taken:
            parts.settings.suggest(her=False)  # The papers relabel no goals.
            fixed["her"] = parts.hindsight()
            if fixed["her"] is None:
                _refuse_hindsight_settings(parts.settings)
        return fixed


def _refuse_hindsight_settings(settings: Settings) -> None:
    """Refuse a `her_*` setting while HER is off, unless a config.json only records its default."""
    for field in dataclasses.fields(HER):
        name = f"her_{field.name}"
        is_as_recorded = settings.is_chosen("her") and settings.peek(name) == field.default
        if settings.is_chosen(name) and not is_as_recorded:
            raise ConfigError(
                f"{name} would have no effect, as her is off, which is the default offline. "
                "Set her=true, or leave it out."
            )


def cloning_parts(parts: Parts) -> tuple[object, ...]:
    """BC's policy, and None for its expert. Bounded actions get a deterministic policy.

    That policy is trained by squared error. Another `loss` asks for a stochastic one.
    """
    space = parts.spec.action_space
    loss = parts.settings.peek("loss")
    if isinstance(space, spaces.Box) and space.is_bounded() and loss in (None, "mse"):
        return parts.policy("Deterministic"), None
    return parts.stochastic_policy(), None


def open_dataset_alone(recipe: Recipe, given: Mapping[str, Any]) -> tuple[OpenedEnv, str | None]:
    """The spaces of a run that has no env, and the id of the env that its dataset came from."""
    name = {**merge_tables(recipe.own_preset, ["default"]), **given}.get("dataset")
    if recipe.needs_env or name is None:
        other = "" if recipe.needs_env else " Offline, a dataset will do: --set dataset=FOLDER."
        raise ConfigError(
            f"Name an algorithm and an env, as in `garage-lite train {recipe.name} CartPole-v1`, "
            f"or as `algo` and `env` in the config.{other}"
        )
    for setting in ENV_SETTINGS:
        if setting != "is_image" and given.get(setting):
            raise ConfigError(f"{setting} would have no effect, as there is no env: leave it out.")
    if given.get("her") is True:
        raise ConfigError("her needs the env, which computes the new goals' rewards: name one.")
    dataset = Dataset(name)
    is_image = check("is_image", given.get("is_image"), bool | None)
    spec = dataset.env_spec
    is_image = has_pixels(spec) if is_image is None else is_image
    observations = spaces.from_gym(spec.observation_space, is_image)
    spec = EnvSpec(observations, spec.action_space, spec.max_episode_length)
    # So that `eval` looks for the mask in the env that it is given.
    wrapper = "ObserveActionMask" if has_action_mask(spec) else None
    return OpenedEnv(None, spec, wrapper, is_image, None), dataset.env_id
