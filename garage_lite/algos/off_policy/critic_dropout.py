"""Dropout in the critics (`value_dropout`), as in DroQ.

The algorithm draws the masks with its own generator, so the back ends agree and runs resume
exactly.
"""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from garage_lite.components.dropout import draw_mask
from garage_lite.components.q_functions import QFunction
from garage_lite.core import ConfigError, Tensor


def check(critics: Sequence[QFunction], rate: float) -> None:
    """Refuse a rate of 1, and critics that have no built-in hidden layers."""
    if rate == 1:
        raise ConfigError("value_dropout=1 would drop every unit. DroQ takes about 0.01.")
    for critic in critics:
        if not critic._droppable_units.size:
            raise _no_layers_error(critic, "has none. Give it some, as value_hidden_sizes")


def check_acted(critics: Sequence[QFunction]) -> None:
    """Refuse a critic whose own forward pass bypassed the layers in which units are dropped."""
    for critic in critics:
        if not critic._droppable_units.has_acted:
            raise _no_layers_error(critic, "does not use them. Call its base's forward")


def _no_layers_error(critic: QFunction, problem: str) -> ConfigError:
    return ConfigError(
        f"value_dropout acts on a critic's built-in hidden layers, and {critic.name} {problem}, or "
        "leave value_dropout at 0 and put the dropout in your own network."
    )


def draw(
    rng: np.random.Generator, critics: Sequence[QFunction], rows: tuple[int, ...], rate: float
) -> list[np.ndarray]:
    """A mask for each critic. `rows` is (n_minibatches, minibatch_size)."""
    return [draw_mask(rng, (*rows, critic._droppable_units.size), rate) for critic in critics]


@contextlib.contextmanager
def applied(critics: Sequence[QFunction], masks: Sequence[Tensor], rate: float) -> Iterator[None]:
    """A scope in which the critics drop units. The others are scaled by 1 / (1 - rate)."""
    with contextlib.ExitStack() as stack:
        for critic, mask in zip(critics, masks, strict=True):
            factors = critic.backend.to_float(mask) * (1 / (1 - rate))
            stack.enter_context(critic._droppable_units.applied(factors))
        yield
