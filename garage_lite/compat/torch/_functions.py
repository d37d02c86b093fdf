"""garage's helpers for torch: the device in use, conversions, and work on tensors and modules."""

import copy
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from garage_lite.core import ConfigError
from garage_lite.functional import generalized_advantages

_Entries = TypeVar("_Entries", bound=MutableMapping[Any, Any])

#: `product_of_gaussians` divides by each variance.
_LEAST_VARIANCE = 1e-7

_device: torch.device | None = None


def set_gpu_mode(mode: bool, gpu_id: int = 0) -> None:
    """Choose the `global_device`. Networks move there when their algorithm's `to()` is called."""
    global _device
    _device = torch.device(f"cuda:{gpu_id}" if mode else "cpu")


def prefer_gpu() -> None:
    """Choose the first GPU if there is one, and otherwise the CPU."""
    set_gpu_mode(torch.cuda.is_available())


def global_device() -> torch.device | None:
    """What `set_gpu_mode` chose. Until it is called that is None, which torch takes as the CPU."""
    return _device


def np_to_torch(array: np.ndarray) -> Tensor:
    """A float32 tensor on the global device."""
    return list_to_tensor(array if array.flags.writeable else array.copy())


def list_to_tensor(data: ArrayLike) -> Tensor:
    """A float32 tensor on the global device."""
    return torch.as_tensor(data, dtype=torch.float32, device=_device)


def as_torch_dict(array_dict: _Entries) -> _Entries:
    """Turn the dict's arrays into tensors in place, as `np_to_torch` does, and return it."""
    array_dict.update({name: np_to_torch(array) for name, array in array_dict.items()})
    return array_dict


def torch_to_np(tensors: Iterable[Tensor]) -> tuple[np.ndarray, ...]:
    """An array for each tensor."""
    return tuple(each.numpy(force=True) for each in tensors)


def state_dict_to(state_dict: _Entries, device: torch.device | str) -> _Entries:
    """Move the tensors of a dict and of its nested dicts in place, and return it."""
    for entry in state_dict.values():
        match entry:
            case Tensor():
                entry.data = entry.detach().to(device)
            case MutableMapping():
                state_dict_to(entry, device)
    return state_dict


def zero_optim_grads(optim: torch.optim.Optimizer, set_to_none: bool = True) -> None:
    """Clear the gradients of an optimizer's parameters."""
    optim.zero_grad(set_to_none=set_to_none)


def compute_advantages(
    discount: float, gae_lambda: float, max_episode_length: int, baselines: Tensor, rewards: Tensor
) -> Tensor:
    """GAE (Schulman et al. 2016, arXiv:1506.02438) for padded episodes of shape (episodes, time).

    The value after the last column is taken as 0.
    """
    if rewards.shape[1] > max_episode_length:
        raise ValueError(
            f"The episodes have {rewards.shape[1]} steps, but max_episode_length is "
            f"{max_episode_length}."
        )
    values = baselines.T
    advantages = generalized_advantages(
        rewards=rewards.T,
        values=values,
        next_values=torch.cat([values[1:], torch.zeros_like(values[:1])]),
        discounts=torch.full_like(values, discount),
        ends=torch.zeros_like(values, dtype=torch.bool),
        gae_lambda=gae_lambda,
    )
    return advantages.T.contiguous()


def pad_to_last(nums: ArrayLike, total_length: int, axis: int = -1, val: float = 0) -> Tensor:
    """A float32 tensor, filled up with `val` until `axis` is at least `total_length` long."""
    given = torch.as_tensor(nums, dtype=torch.float32)
    missing = list(given.shape)
    missing[axis] = max(total_length - given.size(axis), 0)
    return torch.cat([given, given.new_full(missing, val)], axis)


def filter_valids(tensor: Tensor, valids: Iterable[int]) -> list[Tensor]:
    """Each row without its padding, given the rows' true lengths."""
    return [row[:length] for row, length in zip(tensor, valids, strict=False)]


def flatten_batch(tensor: Tensor) -> Tensor:
    """Join the first two axes."""
    return tensor.flatten(0, min(1, tensor.ndim - 1))


def flatten_to_single_vector(tensor: Tensor) -> Tensor:
    """Join all axes but the first."""
    return tensor.reshape(len(tensor), -1)


def product_of_gaussians(mus: Tensor, sigmas_squared: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance of the product of the normals along the first axis."""
    precisions = 1 / sigmas_squared.clamp_min(_LEAST_VARIANCE)
    total = precisions.sum(0)
    return (precisions * mus).sum(0) / total, 1 / total


def update_module_params(module: nn.Module, new_params: Mapping[str, Tensor]) -> None:
    """Put tensors in the place of the named parameters. They keep their gradients' history."""
    layers = dict(module.named_modules(remove_duplicate=False))
    places = []
    for path, tensor in new_params.items():
        layer, _, name = path.rpartition(".")
        parameters: dict[str, Any] = layers[layer]._parameters if layer in layers else {}
        if name not in parameters:
            raise ConfigError(f"{type(module).__name__} has no parameter {path!r}.")
        places.append((parameters, name, tensor))
    for parameters, name, tensor in places:
        parameters[name] = tensor  # Assigning the attribute would take only a Parameter.


@torch.no_grad()
def soft_update_model(target_model: nn.Module, source_model: nn.Module, tau: float) -> None:
    """Move each parameter of the target the share `tau` of the way to the source's."""
    for follower, leader in zip(target_model.parameters(), source_model.parameters(), strict=True):
        follower.data.lerp_(leader, tau)


class NonLinearity(nn.Module):
    """A function, a module's class or a module as a layer. A module is copied, weights and all."""

    def __init__(self, non_linear: Callable[..., Any]) -> None:
        super().__init__()
        if not callable(non_linear):
            raise ConfigError(
                f"{non_linear!r} is not a nonlinearity: pass a function such as torch.tanh, or a "
                "module such as nn.ReLU."
            )
        self.module = non_linear() if isinstance(non_linear, type) else copy.deepcopy(non_linear)

    def forward(self, input_value: Tensor) -> Tensor:
        return self.module(input_value)

    def __repr__(self) -> str:
        return f"{self.module!r}"


def output_height_2d(layer: nn.Conv2d | nn.MaxPool2d, height: int) -> int:
    """The height of the layer's output, for an input of this height."""
    return _output_extent(layer, height, axis=0)


def output_width_2d(layer: nn.Conv2d | nn.MaxPool2d, width: int) -> int:
    """The width of the layer's output, for an input of this width."""
    return _output_extent(layer, width, axis=1)


def _output_extent(layer: nn.Conv2d | nn.MaxPool2d, extent: int, axis: int) -> int:
    settings = layer.kernel_size, layer.stride, layer.padding, layer.dilation
    size, stride, padding, dilation = (int(np.broadcast_to(each, 2)[axis]) for each in settings)
    reach = dilation * (size - 1) + 1
    return (extent + 2 * padding - reach) // stride + 1


def expand_var(name: str, item: object, n_expected: int, reference: str) -> Sequence[Any]:
    """A value for each of `n_expected` layers, from one value or from a list of them.

    Args:
        name: The name of the argument `item`, for the error message.
        reference: The name of the argument that sets the number of layers, likewise.
    """
    values = item if isinstance(item, list | tuple) else [item]
    if len(values) not in (1, n_expected):
        raise ConfigError(
            f"{name} has {len(values)} entries, but {reference} asks for {n_expected}: give that "
            "many, or one for all."
        )
    return values if len(values) == n_expected else [values[0]] * n_expected
