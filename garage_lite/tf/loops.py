"""A loop inside a TensorFlow graph, in which each step continues from the previous one."""

import tensorflow as tf

from garage_lite.core import Tensor, tree
from garage_lite.core.backend import CarryingStep
from garage_lite.core.tree import Tree
from garage_lite.tf.compiler import to_graph


def carry_through(step: CarryingStep, carried: Tree, rows: Tree) -> tuple[Tree, Tree]:
    """Run `step` on each row. Returns the last carried values, and the stacked outputs."""

    def flat_step(leaves: list[Tensor], number: Tensor) -> tuple[list[Tensor], Tree]:
        row = tree.map_leaves(lambda column: tf.gather(column, number), rows)
        following, outputs = step(tree.with_leaves(carried, leaves), row)
        # Keep the order of `carried`, even if the step returns a dict with its keys in another
        # order.
        return tree.leaves(tree.map_leaves(lambda _, new: new, carried, following)), outputs

    # The step is traced once, to learn the dtypes of its outputs, and then is the loop's body.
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
