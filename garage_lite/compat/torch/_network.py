"""What the facades of the core's torch networks share."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from garage_lite import functional, spaces
from garage_lite.compat._facade import Facade
from garage_lite.compat.torch.distributions.tanh_normal import TanhNormal, diagonal_normal
from garage_lite.components import Policy
from garage_lite.core import ConfigError, tree

#: The methods in which a subclass's own code changes what a network computes or does.
_BEHAVIOUR = ("__call__", "forward", "get_action", "get_actions", "reset", "compute_loss")
#: Where garage's networks keep layers that the built-in ones here never look at.
_GARAGES_LAYERS = ("_act", "_cnn_module", "_layers", "_mlp_module", "_output_layers", "_val")


class CoreModule(nn.Module):
    """Calls a component of the core, and gives torch's distributions in place of the core's.

    Their events are flat, as are deterministic actions.
    """

    def __init__(self, core: Any) -> None:
        super().__init__()
        self.core = core

    def forward(self, observations: Tensor, *actions: Tensor) -> Any:
        # The core would take a lone one-hot row for a batch of categories.
        is_lone = self._is_one_hot(observations)
        output = self.core(observations[None] if is_lone else observations, *actions)
        parts = output.parameters if isinstance(output, functional.Distribution) else {"": output}
        parts = tree.index(parts, 0) if is_lone else parts
        match output:
            case functional.Gaussian() | functional.TanhGaussian():
                kind = diagonal_normal if isinstance(output, functional.Gaussian) else TanhNormal
                return kind(self._flat(parts["mean"]), self._flat(parts["log_std"]).exp())
            case functional.Categorical():
                return torch.distributions.Categorical(logits=parts["logits"], validate_args=False)
            case functional.Deterministic():
                return self._flat(parts["mean"])
        return parts[""]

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
        """The core's component, if that does all that this network does. Otherwise None."""
        module = self._core_module()
        is_unchanged = module is not None and not (self._has_own_code() or _has_hooks(module))
        return module.core if module is not None and is_unchanged else None

    def _has_own_code(self) -> bool:
        return _has_hooks(self) or any(map(self._overrides, _BEHAVIOUR))

    def _overrides(self, method: str) -> bool:
        cls = type(self)
        ours = next(base for base in cls.__mro__ if base.__module__.startswith(__package__ or ""))
        return method in vars(self) or getattr(cls, method, None) != getattr(ours, method, None)


def _has_hooks(module: nn.Module) -> bool:
    forward = module._forward_hooks or module._forward_pre_hooks
    return bool(forward or module._backward_hooks or module._backward_pre_hooks)
