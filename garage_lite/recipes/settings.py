"""Hands each of a run's settings, which are one flat dict, to the parts that take it."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from garage_lite.algos.trainable import Trainable, named_arguments, settings_in_effect
from garage_lite.core import ConfigError, seeding
from garage_lite.core.hints import unknown_setting
from garage_lite.recipes import signatures
from garage_lite.recipes.env_names import with_kwargs_folded

_T = TypeVar("_T")

# Arguments that hold other parts, or that the recipe deals with itself.
_NOT_FROM_SETTINGS = frozenset(
    {"env_spec", "init_from", "name", "network", "trunk", "replay_buffer"}
)
# These are read only after the algorithm is built, so a function's **kwargs must not take them.
_RUNNER_SETTINGS = frozenset(
    {"batch_size", "steps", "sampler", "n_workers", "eval_episodes", "eval_gap"}
    | {"log_info", "check_resume", "test_tasks", "train_tasks", "validation_tasks"}
)


class Settings:
    """A run's settings. It records which are read, so that the others can be refused.

    From the weakest to the strongest, a value comes from `suggest`, the preset, `own_preset`,
    `offer` or `prefer`, and `given`.

    Args:
        given: What the user passed for this run.
        own_preset: What the user registered with the algorithm.

    Attributes:
        resolved: Every setting that was read, with the value that took effect.
    """

    def __init__(
        self,
        preset: Mapping[str, object],
        given: Mapping[str, object],
        own_preset: Mapping[str, object] | None = None,
    ) -> None:
        self._own_preset = dict(own_preset or {})
        self._given = given
        self._values = {**preset, **self._own_preset, **given}
        self._chosen = {*self._own_preset, *given}
        self._built_classes: list[type] = []
        self.resolved: dict[str, Any] = {}

    def get(self, name: str, default: object = None) -> Any:
        """Read a setting. From now on it counts as known, and goes into config.json."""
        self.resolved[name] = self._values.get(name, default)
        return self.resolved[name]

    def peek(self, name: str) -> Any:
        """A setting's value or None, without making it count as known."""
        return self._values.get(name)

    def is_chosen(self, name: str) -> bool:
        """Whether it is the user's choice, and not a built-in preset's."""
        return name in self._chosen

    def offer(self, values: Mapping[str, object]) -> None:
        """Replace the presets' values, but not the user's. Unused ones are not refused."""
        self._values = {**self._values, **values, **self._given}

    def prefer(self, defaults: Mapping[str, object]) -> None:
        """As `offer`, but `is_chosen` then counts them as the user's choice."""
        self._chosen |= defaults.keys()
        self.offer(defaults)

    def set_seed(self) -> None:
        """Seed the run. Without a seed, one is drawn and recorded."""
        if self.get("seed") is None:
            self.resolved["seed"] = seeding.draw_seed(seeding.new_generator())
        seeding.set_seed(self.resolved["seed"])

    def suggest(self, **defaults: object) -> None:
        """Give defaults, such as ones that depend on the env. Any preset wins over them."""
        self._values = {**defaults, **self._values}

    def pass_over(self, *names: str) -> None:
        """Accept settings that have no effect, since another one switches their part off."""
        self._given = {name: value for name, value in self._given.items() if name not in names}
        self._own_preset = {k: v for k, v in self._own_preset.items() if k not in names}

    def has(self, name: str) -> bool:
        """Whether a setting has a value other than None."""
        return self._values.get(name) is not None

    def build(
        self,
        cls: Callable[..., _T],
        *args: object,
        only: Collection[str] | None = None,
        setting_for: Callable[[str], str] = str,
        **fixed: object,
    ) -> _T:
        """Call a class with every setting that it takes, or with those of them in `only`.

        Args:
            setting_for: Gives the setting's name for an argument's, such as `model_lr` for `lr`.
            fixed: Arguments that no setting changes.
        """
        defaults = signatures.keyword_defaults(cls, len(args))
        names = {
            setting_for(name): name
            for name in defaults
            if name not in _NOT_FROM_SETTINGS
            and name not in fixed
            and (only is None or name in only)
        }
        given = {name: self._values[key] for key, name in names.items() if key in self._values}
        _require(cls, {name: defaults[name] for name in names.values()} | given)
        built = cls(*args, **given, **fixed)
        self._built_classes.append(type(built))
        filled_in = values_in_effect(built)
        for name in signatures.handwritten_keywords(cls):
            filled_in.pop(name, None)
        used = defaults | given | filled_in
        for key, name in names.items():
            self.resolved.setdefault(key, used[name])
        return built

    def call(self, function: Callable[..., _T], *args: object) -> _T:
        """Call a user's function with the settings that it names.

        If it has `**kwargs`, it also gets the user's settings that nothing else has read.
        """
        defaults = signatures.keyword_defaults(function, len(args))
        names = set(defaults)
        if signatures.takes_any_keyword(function):
            names |= self._chosen - self.resolved.keys() - _RUNNER_SETTINGS
        given = {name: value for name, value in self._values.items() if name in names}
        _require(function, defaults | given)
        built = function(*args, **given)
        for name, value in (defaults | given).items():
            self.resolved.setdefault(name, value)
        return built

    def refuse_unknown(self, context: str, *, in_own_preset: bool = False) -> None:
        """Raise if the user gave a setting that nothing has read. `context` ends the message."""
        for name in {**self._given, **(self._own_preset if in_own_preset else {})}:
            if name == "eval_env" and name not in self.resolved:
                raise ConfigError("eval_env is no setting: pass it to LocalRunner.setup.")
            if name not in self.resolved:
                message = unknown_setting("setting", name, self.resolved, self._built_classes)
                raise ConfigError(f"{message} ({context})")


def values_in_effect(part: object) -> dict[str, Any]:
    """The arguments of a network or an algorithm, as far as it can tell them."""
    settings = settings_in_effect(part) if isinstance(part, Trainable) else {}
    return {**named_arguments(part), **settings}


def _require(maker: Callable[..., object], values: Mapping[str, object]) -> None:
    """Raise if an argument without a default has got no value."""
    for name, value in values.items():
        if value is inspect.Parameter.empty:
            raise ConfigError(f"{signatures.full_name(maker)} needs the setting {name}: give it.")


def given_settings(config: Mapping[str, object] | None, **arguments: object) -> dict[str, Any]:
    """A user's config together with the arguments that are not None, which win."""
    if not isinstance(config, Mapping | None):
        raise ConfigError(f"config must be a dict such as {{'lr': 1e-3}}, not {config!r}.")
    given = {str(key).replace("-", "_"): value for key, value in (config or {}).items()}
    given = with_kwargs_folded(given)
    return {**given, **{key: value for key, value in arguments.items() if value is not None}}
