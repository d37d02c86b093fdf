"""The record of a call: a list of tensor operations, which can be shortened and run again."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from garage_lite.core import tree

Tensors = Sequence[torch.Tensor]
#: Gives a record's results for some inputs.
Runner = Callable[[Tensors], Tensors]

#: They read nothing but the shape and the dtype of the tensor that they are given.
_FILLS = {"ones_like", "zeros_like", "full_like", "new_ones", "new_zeros", "new_full"}


class Slot(NamedTuple):
    """Stands for a tensor. Negative numbers are tensors from outside, such as weights."""

    number: int


class Operation(NamedTuple):
    op: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]
    results: Sequence[int]
    first_dtype: torch.dtype | None  # Of the first argument, if that is a tensor.

    @property
    def name(self) -> str:
        """Such as "add", whichever overload it is."""
        return str(self.op.overloadpacket.__name__)


class Record(NamedTuple):
    """Its inputs have the numbers from 0."""

    operations: Sequence[Operation]
    n_inputs: int
    outside: Tensors
    results: list[Slot]

    @property
    def given_numbers(self) -> list[int]:
        """Those of the inputs, and then those of the tensors from outside."""
        return [*range(self.n_inputs), *range(-1, -len(self.outside) - 1, -1)]

    def changed_outside(self) -> list[torch.Tensor]:
        """The tensors from outside that it writes to, directly or through a view."""
        bases: dict[int, int] = {}
        changed = set()
        for op, args, kwargs, results, _ in self.operations:
            if op.is_view:
                bases |= dict.fromkeys(results, bases.get(args[0].number, args[0].number))
            changed |= {bases.get(n, n) for n in _numbers_in(written_by(op, args, kwargs))}
        return [self.outside[-1 - number] for number in sorted(changed) if number < 0]

    def interpret(
        self, given: Tensors, replacements: Mapping[str, Callable[..., Any]] | None = None
    ) -> list[torch.Tensor]:
        """Run it in Python, with other functions for the operations of some names."""
        values = dict(zip(self.given_numbers, given, strict=True))
        for operation in self.operations:
            arguments = operation.args, operation.kwargs
            args, kwargs = substitute(arguments, Slot, lambda slot: values[slot.number])
            made = (replacements or {}).get(operation.name, operation.op)(*args, **kwargs)
            tensors = filter(torch.is_tensor, tree.leaves(made))
            values.update(zip(operation.results, tensors, strict=True))
        return [values[slot.number] for slot in self.results]


def written_by(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The arguments whose values an operation may change."""
    arguments = op._schema.arguments
    given = {**{a.name: value for a, value in zip(arguments, args, strict=False)}, **kwargs}
    is_norm = "batch_norm" in op.name()  # Which does not own up to it.
    return [given.get(argument.name) for argument in arguments if argument.is_write or is_norm]


def shortened(record: Record, values: Tensors) -> Record:
    """Without the operations that are constant, repeated or unused. The results keep every bit.

    Args:
        values: The tensors of the recorded call, by their numbers.
    """
    is_strided = all(x.layout is torch.strided for x in (*values, *record.outside))
    if not is_strided or any(torch.Tag.inplace_view in each.op.tags for each in record.operations):
        return record

    def memory(number: int) -> int:
        tensor = values[number] if number >= 0 else record.outside[-1 - number]
        return tensor.untyped_storage().data_ptr()

    # What is written to or returned must be made anew, by each operation and at each call.
    written = [written_by(each.op, each.args, each.kwargs) for each in record.operations]
    unshareable = set(map(memory, _numbers_in([written, record.results])))
    outside, kept = list(record.outside), []
    renumbered: dict[int, int] = {}
    done: dict[str, Sequence[int]] = {}

    def renumber(arguments: Any) -> Any:
        return substitute(arguments, Slot, lambda s: Slot(renumbered.get(s.number, s.number)))

    for operation, writes in zip(record.operations, written, strict=True):
        args, kwargs = renumber((operation.args, operation.kwargs))
        key = repr((operation.op, args, kwargs))
        if writes:
            done.clear()
        elif operation.results and unshareable.isdisjoint(map(memory, operation.results)):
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


def _numbers_in(arguments: Any) -> list[int]:
    numbers: list[int] = []
    substitute(arguments, Slot, lambda slot: numbers.append(slot.number))
    return numbers


def substitute(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, dict):
        return {key: substitute(item, kind, replace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(substitute(item, kind, replace) for item in value)
    return value
