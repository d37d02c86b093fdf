"""highway-env's driving tasks, which need no wrappers."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from garage_lite.core import ConfigError
from garage_lite.core.errors import unknown_name
from garage_lite.envs.families.family import Family, check_choice

# The package reads these, although its default configs lack them.
_OPTIONAL_KEYS = ("incoming_vehicle_destination",)


class Highway(Family):
    name = "highway-env"
    extra = "highway"
    packages = ("highway_env",)
    prefixes = (
        *("exit-", "highway-", "intersection-", "lane-keeping-", "merge-", "parking-"),
        *("racetrack-", "random-road-", "roundabout-", "two-way-", "u-turn-"),
    )

    def claims(self, env_id: str) -> bool:
        return super().claims(f"{env_id}-")  # "merge" means its newest version.

    def make(self, env_id: str, make_registered: Callable[..., Any], **arguments: Any) -> Any:
        config = arguments.get("config") or {}
        if not isinstance(config, Mapping):
            raise ConfigError(f"The config of {env_id} must be a dict, not {config!r}.")
        # With this driver highway-env draws nothing, so films and pixel observations are black.
        if os.environ.get("SDL_VIDEODRIVER") == "dummy":
            os.environ["SDL_VIDEODRIVER"] = "offscreen"
        # Some of the parking envs take no arguments.
        render_mode = arguments.pop("render_mode", None)
        env = make_registered(**arguments)
        road = env.unwrapped
        known = [*road.default_config(), *_OPTIONAL_KEYS]
        if unknown := [key for key in config if key not in known]:
            raise ConfigError(unknown_name(f"key in the config of {env_id}:", unknown[0], known))
        if render_mode is not None:
            check_choice("render_mode", render_mode, road.metadata["render_modes"])
            road.render_mode = render_mode
            if config.get("offscreen_rendering") is None:
                road.config["offscreen_rendering"] = render_mode != "human"
        return env

    def preset_tables(self, env_id: str, env_kwargs: Mapping[str, object]) -> list[str]:
        """The family's table, and one for all variants of a road, as in `highway-env:parking`."""
        name = env_id.rpartition(":")[2] + "-"
        road = next(prefix for prefix in self.prefixes if name.startswith(prefix))
        return [self.name, f"{self.name}:{road.removesuffix('-')}"]
