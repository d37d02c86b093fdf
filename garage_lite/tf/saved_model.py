"""Writes a policy as a TensorFlow SavedModel."""

from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from garage_lite import spaces
from garage_lite.components import Policy
from garage_lite.core import Tensor, tree
from garage_lite.core.tree import Tree
from garage_lite.spaces.nested import map_spaces


def write(policy: Policy, folder: Path, named: Callable[[Tree, str], dict[str, Tensor]]) -> None:
    """Save the policy's deterministic action as the SavedModel's signature.

    Args:
        named: `named(tree, prefix)` gives a tree's leaves by their names in the signature.
    """
    examples = policy.observation_space.zeros(1)

    def act(*inputs: Tensor) -> dict[str, Tensor]:
        with policy.backend.no_grad():
            actions = policy(tree.with_leaves(examples, inputs)).mode
        leaf_spaces = map_spaces(lambda space: space, policy.action_space)
        return named(tree.map_leaves(_fit_to_space, actions, leaf_spaces), "action")

    signature = [
        tf.TensorSpec((None, *example.shape[1:]), example.dtype, name)
        for name, example in named(examples, "observation").items()
    ]
    module = tf.Module()
    module.act = tf.function(act, input_signature=signature, autograph=False)
    traced = module.act.get_concrete_function()
    module.weights = list(traced.variables)
    tf.saved_model.save(module, str(folder), signatures=traced)


def _fit_to_space(actions: Tensor, space: spaces.Space) -> Tensor:
    """Clip the actions to the space's bounds, and cast them to its dtype."""
    if isinstance(space, spaces.Box):
        actions = tf.clip_by_value(
            actions, space.low.astype("float32"), space.high.astype("float32")
        )
        actions = actions if space.dtype.kind == "f" else tf.round(actions)
    return tf.cast(actions, space.dtype)
