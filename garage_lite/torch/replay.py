"""Replays a function's tensor operations in C++, without Python and without autograd.

A small MLP's update spends most of its time between operations. The replay runs the same kernels
in the same order, so its results are the same to the bit, and it needs no compiler. On request,
the same record goes to torch's compiler instead, or on a GPU into a CUDA graph.
"""

import contextvars
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence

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

#: A function is recorded for at most this many input layouts. Further ones run in Python.
_MAX_SIGNATURES = 8

_recorder: contextvars.ContextVar[Recorder | None] = contextvars.ContextVar(
    "recorder", default=None
)
_rehearsing = contextvars.ContextVar("rehearsing", default=False)


def is_recording() -> bool:
    return _recorder.get() is not None


def is_rehearsing() -> bool:
    """Whether this call is a trial, after which every tensor that it changed is put back."""
    return _rehearsing.get()


def keep_in_python() -> None:
    """Prevent replays of the running function, as it does something that a record cannot repeat."""
    if recorder := _recorder.get():
        recorder.is_safe = False


def note_users_code() -> None:
    """Note that a user's module runs. Then only `optimize=True` may skip its Python code."""
    if recorder := _recorder.get():
        recorder.ran_users_code = True


def _note_module(module: torch.nn.Module, inputs: object) -> None:
    """A forward hook that notices users' modules which a loss calls directly.

    Components call `note_users_code` themselves.
    """
    if not (isinstance(module, Component) or type(module).__module__.startswith("torch.")):
        note_users_code()
    watch((id(module), "training"), lambda: lambda: module.training)


class _Program:
    """The record of one call, and the fastest way that was found to repeat it.

    Attributes:
        run: None until `interpret_in_cpp`, `compile` or `capture` has succeeded.
    """

    def __init__(self, recorder: Recorder, result: Tree) -> None:
        self._record = recorder.record(tree.leaves(result))
        self._values = recorder.values
        self._structure = tree.map_leaves(lambda leaf: 0, result)
        self._changed = self._record.changed_outside()
        self.run: Runner | None = None

    def matches(self, other: "_Program") -> bool:
        """Whether two calls did the same. A Python value that changes shows up as a difference."""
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
            return  # A graph would freeze the value of a tensor that is on the CPU.
        run = self.run or (lambda inputs: record.interpret([*inputs, *record.outside]))
        try:
            self.run = cuda_graphs.Captured(run, inputs, record.outside, device)
        except RuntimeError as error:
            _warn_of_failure("capture this as a CUDA graph", error)

    def forget_values(self) -> None:
        self._values = []

    def finish(self, results: Tensors) -> Tree:
        """Nest the results as the function does, and tell torch which weights have changed.

        Runners bypass autograd, whose version counters both it and the samplers' twin rely on.
        """
        increment_version(self._changed)
        return tree.with_leaves(self._structure, results)


def _warn_of_failure(task: str, error: Exception) -> None:
    reason = " ".join(str(error).split())[:200]
    warnings.warn(f"torch cannot {task}, so it runs slower: {reason}", stacklevel=3)


class Replayed:
    """Calls a function until two calls in a row run the same operations, and then replays them.

    Args:
        use_compiler: Hand the record to torch's compiler, even if users' code ran. Compiled code
            rounds differently, so the recorded calls are only rehearsed and then undone. Otherwise
            a resumed run would differ from an unbroken one.
    """

    def __init__(
        self, function: Callable[..., Tree], device: torch.device, *, use_compiler: bool
    ) -> None:
        self._function, self._device, self._use_compiler = function, device, use_compiler
        self._is_on_cpu = device.type == "cpu"
        # By signature: the previous call's program, or None if no call has been recorded yet.
        self._pending: dict[Hashable, _Program | None] = {}
        # By signature: the program to replay, or None if the function must stay in Python.
        self._settled: dict[Hashable, _Program | None] = {}

    def __call__(self, *args: Tree, **kwargs: Tree) -> Tree:
        if is_recording() or not (self._is_on_cpu or self._use_compiler or cuda_graphs.are_on()):
            return self._function(*args, **kwargs)
        inputs = tree.leaves((args, kwargs))
        signature = _signature(inputs, (args, kwargs))
        if self._use_compiler and signature not in self._settled:
            self._rehearse(signature, inputs, args, kwargs)
        if (program := self._settled.get(signature)) and program.run:
            return program.finish(program.run(inputs))
        if signature in self._pending:
            return self._record(signature, inputs, args, kwargs)
        has_room = len(self._pending) + len(self._settled) < _MAX_SIGNATURES
        if has_room and signature not in self._settled:
            # The first call is not recorded, since it may create state that later calls reuse.
            self._pending[signature] = None
        return self._function(*args, **kwargs)

    def for_each_row(self, rows: Tree, *shared: Tree) -> Tree:
        """Call `function(row, *shared)` for each row, and stack the results.

        Once a program is ready, the remaining rows skip the checks of their structure and shapes.
        """
        columns, others = tree.leaves(rows), tree.leaves(shared)
        results: list[Tree] = []
        signature = _signature([*(column[0] for column in columns), *others], ((rows, *shared), {}))
        for number in range(len(columns[0])):
            if (program := self._settled.get(signature)) and program.run and not is_recording():
                remaining = zip(*[column[number:].unbind() for column in columns], strict=True)
                outputs = [program.run([*row, *others]) for row in remaining]
                rest = program.finish([torch.stack(each) for each in zip(*outputs, strict=True)])
                return tree.map_leaves(_prepend_rows, rest, *results) if results else rest
            results.append(self(tree.index(rows, number), *shared))
        return tree.map_leaves(lambda *each: torch.stack(each), *results)

    def _rehearse(
        self, signature: Hashable, inputs: Tensors, args: Sequence[Tree], kwargs: Mapping[str, Tree]
    ) -> None:
        """Record and compile the function now, and undo all that the recorded calls changed."""
        self._pending[signature] = None
        gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
        token = _rehearsing.set(True)
        try:
            with torch.random.fork_rng(devices=gpus), recording.Rehearsal():
                self._function(*args, **kwargs)
                while signature in self._pending:
                    self._record(signature, inputs, args, kwargs)
        finally:
            _rehearsing.reset(token)
        self._make_runner(signature, inputs)

    def _record(
        self, signature: Hashable, inputs: Tensors, args: Sequence[Tree], kwargs: Mapping[str, Tree]
    ) -> Tree:
        """Run and record one call. After the second such call, decide whether to replay."""
        recorder = Recorder(inputs, self._device)
        token = _recorder.set(recorder)
        try:
            with (
                register_module_forward_pre_hook(_note_module),
                recording.noticing_exports(keep_in_python),
                recorder,
            ):
                result = self._function(*args, **kwargs)
        finally:
            _recorder.reset(token)
        outputs, previous = tree.leaves(result), self._pending.pop(signature)
        is_usable = (
            recorder.is_safe
            and (self._use_compiler or not recorder.ran_users_code)
            and outputs
            and all(torch.is_tensor(x) and not x.requires_grad for x in (*outputs, *inputs))
        )
        program = _Program(recorder, result) if is_usable else None
        if program and previous is None:
            program.forget_values()
            self._pending[signature] = program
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


def _prepend_rows(rest: torch.Tensor, *first: torch.Tensor) -> torch.Tensor:
    return torch.cat([torch.stack(first), rest])


def _signature(inputs: Tensors, arguments: Tree) -> Hashable:
    """What must be equal for two calls to share a record.

    That includes the keys of dicts, because a record takes its tensors by position.
    """
    layouts = [(x.shape, x.stride(), x.dtype, x.requires_grad) for x in inputs]
    return tuple(_keys_in(arguments, [])), precision.is_bfloat16(), *layouts


def _keys_in(branch: Tree, found: list[Hashable]) -> list[Hashable]:
    """Append the keys of all dicts in a tree to `found`, and return that list."""
    if isinstance(branch, dict):
        found += branch
        branch = branch.values()
    for value in branch:
        if isinstance(value, (dict, tuple, list)):
            _keys_in(value, found)
    return found
