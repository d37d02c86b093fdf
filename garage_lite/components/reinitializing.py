"""Draws new initial weights into the existing variables of a network."""

import contextlib
import random
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from garage_lite.core import ConfigError, Tensor
from garage_lite.core.protocols import NativeModule

if TYPE_CHECKING:
    from garage_lite.components.component import Component


def redraw_weights(root: "Component", seed: int) -> None:
    """Redraw every trainable variable that `root` owns, or else raise and change nothing."""
    b, variables = root.backend, root.named_variables()
    borrowed = {id(v) for part in root._borrowed_parts() for v in part.named_variables().values()}
    trainable = root.named_variables(trainable_only=True).items()
    targets = {name: variable for name, variable in trainable if id(variable) not in borrowed}
    kept = {name: np.array(b.numpy(variable)) for name, variable in variables.items()}
    try:
        # Users' layers draw their own weights. Filling them with NaN shows which ones they skip.
        for name, variable in targets.items():
            b.assign(variable, np.full_like(kept[name], np.nan))
        redrawing = _Redrawing(root, targets, seed)
        redrawing.visit(root)
        if missed := [name for name, v in targets.items() if np.isnan(b.numpy(v)).any()]:
            raise ConfigError(
                f"{root.name} cannot draw {', '.join(missed)} anew. Give the module that holds "
                "them a method reset_parameters() that assigns their first values, or freeze them."
            )
        kept = {name: kept[name] for name, v in variables.items() if id(v) not in redrawing.changed}
    finally:
        for name, value in kept.items():
            b.assign(variables[name], value)


class _Redrawing:
    """One walk over a network's modules, which redraws the weights of each.

    Attributes:
        changed: The ids of the variables that are to keep their new values.
    """

    def __init__(self, root: "Component", targets: dict[str, Tensor], seed: int) -> None:
        self._root = root
        self._seed = seed
        self._names = {id(variable): name for name, variable in targets.items()}
        self._layer_seeds = np.random.default_rng(seed)
        self._seen = set(map(id, root._borrowed_parts()))
        self.changed = set(self._names)

    def visit(self, module: NativeModule) -> None:
        """Redraw the children first, so that their parent's initialisation has the last word."""
        root = self._root
        if id(module) in self._seen or self._is_frozen(module):
            return
        self._seen.add(id(module))
        for child in root._child_modules(module):
            self.visit(child)
        for name, draw in vars(module).get("_first_values", {}).items():
            variable: Tensor = getattr(module, name, None)  # A subclass may have deleted it.
            if full_name := self._names.get(id(variable)):
                # Seeded by name, since the back ends list their modules in different orders.
                rng = np.random.default_rng([self._seed, zlib.crc32(full_name.encode())])
                values = np.broadcast_to(draw(root.backend, rng), tuple(variable.shape))
                root.backend.assign(variable, values.astype(np.float32))
        seed = int(self._layer_seeds.integers(2**30))
        with _seeded_globals(seed):
            self.changed.update(map(id, root._reset_layer(module, seed)))

    def _is_frozen(self, module: NativeModule) -> bool:
        weights = self._root.backend.weights(module).values()
        return bool(weights) and not any(id(weight) in self._names for weight in weights)


@contextlib.contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    """Seeds `random`, from which Keras seeds its initialisers, and `np.random`, for this scope."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
