"""Keeps a component's variables in plain arrays."""

from collections.abc import Iterator

import numpy as np

from garage_lite.components import Component


class NumpyModule(Component):
    backend_name = "np"

    def _make_variable(self, name: str, value: np.ndarray, trainable: bool) -> None:
        setattr(self, name, value)
        vars(self).setdefault("_is_trainable", {})[name] = trainable

    def _walk_variables(self, trainable_only: bool) -> Iterator[tuple[str, np.ndarray]]:
        for name, is_trainable in vars(self).get("_is_trainable", {}).items():
            if is_trainable or not trainable_only:
                yield name, getattr(self, name)
        for prefix, child in vars(self).items():
            if isinstance(child, NumpyModule):
                for name, array in child._walk_variables(trainable_only):
                    yield f"{prefix}.{name}", array
