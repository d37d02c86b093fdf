"""Imports akro without loading TensorFlow or printing old gym's notice."""

import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING

_HIDDEN = ("tensorflow", "theano", "gym_notices")
_SET_BY_GYM = ("SDL_AUDIODRIVER", "PYGAME_HIDE_SUPPORT_PROMPT")


class _LazyTensorFlow:
    """Stands in for akro's `tf`, so that `to_tf_placeholder` still works."""

    def __bool__(self) -> bool:
        return importlib.util.find_spec("tensorflow") is not None

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):  # Introspection must not load the framework.
            raise AttributeError(name)
        return getattr(importlib.import_module("tensorflow"), name)


def _import_quietly() -> ModuleType:
    hidden = [name for name in _HIDDEN if name not in sys.modules]
    environment = {name: os.environ.get(name) for name in _SET_BY_GYM}
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        module = importlib.import_module("akro")
    finally:
        for name in hidden:
            del sys.modules[name]
        for name, value in environment.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
    if module.tf is False:
        for name in ("akro", "akro.requires", "akro.box", "akro.discrete"):
            vars(sys.modules[name])["tf"] = _LazyTensorFlow()
    return module


akro = _import_quietly()
gym_spaces = importlib.import_module("gym.spaces")

# akro has no type hints. As base classes, its own would make type checkers accept anything of ours.
if TYPE_CHECKING:
    import numpy as np

    class AkroBox:
        @property
        def bounds(self) -> tuple[np.ndarray, np.ndarray]: ...

    class AkroDiscrete: ...

    class AkroImage: ...
else:
    AkroBox, AkroDiscrete, AkroImage = akro.Box, akro.Discrete, akro.Image
