"""Turns a class of `torch.optim` and its arguments into the settings of the core's optimizer."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from garage_lite.compat._types import OptimizerSettings

_BUILT_IN_KINDS: dict[object, str] = {
    torch.optim.Adam: "adam",
    torch.optim.AdamW: "adamw",
    torch.optim.RMSprop: "rmsprop",
    torch.optim.SGD: "sgd",
}
_CORE_NAMES = {"lr": "lr", "eps": "epsilon", "alpha": "beta2", "weight_decay": "weight_decay"}


def optimizer_settings(
    optimizer_class: Callable[..., object], /, **keywords: Any
) -> OptimizerSettings:
    """Keywords for `Backend.optimizer`.

    The core's optimizers have torch's formulas and are faster, so they are used wherever they can
    obey every argument. Otherwise the core runs the class itself.
    """
    signature = inspect.signature(optimizer_class)
    signature.bind(None, **keywords)  # A misspelt argument fails now, as it would in garage.
    parameters = signature.parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    chosen = defaults | keywords
    changed = {name for name in keywords if name not in defaults or chosen[name] != defaults[name]}
    if optimizer_class in _BUILT_IN_KINDS and changed <= {*_CORE_NAMES, "betas"}:
        settings = {ours: chosen[name] for name, ours in _CORE_NAMES.items() if name in chosen}
        if "betas" in chosen:
            settings["beta1"], settings["beta2"] = chosen["betas"]
        return {"kind": _BUILT_IN_KINDS[optimizer_class], **settings}
    if "lr" in defaults or "lr" in keywords.keys() & signature.parameters.keys():
        keywords.pop("lr", None)  # Left unbound, so that it follows the core's setting.
        return {"kind": functools.partial(optimizer_class, **keywords), "lr": chosen["lr"]}
    return {"kind": functools.partial(optimizer_class, **keywords)}
