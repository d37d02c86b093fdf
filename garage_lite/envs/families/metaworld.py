"""Meta-World's manipulation tasks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium

from garage_lite.core import ConfigError
from garage_lite.envs.families.family import Family

_MULTI_TASK = ("MT1", "MT10", "MT25", "MT50", "MTn")
_META_LEARNING = ("ML1", "ML10", "ML25", "ML45")
_ONE_GOAL = ("goal_hidden", "goal_observable")
#: The envs build on `GymEnv`, which imports the families, so they are loaded by name.
_ENTRY_POINT = "garage_lite.envs.tasks.metaworld:make_benchmark"


class MetaWorld(Family):
    """Meta-World's benchmarks, made by this library.

    Meta-World's own ids mostly give vector envs whose goals are not seeded.
    """

    name = "Meta-World"
    extra = "metaworld"
    packages = ("metaworld",)
    prefixes = ("Meta-World/",)

    def register(self) -> None:
        super().register()
        for benchmark in (*_META_LEARNING, "MTn"):
            if (env_id := f"{self.name}/{benchmark}") not in gymnasium.registry:
                gymnasium.register(env_id, _ENTRY_POINT, kwargs={"name": benchmark})

    def make(self, env_id: str, make_registered: Callable[..., Any], **arguments: Any) -> Any:
        self.register()
        name = _benchmark(env_id)
        if name in (*_MULTI_TASK, *_META_LEARNING):
            make_benchmark = gymnasium.envs.registration.load_env_creator(_ENTRY_POINT)
            return make_benchmark(name=name, **arguments)
        if name in _ONE_GOAL:
            return make_registered(**{"seed": 0, **arguments})
        whole, _, split = name.partition("-")
        if whole in _META_LEARNING and split in ("train", "test"):
            raise ConfigError(f"Use {self.name}/{whole}, which holds the tasks of both splits.")
        if name.startswith("custom-"):
            raise ConfigError(
                f"{env_id} cannot be made by name. Use {self.name}/MTn with env_names, a list of "
                "functions that each make an env, or a function that calls gymnasium.make_vec."
            )
        if name.endswith("-v3"):
            raise ConfigError(f"Use {self.name}/MT1, with env_kwargs={{'env_name': {name!r}}}.")
        return make_registered(**arguments)

    def preset_tables(self, env_id: str, env_kwargs: Mapping[str, Any]) -> list[str]:
        """Tables such as "Meta-World", "Meta-World/MT" and "Meta-World/MT1:reach-v3".

        The tasks of MTn are sorted and joined by commas.
        """
        benchmark = f"{self.name}/{_benchmark(env_id)}"
        names = split_names(env_kwargs.get("env_names") or ())
        tasks = env_kwargs.get("env_name") or ",".join(sorted(names))
        return [
            self.name,
            benchmark.rstrip("0123456789n"),
            f"{benchmark}:{tasks}",
        ]


def split_names(names: Sequence[str]) -> Sequence[str]:
    """Split a text at its commas, which is how the command line gives a list of names."""
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


def _benchmark(env_id: str) -> str:
    return env_id.rpartition("/")[2]
