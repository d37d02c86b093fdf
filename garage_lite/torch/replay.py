"""Replays a function's tensor operations in C++, without Python and without autograd.

A small MLP's update spends most of its time between operations. The replay runs the same kernels
in the same order, so its results are the same to the bit, and it needs no compiler. On request,
the same record goes to torch's compiler instead.
"""

import contextvars
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode

from garage_lite.components import Component
from garage_lite.core import Tensor, tree
from garage_lite.core.tree import Tree
from garage_lite.core.watching import watch
from garage_lite.torch import inductor, script
from garage_lite.torch.script import Operation, Slot, substitute

_MAX_OPERATIONS = 5_000
_MAX_SIGNATURES = 8
_UNSAFE_TAGS = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.nondeterministic_seeded,
}

_recorder: contextvars.ContextVar["_Recorder | None"] = contextvars.ContextVar("r", default=None)
_rehearsing = contextvars.ContextVar("rehearsing", default=False)


def is_recording() -> bool:
    return _recorder.get() is not None


def is_rehearsing() -> bool:
    """Whether this call is a trial, after which every tensor that it changed is put back."""
    return _rehearsing.get()


def keep_in_python() -> None:
    """The function that is running does something that no record of operations can repeat."""
    if recorder := _recorder.get():
        recorder.is_safe = False


def note_users_code() -> None:
    """Users' own modules expect their Python to run at every call, unless they say otherwise."""
    if recorder := _recorder.get():
        recorder.ran_users_code = True


def _note_module(module: torch.nn.Module, inputs: Any) -> None:
    """A loss may call a user's module itself. A component says for itself whose code it runs."""
    if not (isinstance(module, Component) or type(module).__module__.startswith("torch.")):
        note_users_code()
    watch((id(module), "training"), lambda: lambda: module.training)


class _Recorder(TorchDispatchMode):
    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.outside: list[Tensor] = []
        self.is_safe = len(set(map(id, inputs))) == len(inputs)
        self.ran_users_code = False
        self._alive = list(inputs)  # So that no id is used twice.
        self._numbers = {id(tensor): number for number, tensor in enumerate(inputs)}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch would spend seconds on importing its compiler.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        is_slow = "convolution" in op.name()  # Nothing to gain, and much memory to hold.
        if is_slow or _UNSAFE_TAGS & set(op.tags) or len(self.operations) > _MAX_OPERATIONS:
            self.is_safe = False
        if not self.is_safe:
            return result
        arguments = self.slots(args), self.slots(kwargs or {})
        made = [leaf for leaf in tree.leaves(result) if isinstance(leaf, torch.Tensor)]
        self._alive += made
        if op is torch.ops.aten.detach.default:
            self._numbers[id(result)] = arguments[0][0].number
        else:
            numbers = list(range(len(self._alive) - len(made), len(self._alive)))
            # An in-place operation returns its input, which keeps the number that it has.
            for tensor, number in zip(made, numbers, strict=True):
                self._numbers.setdefault(id(tensor), number)
            dtype = getattr(args[0], "dtype", None) if args else None
            self.operations.append(Operation(op, *arguments, numbers, dtype))
        return result

    def slots(self, values: Tree) -> Tree:
        return substitute(values, torch.Tensor, self._slot)

    def _slot(self, tensor: Tensor) -> Slot:
        if id(tensor) not in self._numbers:
            self.outside.append(tensor)
            self._numbers[id(tensor)] = -len(self.outside)
        return Slot(self._numbers[id(tensor)])


class _Rehearsal(TorchDispatchMode):
    """Puts back whatever its operations changed, when it ends."""

    def __init__(self) -> None:
        super().__init__()
        self._changed: list[tuple[Tensor, Tensor]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        arguments = op._schema.arguments
        given = {
            **{a.name: value for a, value in zip(arguments, args, strict=False)},
            **(kwargs or {}),
        }
        for argument in arguments if torch.Tag.inplace_view not in op.tags else ():
            if argument.is_write or "batch_norm" in op.name():  # Which does not own up to it.
                tensors = tree.leaves(given.get(argument.name))
                self._changed += [
                    (x.detach(), x.detach().clone()) for x in tensors if torch.is_tensor(x)
                ]
        return op(*args, **(kwargs or {}))

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        for tensor, before in reversed(self._changed):
            tensor.copy_(before)


class _Program:
    """The operations of one call."""

    def __init__(self, recorder: _Recorder, result: Tree) -> None:
        self._results = [recorder.slots(leaf) for leaf in tree.leaves(result)]
        self._structure = tree.map_leaves(lambda leaf: 0, result)
        self._operations, self._outside = recorder.operations, recorder.outside
        self._run: Any = None

    def matches(self, other: "_Program") -> bool:
        """Anything that Python works out afresh at each call shows up here as a difference."""
        if (self._operations, self._results) != (other._operations, other._results):
            return False
        pairs = zip(self._outside, other._outside, strict=True)
        return all(a is b or (not a.requires_grad and torch.equal(a, b)) for a, b in pairs)

    def build(self, n_inputs: int) -> bool:
        """Returns whether the interpreter takes every operation."""
        try:
            self._run = script.build(self._operations, n_inputs, self._outside, self._results)
        except (RuntimeError, TypeError, ValueError):
            return False
        return True

    def compile(self, inputs: Sequence[Tensor]) -> None:
        try:
            self._run = inductor.build(self._operations, inputs, self._outside, self._results)
        except Exception as error:  # The compiler's errors have no common base.
            reason = " ".join(str(error).split())[:200]
            warnings.warn(f"torch cannot compile this, so it runs slower: {reason}", stacklevel=2)

    def __call__(self, inputs: Sequence[Tensor]) -> Tree:
        results = iter(self._run(inputs))
        return tree.map_leaves(lambda _: next(results), self._structure)


class Replayed:
    """Calls a function until two calls in a row do the very same, and from then on replays them.

    Args:
        use_compiler: Compile it instead, users' code and all. That changes the rounding, so the
            first calls are only rehearsed. Or a resumed run would differ from an unbroken one.
    """

    def __init__(self, function: Callable[..., Tree], *, use_compiler: bool) -> None:
        self._function, self._use_compiler = function, use_compiler
        self._last: dict[Any, _Program | None] = {}
        self._settled: dict[Any, _Program | None] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Tree:
        inputs = tree.leaves((args, kwargs))
        signature = (
            tuple(kwargs),
            *[(x.shape, x.stride(), x.dtype, x.requires_grad) for x in inputs],
        )
        if not is_recording():
            if self._use_compiler and signature not in self._settled:
                self._rehearse(signature, inputs, args, kwargs)
            if program := self._settled.get(signature):
                return program(inputs)
            if signature in self._last:
                return self._record(signature, inputs, args, kwargs)
            if (
                signature not in self._settled
                and len(self._last) + len(self._settled) < _MAX_SIGNATURES
            ):
                self._last[signature] = None  # A first call may make things, so it is not recorded.
        return self._function(*args, **kwargs)

    def _rehearse(self, signature: Any, inputs: list[Tensor], args: Any, kwargs: Any) -> None:
        self._last[signature] = None
        gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
        token = _rehearsing.set(True)
        try:
            with torch.random.fork_rng(devices=gpus), _Rehearsal():
                self._function(*args, **kwargs)
                while signature in self._last:
                    self._record(signature, inputs, args, kwargs)
        finally:
            _rehearsing.reset(token)
        if program := self._settled[signature]:
            program.compile(inputs)

    def _record(self, signature: Any, inputs: list[Tensor], args: Any, kwargs: Any) -> Tree:
        recorder = _Recorder(inputs)
        token = _recorder.set(recorder)
        try:
            with register_module_forward_pre_hook(_note_module), recorder:
                result = self._function(*args, **kwargs)
        finally:
            _recorder.reset(token)
        outputs, previous = tree.leaves(result), self._last.pop(signature)
        is_usable = (
            recorder.is_safe
            and (self._use_compiler or not recorder.ran_users_code)
            and outputs
            and all(isinstance(x, torch.Tensor) and not x.requires_grad for x in outputs + inputs)
        )
        program = _Program(recorder, result) if is_usable else None
        if program and previous is None:
            self._last[signature] = program
        else:
            is_ready = (
                program and previous and previous.matches(program) and program.build(len(inputs))
            )
            self._settled[signature] = program if is_ready else None
        return result
