"""The base of garage's torch networks, and the module through which they call the core's."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from garage_lite import functional, spaces
from garage_lite.compat._facade import Facade
from garage_lite.compat._subclasses import is_library_code
from garage_lite.compat.torch.distributions.tanh_normal import TanhNormal, diagonal_normal
from garage_lite.components import Policy
from garage_lite.core import ConfigError, tree

#: If a subclass overrides one of these, the core's network can no longer stand in for it.
_BEHAVIOUR = ("__call__", "forward", "get_action", "get_actions", "reset", "compute_loss")
#: Attributes in which garage's networks keep layers. The networks here do not use them.
_GARAGES_LAYERS = ("_act", "_cnn_module", "_layers", "_mlp_module", "_output_layers", "_val")


class CoreModule(nn.Module):
    """Calls a component of the core, and gives torch's distributions in place of the core's.

    As in garage, actions are flattened: those of the distributions, and deterministic ones.
    """

    def __init__(self, core: Any) -> None:
        super().__init__()
        self.core = core

    def forward(self, observations: Tensor, *actions: Tensor) -> Distribution | Tensor:
        # Without a batch axis, the core would mistake one one-hot row for a batch of categories.
        is_single = self._is_one_hot(observations)
        output = self.core(observations[None] if is_single else observations, *actions)
        if not isinstance(output, functional.Distribution):
            return output[0] if is_single else output
        parameters = tree.index(output.parameters, 0) if is_single else output.parameters
        if isinstance(output, functional.Categorical):
            return torch.distributions.Categorical(logits=parameters["logits"], validate_args=False)
        mean = self._flat(parameters["mean"])
        if isinstance(output, functional.Deterministic):
            return mean
        std = self._flat(parameters["log_std"]).exp()
        if isinstance(output, functional.Gaussian):
            return diagonal_normal(mean, std)
        return TanhNormal(mean, std)

    def _is_one_hot(self, observations: Tensor) -> bool:
        space = self.core.env_spec.observation_space
        if not (isinstance(space, spaces.Discrete) and isinstance(observations, Tensor)):
            return False
        return observations.is_floating_point() and observations.shape == (space.flat_dim,)

    def _flat(self, events: Tensor) -> Tensor:
        shape = self.core.action_space.shape if isinstance(self.core, Policy) else ()
        return events.reshape(*events.shape[: events.ndim - len(shape)], math.prod(shape))


class Network(nn.Module, Facade):
    """A torch module in garage's style, which the core's algorithms can train."""

    #: The attribute in which a built-in network keeps its `CoreModule`.
    _core_module_name: ClassVar[str] = "_module"

    def __setattr__(self, name: str, value: Any) -> None:
        is_layer = name in _GARAGES_LAYERS and isinstance(value, nn.Module)
        if is_layer and self._core_module() is not None and not self._overrides("forward"):
            raise ConfigError(
                f"{type(self).__name__} replaces {name}, a private layer of garage's network that "
                "is never called here. Override forward as well, and call your layer there."
            )
        super().__setattr__(name, value)

    def _core_module(self) -> CoreModule | None:
        module = vars(self).get("_modules", {}).get(self._core_module_name)
        return module if isinstance(module, CoreModule) else None

    def _built_in_core(self) -> Any:
        """The core's network, or None if a user's code or hooks make this one behave otherwise."""
        module = self._core_module()
        if module is None or self._has_own_code() or _has_hooks(module):
            return None
        return module.core

    def _has_own_code(self) -> bool:
        return _has_hooks(self) or any(map(self._overrides, _BEHAVIOUR))

    def _overrides(self, method: str) -> bool:
        """Whether a user has replaced the method, in a subclass or on this object."""
        cls = type(self)
        built_in = next(
            base for base in cls.__mro__ if issubclass(base, Network) and is_library_code(base)
        )
        return method in vars(self) or getattr(cls, method, None) != getattr(built_in, method, None)


def _has_hooks(module: nn.Module) -> bool:
    forward = module._forward_hooks or module._forward_pre_hooks
    return bool(forward or module._backward_hooks or module._backward_pre_hooks)
