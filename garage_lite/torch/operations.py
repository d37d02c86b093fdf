"""The record of a call: a list of tensor operations, which can be shortened and run again."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import torch

from garage_lite.core import tree
from garage_lite.core.tree import Tree

if TYPE_CHECKING:  # This name is private, so a later torch may not have it.
    from torch._ops import OpOverload

_Leaf = TypeVar("_Leaf")

Tensors = Sequence[torch.Tensor]
#: A function that runs a record. It takes the record's inputs, and returns its results.
Runner = Callable[[Tensors], Tensors]

#: Operations that read only the shape and the dtype of their argument, and so give constants.
_FILLS = {"ones_like", "zeros_like", "full_like", "new_ones", "new_zeros", "new_full"}


class Slot(NamedTuple):
    """Stands for a tensor in a record, by its number.

    The inputs are numbered from 0, and the tensors that operations make follow them. The tensors
    from outside the call, such as weights, are numbered -1, -2 and so on.
    """

    number: int


class Operation(NamedTuple):
    """One call of a torch operator, with a `Slot` in place of each tensor argument.

    Attributes:
        results: The numbers of the tensors that it returns.
        first_dtype: The dtype of the first argument, if that is a tensor.
    """

    op: "OpOverload"
    args: Sequence[Any]
    kwargs: dict[str, object]
    results: Sequence[int]
    first_dtype: torch.dtype | None

    @property
    def name(self) -> str:
        """The operator's name without its overload, such as "add"."""
        return str(self.op.overloadpacket.__name__)


class Record(NamedTuple):
    """The operations of one call, in order.

    Attributes:
        outside: The tensors that the call used without being passed them, such as weights.
        results: The tensors that the call returned.
    """

    operations: Sequence[Operation]
    n_inputs: int
    outside: Tensors
    results: list[Slot]

    @property
    def given_numbers(self) -> list[int]:
        """The numbers of the inputs, followed by those of the tensors from outside."""
        return [*range(self.n_inputs), *range(-1, -len(self.outside) - 1, -1)]

    def changed_outside(self) -> list[torch.Tensor]:
        """The tensors from outside that it writes to, directly or through a view."""
        bases: dict[int, int] = {}  # For each view, the tensor whose memory it shares.
        changed = set()
        for op, args, kwargs, results, _ in self.operations:
            if op.is_view:
                bases |= dict.fromkeys(results, bases.get(args[0].number, args[0].number))
            changed |= {bases.get(n, n) for n in _numbers_in(written_by(op, args, kwargs))}
        return [self.outside[-1 - number] for number in sorted(changed) if number < 0]

    def interpret(
        self, given: Tensors, replacements: Mapping[str, Callable[..., object]] | None = None
    ) -> list[torch.Tensor]:
        """Run the record in Python.

        Args:
            given: The inputs, followed by the tensors from outside.
            replacements: Functions to call in place of the operations with these names.
        """
        values = dict(zip(self.given_numbers, given, strict=True))
        for operation in self.operations:
            arguments = operation.args, operation.kwargs
            args, kwargs = substitute(arguments, Slot, lambda slot: values[slot.number])
            made = (replacements or {}).get(operation.name, operation.op)(*args, **kwargs)
            tensors = filter(torch.is_tensor, tree.leaves(made))
            values.update(zip(operation.results, tensors, strict=True))
        return [values[slot.number] for slot in self.results]


def written_by(
    op: "OpOverload", args: Sequence[object], kwargs: Mapping[str, object]
) -> list[object]:
    """The arguments whose values an operation may change."""
    arguments = op._schema.arguments
    given = {**{a.name: value for a, value in zip(arguments, args, strict=False)}, **kwargs}
    # Batch norm updates its running statistics, though its schema does not say so.
    is_norm = "batch_norm" in op.name()
    return [given.get(argument.name) for argument in arguments if argument.is_write or is_norm]


def shortened(record: Record, values: Tensors) -> Record:
    """The record without its constant, repeated and unused operations. Results stay exact.

    Args:
        values: The tensors of the recorded call, by their numbers.
    """
    is_strided = all(x.layout is torch.strided for x in (*values, *record.outside))
    if not is_strided or any(torch.Tag.inplace_view in each.op.tags for each in record.operations):
        return record

    def memory(number: int) -> int:
        tensor = values[number] if number >= 0 else record.outside[-1 - number]
        return tensor.untyped_storage().data_ptr()

    # A tensor that is written to or returned must be computed anew, so it cannot be reused.
    written = [written_by(each.op, each.args, each.kwargs) for each in record.operations]
    unshareable = set(map(memory, _numbers_in([written, record.results])))
    outside, kept = list(record.outside), []
    renumbered: dict[int, int] = {}
    # The results of the operations so far, by operator and arguments. Any write outdates them.
    done: dict[str, Sequence[int]] = {}

    def renumber(arguments: Tree) -> Tree:
        return substitute(arguments, Slot, lambda s: Slot(renumbered.get(s.number, s.number)))

    for operation, writes in zip(record.operations, written, strict=True):
        args, kwargs = renumber((operation.args, operation.kwargs))
        key = repr((operation.op, args, kwargs))
        if writes:
            done.clear()
        elif operation.results and unshareable.isdisjoint(map(memory, operation.results)):
            # Constants are appended to `outside`, so their numbers are the most negative ones.
            are_constant = (n < -len(record.outside) for n in _numbers_in((args, kwargs)))
            if key not in done and (operation.name in _FILLS or all(are_constant)):
                done[key] = [-len(outside) - 1 - i for i in range(len(operation.results))]
                outside += [values[number].detach() for number in operation.results]
            if key in done:
                renumbered.update(zip(operation.results, done[key], strict=True))
                continue
            done[key] = operation.results
        kept.append(operation._replace(args=args, kwargs=kwargs))
    return _without_unused(Record(kept, record.n_inputs, outside, renumber(record.results)))


def _without_unused(record: Record) -> Record:
    used, kept = set(_numbers_in(record.results)), []
    for operation in reversed(record.operations):
        op, args, kwargs, results, _ = operation
        if written_by(op, args, kwargs) or not results or not used.isdisjoint(results):
            used.update(_numbers_in((args, kwargs)))
            kept.append(operation)
    return record._replace(operations=kept[::-1])


def _numbers_in(arguments: Tree) -> list[int]:
    numbers: list[int] = []
    substitute(arguments, Slot, lambda slot: numbers.append(slot.number))
    return numbers


def substitute(value: Tree, kind: type[_Leaf], replace: Callable[[_Leaf], object]) -> Tree:
    """A copy of a tree, with `replace(leaf)` in place of each instance of `kind`."""
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, dict):
        return {key: substitute(item, kind, replace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(substitute(item, kind, replace) for item in value)
    return value
