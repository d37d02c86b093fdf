"""Watches the tensor operations of a call, to record them or to undo them."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from garage_lite.core import tree
from garage_lite.core.tree import Tree
from garage_lite.torch import private
from garage_lite.torch.operations import Operation, Record, Slot, Tensors, substitute, written_by

if TYPE_CHECKING:  # This name is private, so a later torch may not have it.
    from torch._ops import OpOverload

_MODE = "torch.utils._python_dispatch:TorchDispatchMode"
_MAX_OPERATIONS = 5_000
#: A record cannot repeat operations that are random, or whose Python results depend on values.
_UNSAFE_TAGS = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.nondeterministic_seeded,
}
#: Operations that return their argument's values unchanged, and so need no recording.
_IDENTITIES = {"aten::detach", "aten::lift_fresh"}
#: The methods that export a tensor's values without an operation. `np.asarray` calls `numpy`.
_EXPORTING_METHODS = ("numpy", "tolist", "__dlpack__", "data_ptr", "untyped_storage")

_DispatchMode: Any = private.find(_MODE) or object


def is_possible() -> bool:
    """Whether this torch has the private functions that recording needs."""
    return bool(private.find(_MODE) and private.find("torch:ops.aten.add.Tensor._schema"))


class _Mode(_DispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch would spend seconds importing its compiler.


class Recorder(_Mode):
    """Records the operations in its scope.

    Attributes:
        values: The tensors, by their numbers. Holding them also keeps their ids from being reused.
        is_safe: Whether repeating the operations does all that the call did.
        ran_users_code: Whether the call ran a module that a user wrote.
    """

    def __init__(self, inputs: Tensors, device: torch.device) -> None:
        super().__init__()
        self.values = list(inputs)
        self.is_safe = len(set(map(id, inputs))) == len(inputs)
        self.ran_users_code = False
        self._n_inputs, self._device = len(inputs), device
        self._operations: list[Operation] = []
        self._outside: list[torch.Tensor] = []
        self._numbers = {id(tensor): number for number, tensor in enumerate(inputs)}

    def record(self, outputs: Tensors) -> Record:
        return Record(self._operations, self._n_inputs, self._outside, self._slots(list(outputs)))

    def __torch_dispatch__(
        self,
        op: "OpOverload",
        types: object,
        args: Sequence[Tree] = (),
        kwargs: Mapping[str, Tree] | None = None,
    ) -> Tree:
        result = op(*args, **(kwargs or {}))
        made = list(filter(torch.is_tensor, tree.leaves(result)))
        self.is_safe = self.is_safe and self._can_repeat(op, made)
        if not self.is_safe:
            return result
        arguments = self._slots(args), self._slots(kwargs or {})
        self.values += made
        if op.name() in _IDENTITIES:
            self._numbers[id(result)] = arguments[0][0].number
        else:
            numbers = list(range(len(self.values) - len(made), len(self.values)))
            # An in-place operation returns its input, which keeps the number that it has.
            for tensor, number in zip(made, numbers, strict=True):
                self._numbers.setdefault(id(tensor), number)
            dtype = args[0].dtype if args and torch.is_tensor(args[0]) else None
            self._operations.append(Operation(op, *arguments, numbers, dtype))
        return result

    def _can_repeat(self, op: "OpOverload", made: Tensors) -> bool:
        if _UNSAFE_TAGS & set(op.tags) or len(self._operations) > _MAX_OPERATIONS:
            return False
        if self._device.type == "cpu":
            # Replaying convolutions would save no time, and recording them holds much memory.
            return "convolution" not in op.name()
        return op.name() in _IDENTITIES or all(tensor.device == self._device for tensor in made)

    def _slots(self, values: Tree) -> Tree:
        return substitute(values, torch.Tensor, self._slot)

    def _slot(self, tensor: torch.Tensor) -> Slot:
        if id(tensor) not in self._numbers:
            self._outside.append(tensor)
            self._numbers[id(tensor)] = -len(self._outside)
        return Slot(self._numbers[id(tensor)])


class Rehearsal(_Mode):
    """A scope that, when it ends, restores every tensor that its operations wrote to."""

    def __init__(self) -> None:
        super().__init__()
        self._changed: list[tuple[torch.Tensor, torch.Tensor]] = []

    def __torch_dispatch__(
        self,
        op: "OpOverload",
        types: object,
        args: Sequence[Tree] = (),
        kwargs: Mapping[str, Tree] | None = None,
    ) -> Tree:
        if torch.Tag.inplace_view not in op.tags:
            tensors = filter(torch.is_tensor, tree.leaves(written_by(op, args, kwargs or {})))
            self._changed += [(x.detach(), x.detach().clone()) for x in tensors]
        return op(*args, **(kwargs or {}))

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        for tensor, before in reversed(self._changed):
            tensor.copy_(before)


@contextlib.contextmanager
def noticing_exports(notice: Callable[[], None]) -> Iterator[None]:
    """A scope that calls `notice` when a tensor's values leave torch, as through `numpy()`.

    It wraps the methods, since a `TorchFunctionMode` would miss the hooks of the backward pass, and
    would make torch's attention layers take other kernels.
    """

    def wrapped(method: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(method)
        def noticed(*args: object, **kwargs: object) -> object:
            notice()
            return method(*args, **kwargs)

        return noticed

    methods = {name: getattr(torch.Tensor, name) for name in _EXPORTING_METHODS}
    try:
        for name, method in methods.items():
            setattr(torch.Tensor, name, wrapped(method))
        yield
    finally:
        for name, method in methods.items():
            setattr(torch.Tensor, name, method)
