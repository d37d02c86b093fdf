"""Notices an assignment to an algorithm that was meant to change a setting, but would not."""

import types
from typing import Any

from garage_lite.core import ConfigError, bytecode
from garage_lite.core.adjustable import setting_types
from garage_lite.core.attributes import package_of
from garage_lite.core.errors import warn_caller
from garage_lite.core.naming import cached_by_class

_OUR_WORDS = {
    "actor_lr": "policy_lr",
    "alpha": "temperature",
    "clip_coef": "clip_range",
    "critic_lr": "value_lr",
    "ent_coef": "entropy_weight",
    "gamma": "discount",
    "learning_rate": "lr",
    "n_epochs": "update_epochs",
    "vf_coef": "value_weight",
}
_OF_THE_RUN = {"batch_size", "eval_episodes", "eval_gap", "n_envs", "n_workers", "seed", "steps"}
_OF_THE_RUN |= {"cuda_graphs", "deterministic_kernels", "n_threads"}


def check_new_attribute(algorithm: Any, name: str, value: Any) -> None:
    """Users may keep anything else on an algorithm, and whatever their own class uses."""
    cls = type(algorithm)
    if name in _names_in_users_code(cls) or name in setting_types(cls) or callable(value):
        return
    ours = _OUR_WORDS.get(name)
    advice = f" Assign {ours} instead." if ours in setting_types(cls) else ""
    if isinstance(getattr(cls, name, None), types.FunctionType):
        raise ConfigError(f"{cls.__name__}.{name} is a method, and no setting.{advice}")
    if name in _OF_THE_RUN:
        advice = " It belongs to the run, and is fixed when that starts."
    elif name in setting_types(type(algorithm.policy)) and name != "name":
        advice = " It belongs to the networks."
    if advice:
        warn_caller(f"{name} is no setting of {cls.__name__}, so this has no effect.{advice}")


@cached_by_class
def _names_in_users_code(cls: type) -> frozenset[str]:
    bases = (base for base in cls.__mro__ if package_of(base) != "garage_lite")
    members = [item for base in bases for item in vars(base).items()]
    functions = [member for _, member in members if isinstance(member, types.FunctionType)]
    used = (bytecode.names_used(function.__code__) for function in functions)
    return frozenset(name for name, _ in members).union(*used)
