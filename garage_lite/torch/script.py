"""Turns a list of recorded operations into a function of torch's own C++ interpreter."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from garage_lite.core import Tensor

_ARITHMETIC = {getattr(torch.ops.aten, name).Tensor for name in ("add", "sub", "mul", "div")}
_MEMORY_FORMATS = (torch.contiguous_format, torch.preserve_format, torch.channels_last)
_core: Any = torch._C


class Slot(NamedTuple):
    """Stands for a tensor. Negative numbers are tensors from outside, such as weights."""

    number: int


class Operation(NamedTuple):
    op: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]
    results: Sequence[int]
    first_dtype: Any  # Of the first argument, if that is a tensor.


def build(
    operations: Sequence[Operation], n_inputs: int, outside: Sequence[Tensor], results: list[Slot]
) -> Callable[[Sequence[Tensor]], Sequence[Tensor]]:
    """One node for each operation. `torch.jit.trace` would drop those that return nothing."""
    graph, values = _core.Graph(), {}
    for number in [*range(n_inputs), *range(-1, -len(outside) - 1, -1)]:
        values[number] = graph.addInput()

    def add(name: str, inputs: list[Any], types: Sequence[Any]) -> list[Any]:
        node = graph.insertNode(graph.create(name, inputs, len(types)))
        if name.startswith("aten::") and node.schema() == "(no schema)":
            raise TypeError(f"The interpreter has no {name} for these arguments.")
        return [output.setType(kind) for output, kind in zip(node.outputs(), types, strict=True)]

    def convert(value: Any, kind: Any) -> Any:
        if isinstance(value, Slot):
            return values[value.number]
        if isinstance(value, list | tuple):
            kind = kind.getElementType() if kind.kind() == "OptionalType" else kind
            items = [convert(item, kind.getElementType()) for item in value]
            return add("prim::ListConstruct", items, [kind])[0]
        if isinstance(value, torch.memory_format):
            value = _MEMORY_FORMATS.index(value)
        return graph.insertConstant(float(value) if kind.kind() == "FloatType" else value)

    for operation in operations:
        schema = operation.op._schema
        arguments = zip(_all_arguments(operation), schema.arguments, strict=True)
        inputs = [convert(value, argument.type) for value, argument in arguments]
        outputs = add(schema.name, inputs, [result.type for result in schema.returns])
        if [output.type().kind() for output in outputs] == ["ListType"]:
            tensors = [_core.TensorType.get()] * len(operation.results)
            outputs = add("prim::ListUnpack", outputs, tensors)
        values.update(zip(operation.results, outputs, strict=True))
    returned = _core.ListType.ofTensors()
    graph.registerOutput(convert(results, returned))
    function = _core._create_function_from_graph("replay", graph)

    def run(inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        with torch.no_grad(), torch.jit.optimized_execution(False):  # Fusing changes the rounding.
            return function(*inputs, *outside)

    return run


def _all_arguments(operation: Operation) -> list[Any]:
    rest = operation.op._schema.arguments[len(operation.args) :]
    values = [*operation.args, *(operation.kwargs.get(a.name, a.default_value) for a in rest)]
    is_float_arithmetic = operation.op in _ARITHMETIC and operation.first_dtype is torch.float32
    if is_float_arithmetic and type(values[1]) in (int, float):
        values[1] = torch.tensor(float(values[1]))  # Saves converting the number at every call.
    return values


def substitute(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, dict):
        return {key: substitute(item, kind, replace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(substitute(item, kind, replace) for item in value)
    return value
