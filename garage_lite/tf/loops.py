"""A loop inside a TensorFlow graph whose steps each go on from the last."""

import tensorflow as tf

from garage_lite.core import Tensor, tree
from garage_lite.core.backend import CarryingStep
from garage_lite.core.tree import Tree
from garage_lite.tf.compiler import to_graph


def carry_through(step: CarryingStep, carried: Tree, rows: Tree) -> tuple[Tree, Tree]:
    """What the last step carries on, and the stacked outputs of all steps."""

    def flat_step(leaves: list[Tensor], number: Tensor) -> tuple[list[Tensor], Tree]:
        row = tree.map_leaves(lambda column: tf.gather(column, number), rows)
        following, outputs = step(tree.with_leaves(carried, leaves), row)
        # In the order of `carried`, even if a dict of the step has its keys in another.
        return tree.leaves(tree.map_leaves(lambda _, new: new, carried, following)), outputs

    # Traced once, to learn the types of its outputs, and then used as the loop's body.
    first, n_rows = tree.leaves(carried), tree.leaves(rows)[0].shape[0]
    body = to_graph(flat_step).get_concrete_function(first, tf.TensorSpec((), tf.int32))
    outputs = body.structured_outputs[1]
    columns = [tf.TensorArray(x.dtype, n_rows, element_shape=x.shape) for x in tree.leaves(outputs)]

    def advance(number: Tensor, leaves: list[Tensor], columns: list[tf.TensorArray]) -> Tree:
        leaves, values = body(leaves, number)
        pairs = zip(columns, tree.leaves(values), strict=True)
        return number + 1, leaves, [column.write(number, value) for column, value in pairs]

    _, last, columns = tf.while_loop(
        lambda number, *_: number < n_rows, advance, (0, first, columns), parallel_iterations=1
    )
    stacked = [column.stack() for column in columns]
    return tree.with_leaves(carried, last), tree.with_leaves(outputs, stacked)
