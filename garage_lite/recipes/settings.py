"""Hands each flat setting to the parts that take it."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from garage_lite.core import ConfigError, Configurable, seeding
from garage_lite.core.errors import unknown_name

_T = TypeVar("_T")

# Arguments that hold other parts, and so are never settings.
_STRUCTURAL = frozenset({"env_spec", "name", "network", "trunk", "replay_buffer"})

_NAMES_ELSEWHERE = {
    "ent_coef": "entropy_weight",
    "gamma": "discount",
    "learning_rate": "lr",
    "learning_starts": "min_buffer_size",
    "n_epochs": "update_epochs",
    "net_arch": "hidden_sizes",
    "total_timesteps": "steps",
    "train_freq": "train_every",
    "vf_coef": "value_weight",
}


class Settings:
    """A user's settings over a preset's.

    Attributes:
        resolved: Every setting that was asked for, with the value that took effect.
    """

    def __init__(self, preset: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        self._values, self._given = {**preset, **given}, given
        self.resolved: dict[str, Any] = {}

    def get(self, name: str, default: Any = None) -> Any:
        self.resolved[name] = self._values.get(name, default)
        return self.resolved[name]

    def set_seed(self) -> None:
        """Seed the run. Without a seed, one is drawn and recorded."""
        if self.get("seed") is None:
            self.resolved["seed"] = seeding.draw_seed(seeding.new_generator())
        seeding.set_seed(self.resolved["seed"])

    def suggest(self, **defaults: Any) -> None:
        """Defaults that depend on the env."""
        self._values = {**defaults, **self._values}

    def pass_over(self, *names: str) -> None:
        """Accept settings that have no effect, since another one switches their part off."""
        self._given = {name: value for name, value in self._given.items() if name not in names}

    def has(self, name: str) -> bool:
        return self._values.get(name) is not None

    def build(
        self,
        cls: Callable[..., _T],
        *args: Any,
        only: Collection[str] | None = None,
        setting_for: Callable[[str], str] = str,
        **fixed: Any,
    ) -> _T:
        """Call a class with every setting that it takes, or with those of them in `only`.

        Args:
            setting_for: Names the setting for an argument, where two parts' names would clash.
        """
        parameters = {
            parameter.name: parameter.default
            for parameter in list(inspect.signature(cls).parameters.values())[len(args) :]
            if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        }
        names = {
            setting_for(name): name
            for name in parameters
            if name not in _STRUCTURAL and name not in fixed and (only is None or name in only)
        }
        given = {name: self._values[key] for key, name in names.items() if key in self._values}
        built = cls(*args, **given, **fixed)
        is_ours = isinstance(cls, type) and isinstance(built, Configurable)  # It may fill in more.
        for key, name in names.items():
            used = getattr(built, name) if is_ours else given.get(name, parameters[name])
            self.resolved.setdefault(key, used)
        return built

    def refuse_unknown(self, context: str) -> None:
        for name in self._given:
            if name not in self.resolved:
                ours = _NAMES_ELSEWHERE.get(name, "")
                known = [ours] if ours in self.resolved else self.resolved
                raise ConfigError(f"{unknown_name('setting', name, known)} ({context})")


def given_settings(config: Mapping[str, Any] | None, **arguments: Any) -> dict[str, Any]:
    """A user's config, under those of the arguments that are not None."""
    if not isinstance(config, Mapping | None):
        raise ConfigError(f"config must be a dict such as {{'lr': 1e-3}}, not {config!r}.")
    given = {str(key).replace("-", "_"): value for key, value in (config or {}).items()}
    return {**given, **{key: value for key, value in arguments.items() if value is not None}}
