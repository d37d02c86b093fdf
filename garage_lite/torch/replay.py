"""Replays a function's tensor operations in C++, without Python and without autograd.

A small MLP's update spends most of its time between operations. The replay runs the same kernels
in the same order, so its results are the same to the bit, and it needs no compiler. On request,
the same record goes to torch's compiler instead, or on a GPU into a CUDA graph.
"""

import contextvars
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch.autograd.graph import increment_version
from torch.nn.modules.module import register_module_forward_pre_hook

from garage_lite.components import Component
from garage_lite.core import tree
from garage_lite.core.tree import Tree
from garage_lite.core.watching import watch
from garage_lite.torch import cuda_graphs, inductor, precision, recording, script
from garage_lite.torch.operations import Runner, Tensors, shortened
from garage_lite.torch.recording import Recorder

_MAX_SIGNATURES = 8

_recorder: contextvars.ContextVar[Recorder | None] = contextvars.ContextVar("r", default=None)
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


class _Program:
    """The operations of one call.

    Attributes:
        run: None until one of the methods has made it.
    """

    def __init__(self, recorder: Recorder, result: Tree) -> None:
        self._record = recorder.record(tree.leaves(result))
        self._values = recorder.values
        self._structure = tree.map_leaves(lambda leaf: 0, result)
        self._changed = self._record.changed_outside()
        self.run: Runner | None = None

    def matches(self, other: "_Program") -> bool:
        """Anything that Python works out afresh at each call shows up here as a difference."""
        own, others = self._record, other._record
        if (own.operations, own.results) != (others.operations, others.results):
            return False
        if list(map(id, self._changed)) != list(map(id, other._changed)):
            return False  # Each call makes a tensor from Python's values, and then writes to it.
        pairs = zip(own.outside, others.outside, strict=True)
        return all(a is b or (not a.requires_grad and torch.equal(a, b)) for a, b in pairs)

    def interpret_in_cpp(self) -> None:
        self.run = script.build(shortened(self._record, self._values))

    def compile(self, inputs: Tensors) -> None:
        try:
            self.run = inductor.build(self._record, inputs)
        except Exception as error:  # The compiler's errors have no common base.
            _warn_of_failure("compile this", error)

    def capture(self, inputs: Tensors, device: torch.device) -> None:
        record = self._record
        if any(tensor.device != device for tensor in record.outside):
            return  # A graph would hold today's value of a tensor that is on the host.
        run = self.run or (lambda inputs: record.interpret([*inputs, *record.outside]))
        try:
            self.run = cuda_graphs.Captured(run, inputs, record.outside, device)
        except RuntimeError as error:
            _warn_of_failure("capture this as a CUDA graph", error)

    def forget_values(self) -> None:
        self._values = []

    def finish(self, results: Tensors) -> Tree:
        """Give the results their structure, and tell torch which weights have changed.

        The runners work below autograd, which counts such changes for itself and for samplers.
        """
        increment_version(self._changed)
        return tree.with_leaves(self._structure, results)


def _warn_of_failure(task: str, error: Exception) -> None:
    reason = " ".join(str(error).split())[:200]
    warnings.warn(f"torch cannot {task}, so it runs slower: {reason}", stacklevel=3)


class Replayed:
    """Calls a function until two calls in a row do the very same, and from then on replays them.

    Args:
        use_compiler: Compile it instead, users' code and all. That changes the rounding, so the
            first calls are only rehearsed. Or a resumed run would differ from an unbroken one.
    """

    def __init__(
        self, function: Callable[..., Tree], device: torch.device, *, use_compiler: bool
    ) -> None:
        self._function, self._device, self._use_compiler = function, device, use_compiler
        self._is_on_cpu = device.type == "cpu"
        self._last: dict[Hashable, _Program | None] = {}
        self._settled: dict[Hashable, _Program | None] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Tree:
        if is_recording() or not (self._is_on_cpu or self._use_compiler or cuda_graphs.are_on()):
            return self._function(*args, **kwargs)
        inputs = tree.leaves((args, kwargs))
        signature = _signature(inputs, (args, kwargs))
        if self._use_compiler and signature not in self._settled:
            self._rehearse(signature, inputs, args, kwargs)
        if (program := self._settled.get(signature)) and program.run:
            return program.finish(program.run(inputs))
        if signature in self._last:
            return self._record(signature, inputs, args, kwargs)
        has_room = len(self._last) + len(self._settled) < _MAX_SIGNATURES
        if has_room and signature not in self._settled:
            self._last[signature] = None  # A first call may make things, so it is not recorded.
        return self._function(*args, **kwargs)

    def for_each_row(self, rows: Tree, *shared: Tree) -> Tree:
        """Call it as `function(row, *shared)`, and stack the results.

        Once it is replayed, the remaining rows need no look at their structure or their shapes.
        """
        columns, others = tree.leaves(rows), tree.leaves(shared)
        results: list[Tree] = []
        signature = _signature([*(column[0] for column in columns), *others], ((rows, *shared), {}))
        for number in range(len(columns[0])):
            if (program := self._settled.get(signature)) and program.run and not is_recording():
                remaining = zip(*[column[number:].unbind() for column in columns], strict=True)
                outputs = [program.run([*row, *others]) for row in remaining]
                rest = program.finish([torch.stack(each) for each in zip(*outputs, strict=True)])
                return tree.map_leaves(_joined, rest, *results) if results else rest
            results.append(self(tree.index(rows, number), *shared))
        return tree.map_leaves(lambda *each: torch.stack(each), *results)

    def _rehearse(self, signature: Hashable, inputs: Tensors, args: Any, kwargs: Any) -> None:
        self._last[signature] = None
        gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
        token = _rehearsing.set(True)
        try:
            with torch.random.fork_rng(devices=gpus), recording.Rehearsal():
                self._function(*args, **kwargs)
                while signature in self._last:
                    self._record(signature, inputs, args, kwargs)
        finally:
            _rehearsing.reset(token)
        self._make_runner(signature, inputs)

    def _record(self, signature: Hashable, inputs: Tensors, args: Any, kwargs: Any) -> Tree:
        recorder = Recorder(inputs, self._device)
        token = _recorder.set(recorder)
        try:
            with (
                register_module_forward_pre_hook(_note_module),
                recording.noticing_ways_out(keep_in_python),
                recorder,
            ):
                result = self._function(*args, **kwargs)
        finally:
            _recorder.reset(token)
        outputs, previous = tree.leaves(result), self._last.pop(signature)
        is_usable = (
            recorder.is_safe
            and (self._use_compiler or not recorder.ran_users_code)
            and outputs
            and all(torch.is_tensor(x) and not x.requires_grad for x in (*outputs, *inputs))
        )
        program = _Program(recorder, result) if is_usable else None
        if program and previous is None:
            program.forget_values()
            self._last[signature] = program
        else:
            is_steady = program and previous and previous.matches(program)
            self._settled[signature] = program if is_steady else None
            if not self._use_compiler:
                self._make_runner(signature, inputs)
        return result

    def _make_runner(self, signature: Hashable, inputs: Tensors) -> None:
        if (program := self._settled[signature]) is None:
            return
        if self._use_compiler:
            program.compile(inputs)
        if self._is_on_cpu and not program.run:
            program.interpret_in_cpp()
        elif not self._is_on_cpu and cuda_graphs.are_on():
            program.capture(inputs, self._device)
        program.forget_values()


def _joined(rest: torch.Tensor, *first: torch.Tensor) -> torch.Tensor:
    return torch.cat([torch.stack(first), rest])


def _signature(inputs: Tensors, arguments: Tree) -> Hashable:
    """A record takes tensors by position, so it serves only calls with the same dict keys."""
    layouts = [(x.shape, x.stride(), x.dtype, x.requires_grad) for x in inputs]
    return tuple(_keys_in(arguments, [])), precision.is_bfloat16(), *layouts


def _keys_in(branch: Tree, found: list[Hashable]) -> list[Hashable]:
    if isinstance(branch, dict):
        found += branch
        branch = branch.values()
    for value in branch:
        if isinstance(value, (dict, tuple, list)):
            _keys_in(value, found)
    return found
