"""Lets pickles of torch's objects open on another device than the one they were saved on."""

import copy
import io
import itertools
import sys
import types
from collections.abc import Iterable, Iterator

import torch
from torch.nn.parameter import is_lazy

from garage_lite.core import Configurable, devices

#: The counters that `torch.optim` keeps on the CPU, unless a group is `fused` or `capturable`.
_COUNTERS = ("step", "mu_product")


def device_of(module: object) -> torch.device | None:
    """The device of a module's first variable. None if it has none, or is not a torch module."""
    if not isinstance(module, torch.nn.Module):
        return None
    variables = itertools.chain(module.parameters(), module.buffers())
    return next((variable.device for variable in variables), None)


def load_storage(data: bytes) -> object:
    """Unpickle a tensor's numbers. Unlike torch's own reader, it works without their device."""

    def restore(storage: torch.UntypedStorage, stored: str) -> object:
        # `place_unpickled` moves the CPU's tensors later, as some of them have to stay there.
        device = stored if stored == "cpu" else devices.opening_device("torch", stored, "A tensor")
        return torch.serialization.default_restore_location(storage, device)

    return torch.load(io.BytesIO(data), restore, weights_only=False)  # type: ignore[arg-type]


def place_unpickled(objects: list[object]) -> None:
    """Move the tensors that came out of a pickle to the device that it is being opened on.

    In all other objects, attributes that name a device are changed to match.
    """
    optimizers = [each for each in objects if isinstance(each, torch.optim.Optimizer)]
    counters = {id(counter) for optimizer in optimizers for counter in _host_counters(optimizer)}
    for value in objects:
        if isinstance(value, torch.Tensor):
            if id(value) not in counters and not _is_generator_state(value):
                device = devices.opening_device("torch", str(value.device), "A tensor")
                _move_in_place(value, device)
        else:
            _rename_devices(_namespace_of(value))
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            if group.get("capturable") and all(variable.is_cpu for variable in group["params"]):
                group["capturable"] = False  # torch refuses this option on a CPU.


def make_portable(values: Iterable[object]) -> None:
    """Make these GPU tensors, and those in these modules, pickle so that they open without a GPU.

    Each tensor gets its own way of pickling, since a copy of a whole module would no longer share
    its layers with the rest of the pickle.
    """
    for value in values:
        held = [value]
        if isinstance(value, torch.nn.Module):
            attributes = (each for layer in value.modules() for each in vars(layer).values())
            held = [*value.parameters(), *value.buffers(), *attributes]
        for tensor in held:
            if not isinstance(tensor, torch.Tensor) or is_lazy(tensor) or tensor.is_cpu:
                continue
            if "__reduce_ex__" not in vars(tensor):
                portable = _PortablePickling(tensor)
                vars(tensor).update(__reduce_ex__=portable.reduce, __deepcopy__=portable.deepcopy)


def open_tensor(on_host: torch.Tensor, stored: str) -> torch.Tensor:
    """Move an unpickled tensor to its device. `stored` names the device that it was saved on."""
    # Stored pickles call this by its full name, so it must stay here.
    _move_in_place(on_host, devices.opening_device("torch", stored, "A tensor"))
    return on_host


class _PortablePickling:
    """The `__reduce_ex__` and `__deepcopy__` that `make_portable` gives to one GPU tensor."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def reduce(self, protocol: int) -> tuple[object, ...]:
        on_host = _with_values(self._tensor, self._tensor.detach().cpu())
        return open_tensor, (on_host, str(self._tensor.device))

    def deepcopy(self, memo: dict[int, object]) -> torch.Tensor:
        copied = _with_values(self._tensor, self._tensor.detach().clone())
        vars(copied).update(copy.deepcopy(_users_attributes(self._tensor), memo))
        return copied


def _with_values(tensor: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """A tensor with these values, and the parameter class, flags and attributes of `tensor`."""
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
    except RuntimeError:  # `data` cannot be assigned if the two devices' tensor types differ.
        torch.utils.swap_tensors(tensor, _with_values(tensor, values))


def _host_counters(optimizer: torch.optim.Optimizer) -> Iterator[object]:
    for group in optimizer.param_groups:
        if not (group.get("fused") or group.get("capturable")):
            states = [optimizer.state.get(variable, {}) for variable in group["params"]]
            yield from (state[name] for state in states for name in _COUNTERS if name in state)


def _is_generator_state(tensor: torch.Tensor) -> bool:
    """Whether it looks like a generator's state, which `torch.set_rng_state` needs on the CPU."""
    return tensor.dtype is torch.uint8 and tensor.shape == torch.get_rng_state().shape


def _namespace_of(value: object) -> dict[object, object]:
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
