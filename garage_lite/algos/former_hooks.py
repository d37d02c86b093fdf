"""Refuses a subclass that overrides a private method which public hooks have replaced."""

import types
from collections.abc import Iterator

from garage_lite.core import ConfigError
from garage_lite.core.attributes import package_of
from garage_lite.core.naming import cached_by_class

_REPLACEMENTS = {
    "_explore": "explore",
    "_fit_critics": "critic_step",
    "_fit_policy": "policy_step",
    "_follow_critics": "update_targets",
    "_forward": "distribution_and_values",
    "_improve": "update",
    "_least_value": "min_q",
    "_loss": "loss",
    "_record_metrics": "log_metrics",
    "_scaled_rewards": "training_rewards",
    "_shape_advantages": "with_shaped_advantages",
    "_step": "gradient_step",
    "_total_loss": "loss",
    "_try": "min_q_of_sampled_action",
}


@cached_by_class
def check_no_former_hooks(cls: type) -> None:
    """Refuse a class that overrides a replaced method, which would silently have no effect."""
    members = [
        (name, member)
        for base in cls.__mro__
        if package_of(base) != "garage_lite"
        for name, member in vars(base).items()
        if isinstance(member, types.FunctionType)
    ]
    called = {used for name, f in members for used in _names_in(f.__code__) if used != name}
    own = {name for name, _ in members}
    for name in sorted((own - called) & _REPLACEMENTS.keys()):
        hook = _REPLACEMENTS[name]
        # A subclass with its own `train` or `learn` never relied on ours to call the method.
        if hasattr(cls, hook) and own.isdisjoint({hook, "train", "learn"}):
            raise ConfigError(
                f"{cls.__name__} overrides {name}, which nothing calls. Override {hook} instead: "
                "see 'Changing an algorithm' in the manual."
            )


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
