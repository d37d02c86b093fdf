"""Looks up the private functions of torch that the fast paths need. A later torch may drop any."""

import pkgutil
from typing import Any

import torch

from garage_lite.core.errors import warn_caller

_warned_of: set[str] = set()


def find(name: str) -> Any:
    """The object with a name such as "torch:_C.Graph". If it is gone, warn once and return None."""
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        warn_of_missing(name.replace(":", "."))
        return None


def warn_of_missing(name: str) -> None:
    if name not in _warned_of:
        _warned_of.add(name)
        warn_caller(
            f"torch {torch.__version__} lacks {name}, so training continues more slowly. For the "
            "full speed, upgrade garage_lite, or install the torch that its constraints.txt names."
        )


def is_transformed() -> bool:
    """Whether `torch.func`, `torch.jit` or `torch.compile` is tracing. They need plain kernels."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return True
    are_active = find("torch:_C._are_functorch_transforms_active")
    return bool(are_active and are_active())
