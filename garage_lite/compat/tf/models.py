"""garage's graph models do not exist here. Importing one raises an error that says why."""

from typing import NoReturn

from garage_lite.compat.tf._graphs import NO_GRAPHS


def __getattr__(name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    raise ImportError(f"{__name__} has no {name}. {NO_GRAPHS}")
