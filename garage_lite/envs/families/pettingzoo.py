"""PettingZoo's parallel envs, by ids such as "pettingzoo/sisl/pursuit-v6"."""

import importlib
from collections.abc import Callable
from typing import Any

from garage_lite.core.errors import ConfigError, import_extra, unknown_name
from garage_lite.envs.families.family import Family

_PREFIX = "pettingzoo/"


class PettingZoo(Family):
    name = "pettingzoo"
    extra = "games"
    packages = ("pettingzoo",)
    prefixes = (_PREFIX,)

    def make(self, env_id: str, make_registered: Callable[..., Any], **arguments: Any) -> Any:
        pettingzoo, name = import_extra("pettingzoo", self.extra), env_id.partition(_PREFIX)[2]
        if name.startswith("mpe/"):
            import_extra("mpe2", self.extra)  # Importing it registers the mpe/ ids.
        arguments.pop("max_episode_steps", None)  # `GymEnv` applies the limit.
        if name in pettingzoo.aec_registry and name not in pettingzoo.parallel_registry:
            raise ConfigError(f"The players of {env_id} take turns: use garage-lite selfplay.")
        errors = importlib.import_module("pettingzoo.env_registry.exceptions")
        try:
            return pettingzoo.make("parallel", name, **arguments)
        except errors.PettingZooRegistryError as error:
            if name in pettingzoo.parallel_registry:
                raise ConfigError(f"PettingZoo cannot make {name}: {error}") from error
            known = [_PREFIX + each for each in pettingzoo.parallel_registry]
            raise ConfigError(unknown_name("env", env_id, known)) from None
