"""envpool's vector envs, by ids such as "envpool/Pong-v5"."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from garage_lite.core.errors import ConfigError, import_extra, unknown_name
from garage_lite.core.settings import EnvCount, check
from garage_lite.envs.families.family import Family
from garage_lite.envs.vector.pool import PoolEnv, PoolPlan, SinglePoolEnv

#: The same defaults as in `make_atari`. Reported scores are still of whole games, and unclipped.
_ATARI_DEFAULTS = {"episodic_life": True, "reward_clip": True}
_RENDERING = ("from_pixels", "render_mode", "render_width", "render_height", "render_camera_id")
_REFUSED = {
    "seed": "the run's seed seeds the envs",
    "env_seed": "the run's seed seeds the envs",
    "batch_size": "its asynchronous mode steps only some envs at a time, so no run would repeat",
}


class EnvPool(Family):
    name = "envpool"
    extra = "envpool"
    packages = ("envpool",)
    prefixes = ("envpool/",)
    makes_vector_envs = True

    def make(
        self, env_id: str, make_registered: Callable[..., Any], **arguments: Any
    ) -> PoolEnv | SinglePoolEnv:
        """A vector env of `num_envs` envs, or a single env if `num_envs` is not given."""
        envpool, task = import_extra("envpool", self.extra), self._task(env_id)
        num_envs = check("num_envs", arguments.pop("num_envs", None), EnvCount | None)
        if arguments.get("max_episode_steps") is None:
            arguments.pop("max_episode_steps", None)
        known = {*envpool.make_spec(task).config._fields, *_RENDERING}
        for name in arguments:
            if name in _REFUSED:
                raise ConfigError(f"Leave envpool's {name} out: {_REFUSED[name]}.")
            if name not in known:
                raise ConfigError(unknown_name(f"argument of {env_id}", name, known))
        defaults = _ATARI_DEFAULTS if self._is_atari(task) else {}
        one = envpool.make_gymnasium(task, **{**defaults, **arguments})
        plan = PoolPlan.of(one)
        if num_envs is None:
            return SinglePoolEnv(PoolEnv(plan, one))
        plan.config.update(num_envs=num_envs, batch_size=num_envs)
        return PoolEnv(plan, one)

    def preset_tables(self, env_id: str, env_kwargs: Mapping[str, object]) -> list[str]:
        task = self._task(env_id)
        plain = "atari" if self._is_atari(task) else re.sub(r"-v\d+$", "", task)
        return [self.name, plain]

    def _task(self, env_id: str) -> str:
        name = env_id.rpartition(":")[2]
        ids = [f"envpool/{task}" for task in import_extra("envpool", self.extra).list_all_envs()]
        if name not in ids:
            raise ConfigError(unknown_name("env", name, ids))
        return name.removeprefix("envpool/")

    def _is_atari(self, task: str) -> bool:
        registry = import_extra("envpool", self.extra).registration.registry
        return registry.specs[task][0] == "envpool.atari"
