"""Lets pickles of torch's objects open on other devices than those that they were on."""

import copy
import io
import itertools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from garage_lite.core import Configurable, devices

#: What `torch.optim` counts on the host, unless a group is `fused` or `capturable`.
_COUNTERS = ("step", "mu_product")


def device_of(module: object) -> torch.device | None:
    if not isinstance(module, torch.nn.Module):
        return None
    variables = itertools.chain(module.parameters(), module.buffers())
    return next((variable.device for variable in variables), None)


def load_storage(data: bytes) -> object:
    """In place of torch's own reader of a pickled tensor's numbers, which needs their device."""

    def restore(storage: torch.UntypedStorage, stored: str) -> object:
        # `place_unpickled` sees to those from the CPU, as some of them have to stay there.
        device = stored if stored == "cpu" else devices.opening_device("torch", stored, "A tensor")
        return torch.serialization.default_restore_location(storage, device)

    return torch.load(io.BytesIO(data), restore, weights_only=False)  # type: ignore[arg-type]


def place_unpickled(objects: list[object]) -> None:
    optimizers = [each for each in objects if isinstance(each, torch.optim.Optimizer)]
    counters = {id(counter) for optimizer in optimizers for counter in _host_counters(optimizer)}
    for value in objects:
        if isinstance(value, torch.Tensor):
            if id(value) not in counters and not _is_generator_state(value):
                _move_in_place(value, devices.destination(str(value.device)))
        else:
            _rename_devices(_table_of(value))
    for group in (group for optimizer in optimizers for group in optimizer.param_groups):
        if group.get("capturable") and all(variable.is_cpu for variable in group["params"]):
            group["capturable"] = False  # torch refuses it on a CPU.


def make_portable(values: Iterable[object]) -> None:
    """Let the GPU tensors among these, and in these modules, open without a GPU from any pickle.

    Each tensor gets its own way of pickling, since a copy of a whole module would no longer share
    its layers with the rest of the pickle.
    """
    for value in values:
        held = [value]
        if isinstance(value, torch.nn.Module):
            attributes = (each for layer in value.modules() for each in vars(layer).values())
            held = [*value.parameters(), *value.buffers(), *attributes]
        for tensor in held:
            is_on_gpu = isinstance(tensor, torch.Tensor) and not (is_lazy(tensor) or tensor.is_cpu)
            if is_on_gpu and "__reduce_ex__" not in vars(tensor):
                portable = _Portable(tensor)  # type: ignore[arg-type]
                vars(tensor).update(__reduce_ex__=portable.reduce, __deepcopy__=portable.deepcopy)


def open_tensor(on_host: torch.Tensor, stored: str) -> torch.Tensor:
    """Stored pickles call this by its full name, so it must stay here."""
    _move_in_place(on_host, devices.opening_device("torch", stored, "A tensor"))
    return on_host


class _Portable:
    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def reduce(self, protocol: int) -> tuple[Any, ...]:
        on_host = _like(self._tensor, self._tensor.detach().cpu())
        return open_tensor, (on_host, str(self._tensor.device))

    def deepcopy(self, memo: dict[int, Any]) -> torch.Tensor:
        twin = _like(self._tensor, self._tensor.detach().clone())
        vars(twin).update(copy.deepcopy(_users_attributes(self._tensor), memo))
        return twin


def _like(tensor: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """These values as a parameter if that tensor is one, and with its attributes."""
    if isinstance(tensor, torch.nn.Parameter):
        is_subclass = issubclass(type(tensor), torch.nn.Parameter) and type(values) is torch.Tensor
        values = torch.nn.Parameter(values, requires_grad=False)
        if is_subclass:
            values.__class__ = type(tensor)
    vars(values).update(_users_attributes(tensor))
    return values.requires_grad_(tensor.requires_grad)


def _users_attributes(tensor: torch.Tensor) -> dict[str, object]:
    others = {"__reduce_ex__", "__deepcopy__", "_is_param", *vars(tensor.detach())}
    return {name: value for name, value in vars(tensor).items() if name not in others}


def _move_in_place(tensor: torch.Tensor, device: str) -> None:
    if is_lazy(tensor) or devices.is_same(str(tensor.device), device):
        return
    values = tensor.detach().to(device)
    try:
        tensor.data = values
    except RuntimeError:  # That device has tensors of another class.
        torch.utils.swap_tensors(tensor, _like(tensor, values))


def _host_counters(optimizer: torch.optim.Optimizer) -> Iterator[object]:
    for group in optimizer.param_groups:
        if not (group.get("fused") or group.get("capturable")):
            states = [optimizer.state.get(variable, {}) for variable in group["params"]]
            yield from (state[name] for state in states for name in _COUNTERS if name in state)


def _is_generator_state(tensor: torch.Tensor) -> bool:
    """`torch.set_rng_state` takes one only from the CPU."""
    return tensor.dtype is torch.uint8 and tensor.shape == torch.get_rng_state().shape


def _table_of(value: object) -> dict[object, object]:
    """The items, attributes or globals that came out of the pickle with this object."""
    if isinstance(value, dict):
        return value
    if isinstance(value, types.FunctionType):
        module = sys.modules.get(value.__module__)
        is_imported = module is not None and vars(module) is value.__globals__
        return {} if is_imported else value.__globals__  # type: ignore[return-value]
    if isinstance(value, type | types.ModuleType | Configurable):
        return {}
    return getattr(value, "__dict__", {})


def _rename_devices(table: dict[object, object]) -> None:
    for name, value in list(table.items()):
        if isinstance(value, torch.device):
            if (device := devices.destination(str(value))) != str(value):
                table[name] = torch.device(device)
        elif isinstance(value, str) and (moved := devices.moved_setting(name, value)) != value:
            table[name] = moved
