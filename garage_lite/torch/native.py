"""Makes a component a `torch.nn.Module`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from garage_lite.components import Component
from garage_lite.core import State, devices, tree
from garage_lite.core.watching import watch
from garage_lite.torch.moving import make_portable
from garage_lite.torch.private import is_transformed
from garage_lite.torch.replay import is_recording, note_users_code


class _ClipInwards(torch.autograd.Function):
    """The gradient rule of `Component._clip_inwards`."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, low: float, high: float) -> torch.Tensor:
        clipped = x.clamp(low, high)
        ctx.excess = x - clipped
        ctx.is_second_order = False
        return clipped

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        if ctx.is_second_order:
            return gradient, None, None
        ctx.is_second_order = torch.is_grad_enabled()  # This gradient will be differentiated.
        leads_outwards = ctx.excess * gradient.detach() < 0
        if ctx.is_second_order:
            return gradient - gradient.detach() * leads_outwards, None, None
        return gradient.masked_fill(leads_outwards, 0.0), None, None


class TorchModule(Component, torch.nn.Module):
    """The first base of each torch component. The second is the class with its shared logic."""

    backend_name = "torch"
    _n_moves = 0

    def _init_native_module(self) -> None:
        torch.nn.Module.__init__(self)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._note_built_in_parts()

    if not TYPE_CHECKING:  # So that type checkers go by `Component`, whose types say more.

        def __call__(self, *args: object, **kwargs: object) -> object:
            if is_recording() and self._forward_obstacle():
                note_users_code()
            if not torch.compiler.is_compiling():
                # A move replaces the variables, so functions that hold them must compile again.
                watch((id(self), "moves"), lambda: lambda: self._n_moves)
            return torch.nn.Module.__call__(self, *args, **kwargs)

        def __setattr__(self, name: str, value: object) -> None:
            super().__setattr__(name, value)
            # torch keeps a module in `_modules`, where the argument's default would hide it.
            if name in self.__dataclass_fields__ and name in self._modules:
                vars(self)[name] = value

    def _make_variable(self, name: str, value: np.ndarray, trainable: bool) -> None:
        tensor = self.backend.tensor(value)
        if trainable:
            self.register_parameter(name, torch.nn.Parameter(tensor))
        else:
            self.register_buffer(name, tensor)

    def _child_modules(self, module: torch.nn.Module) -> list[torch.nn.Module]:
        return list(module.children())

    def _reset_layer(self, module: torch.nn.Module, seed: int) -> list[torch.Tensor]:
        # In torch's attention layers, the method has a leading underscore.
        names = [
            name for name in ("reset_parameters", "_reset_parameters") if hasattr(module, name)
        ]
        if not names:
            return []
        device = self.backend.tensor(0.0).device
        gpus = [device.index] if device.type == "cuda" else []
        with torch.random.fork_rng(devices=gpus), torch.no_grad():
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu].manual_seed(seed)
            getattr(module, names[0])()
        return [] if isinstance(module, Component) else list(module.buffers(recurse=False))

    @property
    def has_built_in_forward(self) -> bool:
        if self._forward_hooks or self._forward_pre_hooks:
            return False
        if self._backward_hooks or self._backward_pre_hooks:
            return False
        return super().has_built_in_forward

    def _clip_inwards(self, x: torch.Tensor, low: float, high: float) -> torch.Tensor:
        if not (x.requires_grad and torch.is_grad_enabled()) or is_transformed():
            return x.clamp(low, high)
        # Usually nothing is clipped, and checking that is faster than `_ClipInwards`. But the check
        # cannot be recorded, and would make the host wait for a GPU.
        if x.is_cpu and not is_recording():
            clipped = x.clamp(low, high)
            if torch.equal(clipped, x):
                return clipped
        return _ClipInwards.apply(x, low, high)

    def _get_pickled_state(self) -> State:
        """As for any torch module, a copy keeps `requires_grad_(False)` and `eval()`."""
        return {
            **super()._get_pickled_state(),
            "frozen": [name for name, p in self.named_parameters() if not p.requires_grad],
            "in_eval_mode": [name for name, m in self.named_modules() if not m.training],
        }

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(name not in state.get("frozen", ()))
        for name, module in self.named_modules():
            module.training = name not in state.get("in_eval_mode", ())

    def __reduce__(self) -> tuple[object, ...]:
        make_portable(tree.leaves(self.arguments()))
        return super().__reduce__()

    def _gather_on_device(self) -> None:
        self.to(self.device)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """Follow `to`, `cuda` and `cpu`, which call this even from an enclosing module."""
        super()._apply(fn, recurse)
        device = str(fn(torch.empty(0, device=self.device)).device)
        if not devices.is_same(device, self.device):
            self._n_moves += 1
            self._follow_weights(device)
        return self
