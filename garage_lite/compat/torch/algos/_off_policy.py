"""What the off-policy algorithms need of torch."""

from collections.abc import Iterable
from typing import TypeVar

import torch

from garage_lite.algos import Algorithm
from garage_lite.compat._functions import _Default, read_optimizer
from garage_lite.compat._types import OptimizerChoice, OptimizerSettings
from garage_lite.compat.torch._functions import global_device
from garage_lite.compat.torch._optimizer_settings import optimizer_settings
from garage_lite.core.blueprint import rebuild

_A = TypeVar("_A", bound=Algorithm)


def optimizer_for(
    optimizer: OptimizerChoice, lr: float | _Default, weight_decay: float = 0
) -> OptimizerSettings:
    """Keywords of `Backend.optimizer`, for a class or a pair of a class and its arguments."""
    cls, keywords = read_optimizer(optimizer, lr=lr)
    if weight_decay:
        keywords["weight_decay"] = weight_decay
    return optimizer_settings(cls, **keywords)


def moved_to_device(
    core: _A, networks: Iterable[torch.nn.Module], device: torch.device | str | None
) -> _A:
    """Move the networks, and return the core's algorithm rebuilt with its state on that device."""
    arguments, state = core.arguments(), core.get_state()
    for network in networks:
        network.to(device or global_device() or "cpu")
    rebuilt = rebuild(type(core), arguments)
    rebuilt.set_state(state)
    return rebuilt
