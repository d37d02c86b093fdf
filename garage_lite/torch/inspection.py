"""What a snapshot reads from a `torch.nn.Module` besides its weights."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from garage_lite.core import Tensor
from garage_lite.core.modules import Inspector, Place


class TorchInspector(Inspector):
    def children(self, module: torch.nn.Module) -> dict[str, torch.nn.Module]:
        return dict(module.named_children())

    def variables(self, module: torch.nn.Module) -> dict[str, torch.Tensor]:
        return dict([*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)])

    def is_lazy(self, module: torch.nn.Module) -> bool:
        return any(map(is_lazy, self.variables(module).values()))

    def switched_off(self, module: torch.nn.Module) -> list[str]:
        parameters = module.named_parameters(recurse=False)
        frozen = [name for name, parameter in parameters if not parameter.requires_grad]
        return frozen if module.training else [*frozen, "training"]

    def switch_off(self, module: torch.nn.Module, names: Collection[str]) -> None:
        module.training = "training" not in names
        for name, parameter in module.named_parameters(recurse=False):
            parameter.requires_grad = name not in names

    def layer_settings(self, module: torch.nn.Module) -> dict[str, object]:
        public = {name: value for name, value in vars(module).items() if name[0] != "_"}
        return {name: value for name, value in public.items() if type(value) is float}

    def optimizer_settings(self, value: object) -> list[dict[str, object]] | None:
        if not isinstance(value, torch.optim.Optimizer):
            return None
        return [{k: v for k, v in group.items() if k != "params"} for group in value.param_groups]

    def python_constants(self, value: object) -> object:
        if isinstance(value, torch.optim.lr_scheduler.LRScheduler):
            return [value.last_epoch]
        return self.optimizer_settings(value)

    def place_in_memory(self, value: object) -> Place | None:
        if not isinstance(value, torch.Tensor) or is_lazy(value):
            return None
        if value.layout != torch.strided or not value.numel():
            return None
        address = value.untyped_storage().data_ptr()
        if not address:  # A subclass that wraps other tensors has no memory of its own.
            return None
        block = address, str(value.dtype)
        return Place(block, int(value.storage_offset()), tuple(value.shape), value.stride())

    def view(self, variable: Tensor, layout: Sequence[Any]) -> Tensor:
        offset, shape, strides = layout
        return variable.detach().as_strided(shape, strides, variable.storage_offset() + offset)

    def gradient(self, value: object) -> Tensor | None:
        return value.grad if isinstance(value, torch.Tensor) and value.is_leaf else None

    def set_gradient(self, variable: Tensor, gradient: Tensor) -> None:
        variable.grad = torch.asarray(
            gradient, dtype=variable.dtype, device=variable.device, copy=True
        )


INSPECTOR = TorchInspector()
