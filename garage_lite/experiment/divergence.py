"""Stops a run whose weights are NaN or infinite, before they replace good ones in a file."""

from collections.abc import Iterable, Iterator

import numpy as np

from garage_lite.components import Component
from garage_lite.core import NonFiniteError
from garage_lite.core.attributes import attributes_of
from garage_lite.core.modules import backend_of, is_built
from garage_lite.core.object_graph import ObjectGraph


def check_weights(policy: object, others: Iterable[object] = (), *, when: str = "") -> None:
    """Raise `NonFiniteError` if the policy, or a network among `others`, has diverged.

    Args:
        when: Words for the message, such as " by epoch 3".
    """
    parts = [policy, *others]
    broken: list[tuple[str, object]] = []
    if not isinstance(policy, Component):
        parts += ObjectGraph(policy).parts()
        broken += [(name, policy) for name in _arrays_with_nan(policy)]
    for part in {id(part): part for part in parts}.values():
        broken += [(name, part) for name in _non_finite_variables(part)]
    for name, part in broken:
        owner = part.name if isinstance(part, Component) else type(part).__name__
        raise NonFiniteError(
            f"Training diverged{when}: {name} of {owner} is not finite. Nothing was saved from "
            "it. Try a lower lr."
        )


def _non_finite_variables(part: object) -> Iterator[str]:
    backend = part.backend if isinstance(part, Component) else backend_of(part)
    if backend is not None and is_built(part):
        trained = backend.variables(part, trainable_only=True)
        for name, variable in backend.variables(part).items():
            values = backend.numpy(variable)
            # A constant, such as an attention mask, may be infinite on purpose.
            if (~np.isfinite(values) if name in trained else np.isnan(values)).any():
                yield name


def _arrays_with_nan(policy: object) -> Iterator[str]:
    for name, value in attributes_of(policy).items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isnan(value).any():
            yield name
