"""Turns a `Record` into a function of TorchScript, torch's own C++ interpreter."""

from collections.abc import Sequence
from typing import Any

import torch

from garage_lite.torch import private
from garage_lite.torch.operations import Operation, Record, Runner, Slot, Tensors

_ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "lt", "le", "gt", "ge"}
_MEMORY_FORMATS = (torch.contiguous_format, torch.preserve_format, torch.channels_last)
# torch's type stubs lack most of the TorchScript members that this module uses.
_bindings: Any = torch._C


def build(record: Record) -> Runner | None:
    """A runner for the record, or None if the interpreter lacks one of its operations."""
    try:
        function = _bindings._create_function_from_graph("replay", _graph_of(record))
        unoptimized = torch.jit.optimized_execution
    except AttributeError as error:
        private.warn_of_missing(f"TorchScript's {error.name}")
        return None
    except (RuntimeError, TypeError, ValueError):
        return None
    # Under `no_grad`, every operation would still pass through autograd's layers.
    without_autograd = private.find("torch:_C._AutoDispatchBelowADInplaceOrView") or torch.no_grad
    outside = record.outside

    def run(inputs: Tensors) -> Tensors:
        with without_autograd(), unoptimized(False):  # Fusing changes the rounding.
            return function(*inputs, *outside)

    return run


def _graph_of(record: Record) -> "torch.Graph":
    """A graph with a node for each operation. `torch.jit.trace` drops those that return nothing."""
    graph = _bindings.Graph()
    values = {number: graph.addInput() for number in record.given_numbers}

    def add(name: str, inputs: "list[torch.Value]", types: Sequence[object]) -> "list[torch.Value]":
        node = graph.insertNode(graph.create(name, inputs, len(types)))
        if name.startswith("aten::") and node.schema() == "(no schema)":
            raise TypeError(f"The interpreter has no {name} for these arguments.")
        return [output.setType(kind) for output, kind in zip(node.outputs(), types, strict=True)]

    def convert(value: Any, kind: Any) -> "torch.Value":
        if isinstance(value, Slot):
            return values[value.number]
        if isinstance(value, list | tuple):
            kind = kind.getElementType() if kind.kind() == "OptionalType" else kind
            if value and kind.getElementType().kind() == "IntType":
                return graph.insertConstant(list(value))
            items = [convert(item, kind.getElementType()) for item in value]
            return add("prim::ListConstruct", items, [kind])[0]
        if isinstance(value, torch.memory_format):
            value = _MEMORY_FORMATS.index(value)
        return graph.insertConstant(float(value) if kind.kind() == "FloatType" else value)

    for operation in record.operations:
        schema = operation.op._schema
        arguments = zip(_all_arguments(operation), schema.arguments, strict=True)
        inputs = [convert(value, argument.type) for value, argument in arguments]
        outputs = add(schema.name, inputs, [result.type for result in schema.returns])
        if [output.type().kind() for output in outputs] == ["ListType"]:
            tensors = [_bindings.TensorType.get()] * len(operation.results)
            outputs = add("prim::ListUnpack", outputs, tensors)
        values.update(zip(operation.results, outputs, strict=True))
    graph.registerOutput(convert(record.results, _bindings.ListType.ofTensors()))
    return graph


def _all_arguments(operation: Operation) -> list[Any]:
    """The operation's arguments in the order of its schema, with the defaults filled in."""
    rest = operation.op._schema.arguments[len(operation.args) :]
    values: list[Any] = list(operation.args)
    values += [operation.kwargs.get(a.name, a.default_value) for a in rest]
    is_float_arithmetic = operation.name in _ARITHMETIC and operation.first_dtype is torch.float32
    if is_float_arithmetic and type(values[1]) in (int, float):
        # The interpreter would otherwise convert the number to a tensor at every call.
        values[1] = torch.tensor(float(values[1]), dtype=torch.float32)
    return values
