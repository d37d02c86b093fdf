"""The torch back end."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, Unpack

import numpy as np
import torch
from torch.nn import functional

from garage_lite.core import Backend, ConfigError, Optimizer, Tensor, tree
from garage_lite.core.backend import Axis, Pair, Precision
from garage_lite.core.optimizer import OptimizerOptions
from garage_lite.core.tree import Tree
from garage_lite.core.watching import Reader
from garage_lite.torch import cuda_graphs, inductor, products, recording, transfers
from garage_lite.torch.optimizers import Adam
from garage_lite.torch.precision import has_bfloat16, in_bfloat16
from garage_lite.torch.replay import Replayed, is_rehearsing, keep_in_python, note_users_code

#: For a small MLP's update, torch's compiler has saved more time than it took by this many calls.
_CALLS_THAT_PAY = 150_000
_ACTIVATION_CLASSES = {
    "elu": torch.nn.ELU,
    "leaky_relu": torch.nn.LeakyReLU,
    "relu": torch.nn.ReLU,
    "sigmoid": torch.nn.Sigmoid,
    "silu": torch.nn.SiLU,
    "softplus": torch.nn.Softplus,
    "tanh": torch.nn.Tanh,
}


def _minimum(a: Tensor, b: Tensor) -> Tensor:
    if not isinstance(a, torch.Tensor):
        a, b = b, a
    return torch.minimum(a, b) if isinstance(b, torch.Tensor) else a.clamp(max=b)


def _maximum(a: Tensor, b: Tensor) -> Tensor:
    if not isinstance(a, torch.Tensor):
        a, b = b, a
    return torch.maximum(a, b) if isinstance(b, torch.Tensor) else a.clamp(min=b)


class TorchBackend(Backend):
    """`Backend` on torch. The base classes describe each method."""

    name = "torch"

    activations: ClassVar = {
        "elu": functional.elu,
        "leaky_relu": functional.leaky_relu,
        "relu": torch.relu,
        "sigmoid": torch.sigmoid,
        "silu": functional.silu,
        "softplus": functional.softplus,
        "tanh": torch.tanh,
    }

    def __init__(self, device: str) -> None:
        super().__init__(device)
        try:
            self._device = torch.empty(0, device=device).device
        except (AssertionError, ImportError, RuntimeError) as error:
            raise ConfigError(
                f"torch cannot use device {device!r} ({str(error).splitlines()[0]}). "
                "Pass device='cpu', or 'cuda' with a GPU build of torch."
            ) from None
        self._is_on_cpu = self._device.type == "cpu"
        self.has_cuda_graphs = not self._is_on_cpu
        self.abs, self.exp, self.log, self.sqrt = torch.abs, torch.exp, torch.log, torch.sqrt
        self.tanh, self.softplus, self.atan2 = torch.tanh, functional.softplus, torch.atan2
        self.square = lambda x: x * x
        self.sin, self.cos = torch.sin, torch.cos
        self.floor, self.is_finite = torch.floor, torch.isfinite
        self.cast_like = lambda x, other: x.to(other.dtype)
        self.minimum, self.maximum = _minimum, _maximum
        self.clip, self.where = torch.clamp, torch.where
        self.zeros_like, self.stop_gradient = torch.zeros_like, torch.Tensor.detach
        self.to_float, self.to_int = torch.Tensor.float, torch.Tensor.long
        self.softmax = lambda x: x.softmax(-1)
        self.log_softmax = lambda x: x.log_softmax(-1)
        self.argmax = lambda x: x.argmax(-1)
        self.sort = lambda x: x.sort(-1).values
        self.reshape = lambda x, shape: x.reshape(shape)
        self.transpose = lambda x, axes: x.permute(axes)
        self.broadcast_to = torch.broadcast_to

    def tensor(self, value: object) -> Tensor:
        if isinstance(value, torch.Tensor):
            if value.dtype is torch.float64:
                value = value.float()
            return value if value.device == self._device else value.to(self._device)
        array = np.asarray(value)
        kind, flags = array.dtype.char, array.flags
        if kind in "HILQ":  # Few of torch's operations support uint16, uint32 and uint64.
            array = array.astype(np.int64)
        elif not (flags.writeable and flags.c_contiguous):
            array = array.copy()
        if not self._is_on_cpu:
            narrowed = array.astype(np.float32) if kind == "d" else array
            return transfers.to_device(narrowed, self._device)
        return torch.from_numpy(array).float() if kind == "d" else torch.from_numpy(array)

    def numpy(self, tensor: Tensor) -> np.ndarray:
        return tensor.numpy(force=True) if isinstance(tensor, torch.Tensor) else np.asarray(tensor)

    def arrays(self, tensors: Tree) -> Tree:
        if self._is_on_cpu:
            return super().arrays(tensors)
        return tree.with_leaves(tensors, transfers.to_host(tree.leaves(tensors)))

    def read(self, variables: Sequence[Tensor]) -> list[np.ndarray]:
        return super().read(variables) if self._is_on_cpu else transfers.to_host(variables)

    def is_float(self, x: Tensor) -> bool:
        return bool(x.is_floating_point())

    def sum(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return x.sum(axis, keepdims)

    def mean(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return x.mean(axis, keepdims)

    def max(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return x.amax(() if axis is None else axis, keepdims)

    def concat(self, tensors: Sequence[Tensor], axis: int = -1) -> Tensor:
        return torch.cat(list(tensors), axis)

    def stack(self, tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
        return torch.stack(list(tensors), axis)

    def unstack(self, x: Tensor, axis: int = 0) -> Sequence[Tensor]:
        return list(x.unbind(axis))

    def take(self, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        if indices.ndim == 1:
            return x.index_select(axis, indices)
        return x[(slice(None),) * (axis % x.ndim) + (indices,)]

    def pick(self, x: Tensor, indices: Tensor) -> Tensor:
        return x.gather(-1, indices.long().unsqueeze(-1)).squeeze(-1)

    def one_hot(self, indices: Tensor, n: int) -> Tensor:
        return (indices.unsqueeze(-1) == torch.arange(n, device=indices.device)).float()

    def scale_pixels(self, x: Tensor) -> Tensor:
        # Divide in place if `float` made a copy, as a minibatch of frames takes tens of megabytes.
        return x.float() / 255.0 if x.is_floating_point() else x.float().div_(255.0)

    def linear(self, x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        return products.affine(x, kernel, bias) if x.ndim == kernel.ndim == 2 else x @ kernel + bias

    def conv2d(
        self, x: Tensor, kernel: Tensor, bias: Tensor, strides: Pair, padding: tuple[Pair, Pair]
    ) -> Tensor:
        # These permutations copy nothing, because they give torch's fast channels-last layout.
        x, kernel = x.permute(0, 3, 1, 2), kernel.permute(0, 3, 1, 2)
        (top, bottom), (left, right) = padding
        if (top, left) != (bottom, right):
            # torch's convolution can only pad opposite sides equally.
            x = functional.pad(x, (left, right, top, bottom))
            top = left = 0
        return functional.conv2d(x, kernel, bias, strides, (top, left)).permute(0, 2, 3, 1)

    def max_pool(self, x: Tensor, window: Pair, strides: Pair) -> Tensor:
        return functional.max_pool2d(x.permute(0, 3, 1, 2), window, strides).permute(0, 2, 3, 1)

    def is_module(self, value: object) -> bool:
        return isinstance(value, torch.nn.Module)

    def variables(
        self, module: torch.nn.Module, *, trainable_only: bool = False
    ) -> dict[str, Tensor]:
        self._check_module(module)
        if trainable_only:
            self.watch_network(module)
            return {name: p for name, p in module.named_parameters() if p.requires_grad}
        return dict([*module.named_parameters(), *module.named_buffers()])

    def weights(self, module: torch.nn.Module) -> dict[str, Tensor]:
        self._check_module(module)
        parameters = module.named_parameters()
        return {name: p for name, p in parameters if p.is_floating_point() or p.is_complex()}

    def set_trainable(
        self, module: torch.nn.Module, trainable: bool, names: Iterable[str] | None = None
    ) -> None:
        for weight in self._named_weights(module, names).values():
            weight.requires_grad_(trainable)

    def framework_flag_reader(self, module: torch.nn.Module) -> Reader:
        parameters, layers = list(module.parameters()), list(module.modules())
        return lambda: ([p.requires_grad for p in parameters], [m.training for m in layers])

    def _check_module(self, module: object) -> None:
        if not self.is_module(module):
            raise ConfigError(f"The torch back end needs a torch.nn.Module, not {type(module)}.")

    def assign(self, variable: Tensor, value: object) -> None:
        with torch.no_grad():
            variable.copy_(value if isinstance(value, torch.Tensor) else torch.tensor(value))

    def _move_towards(self, variable: Tensor, value: Tensor, fraction: float) -> None:
        variable.lerp_(value, fraction)

    def optimizer(
        self, *modules: torch.nn.Module, **settings: Unpack[OptimizerOptions]
    ) -> Optimizer:
        return Adam(modules, device=self.device, **settings)

    def gradients(
        self, function: Callable[[], Tensor], tensors: Sequence[Tensor], *, nested: bool = False
    ) -> list[Tensor]:
        untracked = [tensor for tensor in tensors if not tensor.requires_grad]
        try:
            with torch.enable_grad():
                for tensor in untracked:
                    tensor.requires_grad_()
                output = function()
                if not (output.requires_grad and tensors):
                    return [torch.zeros_like(tensor) for tensor in tensors]
                return list(
                    torch.autograd.grad(
                        output, tensors, create_graph=nested, materialize_grads=True
                    )
                )
        finally:
            for tensor in untracked:
                if isinstance(tensor, torch.nn.Parameter):  # A frozen weight stays frozen.
                    tensor.requires_grad_(False)

    def call_with(
        self, module: torch.nn.Module, variables: Mapping[str, Tensor], *inputs: Tree
    ) -> Tree:
        self.check_variable_names(module, variables)
        return torch.func.functional_call(module, dict(variables), inputs)

    def no_grad(self) -> contextlib.AbstractContextManager[object]:
        return torch.no_grad()

    def is_training(self, network: torch.nn.Module) -> bool:
        self.watch_network(network)
        return self._may_train(network) and network.training and torch.is_grad_enabled()

    def prepare(self, function: Callable[..., Tree], optimize: bool | None) -> Callable[..., Tree]:
        if optimize is False or not recording.is_possible():
            return function
        return Replayed(function, self._device, use_compiler=bool(optimize))

    def prepare_for_each_row(
        self, step: Callable[..., Tree], optimize: bool | None
    ) -> Callable[..., Tree]:
        program = self.prepare(step, optimize)
        if isinstance(program, Replayed):
            return program.for_each_row
        return super().prepare_for_each_row(step, False)

    def compiler_pays(self, n_calls: int) -> bool:
        return self._is_on_cpu and n_calls >= _CALLS_THAT_PAY and inductor.has_cpp_compiler()

    def computing_in(self, precision: Precision) -> contextlib.AbstractContextManager[object]:
        if precision == "bfloat16" and not has_bfloat16(self._device):
            raise ConfigError(
                f"precision='bfloat16' needs instructions that this {self.device} lacks. It works "
                "on a CPU with AVX512-BF16, AMX or Arm's BF16, and on NVIDIA's GPUs from Ampere "
                "on. Use 'float32'. For a stored run, assign that to runner.algo.precision after "
                "runner.restore."
            )
        return in_bfloat16(precision == "bfloat16")

    @contextlib.contextmanager
    def deterministic_kernels(self) -> Iterator[None]:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        cudnn = torch.backends.cudnn
        mode, was_benchmarking = torch.get_deterministic_debug_mode(), cudnn.benchmark
        torch.set_deterministic_debug_mode("error")
        cudnn.benchmark = False
        try:
            yield
        finally:
            torch.set_deterministic_debug_mode(mode)
            cudnn.benchmark = was_benchmarking

    def cuda_graphs(self) -> contextlib.AbstractContextManager[object]:
        return cuda_graphs.switched_on() if self.has_cuda_graphs else super().cuda_graphs()

    def keep_in_framework_python(self) -> bool:
        keep_in_python()
        return not is_rehearsing()

    def activation_name(self, function: object) -> str | None:
        for name, cls in _ACTIVATION_CLASSES.items():
            if any(function is f for f in (cls, getattr(functional, name), self.activations[name])):
                return name
            if type(function) is cls and repr(function) in (repr(cls()), "ReLU(inplace=True)"):
                return name
        return None

    def run_initializer(
        self, initializer: Callable[[torch.Tensor], object], shape: tuple[int, ...], seed: int
    ) -> np.ndarray:
        # torch's initialisers count the inputs and outputs in its own layout: (outputs, inputs,
        # ...).
        axes = {2: (1, 0), 4: (0, 3, 1, 2)}.get(len(shape), (0,))
        values = torch.full([shape[axis] for axis in axes], torch.nan)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            returned = initializer(values)
        if isinstance(returned, torch.Tensor):
            values = returned.detach()
        if values.isnan().any():
            raise ValueError("it neither filled the tensor nor returned one")
        return values.numpy().transpose(np.argsort(axes))

    def place_network(self, network: torch.nn.Module) -> None:
        self._check_module(network)
        network.to(self._device)

    def call_network(
        self, network: torch.nn.Module, inputs: Sequence[Tree], *, training: bool
    ) -> Tensor:
        note_users_code()
        if self._may_train(network) and training and torch.is_grad_enabled():
            return network(*inputs)
        in_training = [module for module in network.modules() if module.training]
        try:
            for module in in_training:
                module.training = False
            return network(*inputs)
        finally:
            for module in in_training:
                module.training = True

    def seed_framework(self, seed: int) -> None:
        torch.manual_seed(seed)

    def get_framework_random_state(self) -> Tree:
        """The state of the CPU's generator. Once CUDA is in use, a dict that adds each GPU's."""
        on_cpu = torch.get_rng_state().numpy()
        if not torch.cuda.is_initialized():
            return on_cpu
        return {"cpu": on_cpu, "cuda": [each.numpy() for each in torch.cuda.get_rng_state_all()]}

    def set_framework_random_state(self, state: Tree) -> None:
        states = state if isinstance(state, dict) else {"cpu": state, "cuda": []}
        torch.set_rng_state(torch.tensor(states["cpu"]))
        if states["cuda"] and torch.cuda.is_available():
            # torch applies an earlier seed when CUDA starts, which would overwrite this state.
            torch.cuda.init()
            for number, on_gpu in enumerate(states["cuda"][: torch.cuda.device_count()]):
                torch.cuda.set_rng_state(torch.tensor(on_gpu), number)

    def set_threads(self, n_threads: int) -> None:
        torch.set_num_threads(n_threads)

    @contextlib.contextmanager
    def on_one_thread(self) -> Iterator[None]:
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)


BACKEND_CLASS = TorchBackend
