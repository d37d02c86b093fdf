"""`Backend`, the interface over which networks, losses and algorithms are written once.

This file has its optimizers and compiled functions. Its tensor functions are in `framework.py`.
"""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar, Unpack, get_args

from garage_lite.core import tree
from garage_lite.core.errors import ConfigError, unknown_name
from garage_lite.core.framework import Axis as Axis
from garage_lite.core.framework import Framework, load_backend, loaded_frameworks
from garage_lite.core.framework import Pair as Pair
from garage_lite.core.framework import Precision as Precision
from garage_lite.core.framework import Tensor as Tensor
from garage_lite.core.framework import backend_module as backend_module
from garage_lite.core.framework import is_torch_tensor as is_torch_tensor
from garage_lite.core.optimizer import Optimizer, OptimizerOptions
from garage_lite.core.protocols import NativeModule
from garage_lite.core.tree import Tree
from garage_lite.core.watching import Watchlist

#: `step(carried, row, *shared)` returns the values to carry to the next row, and the row's outputs.
CarryingStep: TypeAlias = Callable[..., tuple[Tree, Tree]]

_Result = TypeVar("_Result")

#: A compiled function keeps this many programs, so that switching a flag back compiles nothing.
_MAX_PROGRAMS = 4
#: Where a framework has no loops, one program takes this many steps, to spread the cost of a call.
_UNROLLED_STEPS = 8


class Backend(Framework):
    """One framework on one device: its tensor functions, optimizers and compiled functions.

    Take it from a component's `backend`. It inherits the tensor functions from `Framework`.
    Tensors also support Python's arithmetic, comparisons, `@` and slicing. Floats are float32.
    """

    #: Whether `cuda_graphs` can be used.
    has_cuda_graphs = False

    def __reduce__(self) -> tuple[object, ...]:
        return get_backend, (self.name, self.device)

    # Optimizers.

    def optimizer(self, *modules: NativeModule, **settings: Unpack[OptimizerOptions]) -> Optimizer:
        """An optimizer of the modules' weights, by default Adam. `Optimizer` has the settings."""
        raise self._acts_only()

    def scalar(self, value: float, shape: Sequence[int] = ()) -> NativeModule:
        """A module that holds one trainable number, such as a temperature. Call it to read it.

        With a `shape`, it holds an array of numbers, which all start at `value`.
        """
        return backend_module(self.name, "modules").Scalar(value, shape=shape, device=self.device)

    # Compiled functions.

    def compile(
        self, function: Callable[..., _Result], *, optimize: bool | None = None
    ) -> Callable[..., _Result]:
        """Make a function of tensors fast, and let it take arrays and numbers.

        It must not branch on a tensor's value or make variables. Values that change between calls
        must be arguments. Each new input shape may compile it again. So does a change to an
        optimizer's settings, to which weights are frozen, or to a network's train or eval mode.

        Args:
            optimize: On TensorFlow, whether to use XLA. By default it is used, except for
                convolutions on a CPU. On torch, the default is to record the operations and replay
                them without Python. That happens only on a CPU, and not for convolutions or for
                networks with your own code. True uses torch's compiler, for your own networks too.
                That needs a C++ compiler, and takes about a minute the first time.
        """
        return Compiled(self, "prepare", function, optimize)

    def compile_loop(
        self, step: Callable[..., Tree], *, optimize: bool | None = None
    ) -> Callable[..., Tree]:
        """As `compile`, for many steps in one call, such as one for each minibatch.

        The result is called as `loop(rows, *shared)`. It runs `step(row, *shared)` for each row of
        the tree `rows`, and stacks what those return.
        """
        return Compiled(self, "prepare_loop", step, optimize)

    def compile_carrying_loop(
        self, step: CarryingStep, *, optimize: bool | None = None
    ) -> Callable[..., Tree]:
        """As `compile_loop`, for steps that each continue from the previous one, as in a rollout.

        `loop(carried, rows, *shared)` runs `carried, outputs = step(carried, row, *shared)` for
        each row. It gives the last `carried` and the stacked outputs. What is carried must keep
        its shapes and dtypes.
        """
        return Compiled(self, "prepare_carrying_loop", step, optimize)

    def compiler_pays(self, n_calls: int) -> bool:
        """Whether `optimize=True` would save more time over this many calls than it takes."""
        return False

    def keep_in_framework_python(self) -> bool:
        """Ask that the running compiled function execute its Python code at every call.

        Returns False if the framework cannot do that.
        """
        return True

    def compile_any_rows(self, function: Callable[..., _Result]) -> Callable[..., _Result]:
        """As `compile`, but one program serves inputs with any number of rows."""
        return Compiled(self, "prepare_any_rows", function)

    def prepare(self, function: Callable[..., Tree], optimize: bool | None) -> Callable[..., Tree]:
        """The framework's own part of `compile`. The function that it returns takes tensors."""
        return function

    def prepare_any_rows(self, function: Callable[..., Tree]) -> Callable[..., Tree]:
        """The framework's own part of `compile_any_rows`."""
        return function

    def prepare_loop(self, step: Callable[..., Tree], optimize: bool | None) -> Callable[..., Tree]:
        """The framework's own part of `compile_loop`."""

        def whole(rows: Tree, *shared: Tree) -> Tree:
            return self.scan(lambda row: step(row, *shared), rows)

        # With a single row, the slicing and stacking around the step are worth compiling too.
        for_one_row = self.prepare(whole, optimize)
        for_many_rows = self.prepare_for_each_row(step, optimize)

        def loop(rows: Tree, *shared: Tree) -> Tree:
            program = for_one_row if tree.length(rows) == 1 else for_many_rows
            return program(rows, *shared)

        return loop

    def prepare_for_each_row(
        self, step: Callable[..., Tree], optimize: bool | None
    ) -> Callable[..., Tree]:
        """Compile the step alone, and loop over the rows in Python."""
        program = self.prepare(step, optimize)
        return lambda rows, *shared: self.scan(lambda row: program(row, *shared), rows)

    def prepare_carrying_loop(
        self, step: CarryingStep, optimize: bool | None
    ) -> Callable[..., Tree]:
        """The framework's own part of `compile_carrying_loop`."""

        def unrolled(carried: Tree, rows: Tree, *shared: Tree) -> tuple[Tree, Tree]:
            outputs = []
            for row in range(tree.length(rows)):
                following, output = step(carried, tree.index(rows, row), *shared)
                # A replay takes tensors by position, so a dict's keys must keep their order.
                carried = tree.map_leaves(lambda _, new: new, carried, following)
                outputs.append(output)
            return carried, tree.map_leaves(lambda *each: self.stack(each), *outputs)

        program = self.prepare(unrolled, optimize)
        if program is unrolled:  # Nothing was compiled.
            return unrolled

        def loop(carried: Tree, rows: Tree, *shared: Tree) -> tuple[Tree, Tree]:
            # Two programs serve any number of rows: the remainder is taken row by row.
            n_rows = tree.length(rows)
            parts = []
            n_unrolled = n_rows - n_rows % _UNROLLED_STEPS
            bounds = [*range(0, n_unrolled, _UNROLLED_STEPS), *range(n_unrolled, n_rows + 1)]
            for span in itertools.pairwise(bounds):
                carried, outputs = program(carried, tree.index(rows, slice(*span)), *shared)
                parts.append(outputs)
            return carried, tree.map_leaves(lambda *each: self.concat(each, 0), *parts)

        return loop

    def scan(self, step: Callable[[Tree], Tree], inputs: Tree) -> Tree:
        """Call `step` on each row of `inputs` and stack the results. It compiles as a loop."""
        n_rows = tree.leaves(inputs)[0].shape[0]
        results = [step(tree.index(inputs, row)) for row in range(n_rows)]
        return tree.map_leaves(lambda *rows: self.stack(rows), *results)

    def recur(self, step: Callable[..., Tensor], state: Tensor, *sequences: Tensor) -> Tensor:
        """Run a recurrent cell over (batch, time, ...) sequences, and stack its states over time.

        Each time step computes `state = step(state, *inputs)`.
        """
        states = []
        for inputs in zip(*(self.unstack(each, 1) for each in sequences), strict=True):
            state = step(state, *inputs)
            states.append(state)
        return self.stack(states, 1)

    def cuda_graphs(self) -> contextlib.AbstractContextManager[object]:
        """A scope in which compiled functions replay as CUDA graphs. Untested on a real GPU."""
        raise ConfigError(
            f"cuda_graphs needs torch on a GPU, but this is {self.name} on {self.device}. Leave it "
            "out, or pass device='cuda'."
        )


class Compiled:
    """A compiled function, which compiles again when a value that it was built on changes.

    Its copies and pickles compile anew, so that they use their own variables. Stored pickles call
    this by its full name, so it must stay here.

    Args:
        preparer: The name of the back end's method that compiles, such as "prepare_loop".
        arguments: The arguments of that method. The first is the function to compile.
    """

    def __init__(self, backend: Backend, preparer: str, *arguments: object) -> None:
        self._backend, self._preparer, self._arguments = backend, preparer, arguments
        self._programs: list[tuple[Callable[..., Tree], Watchlist]] = []

    def __call__(self, *args: Tree, **kwargs: Tree) -> Tree:
        args = self._backend.tensors(args)
        if kwargs:
            kwargs = self._backend.tensors(kwargs)
        for program, watchlist in self._programs:
            if program is self._arguments[0]:  # It was left as plain Python, with no constants.
                return program(*args, **kwargs)
            if watchlist.is_unchanged():
                return watchlist.run(program, args, kwargs)
        program = getattr(self._backend, self._preparer)(*self._arguments)
        watchlist = Watchlist()
        self._programs = [(program, watchlist), *self._programs[: _MAX_PROGRAMS - 1]]
        return watchlist.run(program, args, kwargs)

    def reset(self) -> None:
        """Compile again at the next call, because a value that the function uses has changed."""
        self._programs = []

    def __reduce__(self) -> tuple[object, ...]:
        return Compiled, (self._backend, self._preparer, *self._arguments)


def check_precision(backend: Backend, precision: Precision) -> None:
    """Raise `ConfigError` if the precision is unknown, or the back end's hardware lacks it."""
    if not (isinstance(precision, str) and precision in get_args(Precision)):
        raise ConfigError(unknown_name("precision", precision, get_args(Precision)))
    with backend.computing_in(precision):
        pass


def get_backend(name: str, device: str = "cpu") -> Backend:
    """The back end "torch", "tf" or "np", on "cpu", "cuda" or "cuda:N"."""
    # Stored pickles call this by its full name, so it must stay here.
    return load_backend(name, str(device))


def backend_holding(array: Tensor) -> Backend:
    """The back end of a NumPy array or a torch tensor, the two types that a batch can hold."""
    return get_backend("torch", array.device) if is_torch_tensor(array) else get_backend("np")


def loaded_backends() -> list[Backend]:
    """The back ends, on the CPU, whose framework this process has already imported."""
    return [get_backend(framework.name) for framework in loaded_frameworks()]
