"""The base class of our adapters and wrappers, which stand in for the env that they wrap."""

from typing import Any, Self

from garage_lite.core import ConfigError
from garage_lite.envs import chain
from garage_lite.envs.state import Segment, StatefulLayer

# A forwarded `step_values` would step the inner env and skip the layers above it.
_NOT_FORWARDED = ("env", "step_values")


class Layer(StatefulLayer):
    """Wraps one env, and forwards unknown public attributes to the nearest layer that has them."""

    def _wrap(self, env: object) -> None:
        needed = ("reset", "step", "observation_space", "action_space")
        if isinstance(env, type) or not all(hasattr(env, name) for name in needed):
            raise ConfigError(
                f"{type(self).__name__} needs an env, with {', '.join(needed)}, not {env!r}."
            )
        if hasattr(env, "single_observation_space"):
            raise ConfigError(
                f"{type(self).__name__} wraps one env, not a vector env: wrap each of its envs."
            )
        self.env = env
        Segment(env)  # Starts the recording that some simulators need from their first reset on.

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", None) or chain.base_env(self.env)

    def render(self, *args: Any, **kwargs: Any) -> Any:
        return self.env.render(*args, **kwargs)

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> Any:
        self.close()

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name not in _NOT_FORWARDED:
            for layer in chain.layers(vars(self).get("env")):
                try:
                    return getattr(layer, name)
                except AttributeError:
                    if isinstance(layer, Layer):  # That layer has already asked those below it.
                        break
        raise AttributeError(f"{type(self).__name__} and its inner envs have no {name!r}.")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{self.env}>"

    __str__ = __repr__
