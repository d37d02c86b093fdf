"""Collects the losses that Keras layers ask for: their regularisers and `add_loss`."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence

import tensorflow as tf

from garage_lite.core import Tensor
from garage_lite.core.errors import warn_caller
from garage_lite.core.protocols import NativeModule
from garage_lite.tf.variables import find_layers, find_slots

# The layers whose losses are being collected, and whether gradients were on when that began.
_collecting: contextvars.ContextVar[tuple[list[NativeModule], bool] | None] = (
    contextvars.ContextVar("collecting", default=None)
)


@contextlib.contextmanager
def collected(
    modules: Sequence[NativeModule], exclude: Sequence[NativeModule], *, with_gradients: bool
) -> Iterator[list[Tensor]]:
    """A scope that gives a list, and fills it with the layers' losses when it ends.

    As in Keras, only the losses of a layer's last call count.
    """
    found: list[Tensor] = []
    left_alone = {id(layer) for module in exclude for layer in find_layers(module)}
    unique = {id(layer): layer for module in modules for layer in find_layers(module)}
    layers = [layer for key, layer in unique.items() if key not in left_alone]
    if not layers:
        yield found
        return
    _take_losses(layers)  # Discard the losses of earlier calls.
    token = _collecting.set((layers, with_gradients))
    try:
        yield found
    finally:
        _collecting.reset(token)
        from_calls = _take_losses(layers)
    reachable = [loss for loss in from_calls if _is_reachable(loss)]
    if len(reachable) < len(from_calls):
        warn_caller(
            "The losses that a Keras layer adds inside a loop or another compiled function do not "
            "count. Add them to the loss yourself."
        )
    losses = [*reachable, *_weight_penalties(modules, exclude)]
    found += [tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in losses]


@contextlib.contextmanager
def around_call(*, with_gradients: bool) -> Iterator[None]:
    """Keep a call under `no_grad`, say for a target, from replacing the losses that count."""
    layers, counts_with_gradients = _collecting.get() or ([], False)
    kept = [list(layer._losses) for layer in layers]
    yield
    if counts_with_gradients and not with_gradients:
        for layer, losses in zip(layers, kept, strict=True):
            layer._losses[:] = losses


def _take_losses(layers: list[NativeModule]) -> list[Tensor]:
    losses = [loss for layer in layers for loss in layer._losses]
    for layer in layers:
        layer._losses[:] = []
    return losses


def _is_reachable(loss: Tensor) -> bool:
    """Whether the loss can be used here. One that belongs to another graph cannot."""
    return not tf.is_symbolic_tensor(loss) or loss.graph is tf.compat.v1.get_default_graph()


def _weight_penalties(
    modules: Sequence[NativeModule], exclude: Sequence[NativeModule]
) -> list[Tensor]:
    left_alone = {id(slot.variable) for module in exclude for slot in find_slots(module)}
    weights = {
        id(slot.variable): slot.holder
        for module in modules
        for slot in find_slots(module)
        if slot.key is None and slot.trainable and id(slot.variable) not in left_alone
    }
    return [each.regularizer(each) for each in weights.values() if each.regularizer is not None]
