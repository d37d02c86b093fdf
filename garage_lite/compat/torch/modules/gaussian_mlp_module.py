"""Dense layers that give a normal distribution."""

import abc
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.distributions import Distribution, Independent, Normal

from garage_lite.compat.torch.distributions.tanh_normal import TanhNormal, diagonal_normal
from garage_lite.compat.torch.modules._layers import Activation, Init
from garage_lite.compat.torch.modules.mlp_module import MLPModule
from garage_lite.compat.torch.modules.multi_headed_mlp_module import MultiHeadedMLPModule
from garage_lite.core import ConfigError
from garage_lite.core.errors import unknown_name

_NormalClass: TypeAlias = Callable[[Tensor, Tensor], Distribution]


class _UnknownParameterizationError(ConfigError, NotImplementedError):
    """Also a `NotImplementedError`, because that is what garage raises."""


def check_std_parameterization(name: str) -> None:
    known = ("exp", "softplus")
    if name not in known:
        raise _UnknownParameterizationError(unknown_name("std_parameterization", name, known))


def _log(std: float) -> float:
    """The logarithm, computed in float32 as garage does."""
    return float(torch.tensor(std, dtype=torch.float32).log())


def _filling_with_log(std: float) -> Init:
    return lambda bias: bias.fill_(_log(std))


class _GaussianModule(nn.Module, abc.ABC):
    """Calling it gives a distribution whose last axis is one event.

    With "softplus", the standard deviation is the softplus of what it would be with "exp". That
    goes for `init_std`, `min_std` and `max_std` too.
    """

    def __init__(
        self,
        learn_std: bool,
        min_std: float | None,
        max_std: float | None,
        std_parameterization: str,
        normal_distribution_cls: _NormalClass,
    ) -> None:
        super().__init__()
        check_std_parameterization(std_parameterization)
        self._learn_std = learn_std
        self._has_softplus = std_parameterization == "softplus"
        self._least_log_std = -torch.inf if min_std is None else _log(min_std)
        self._greatest_log_std = torch.inf if max_std is None else _log(max_std)
        self._normal_class = normal_distribution_cls

    @abc.abstractmethod
    def _get_mean_and_log_std(self, inputs: Tensor) -> Sequence[Tensor]: ...

    def forward(self, inputs: Tensor) -> Distribution:
        mean, log_std = self._get_mean_and_log_std(inputs)
        std = log_std.clamp(self._least_log_std, self._greatest_log_std).exp()
        std = std if self._learn_std else std.detach()
        if self._has_softplus:
            std = nn.functional.softplus(std)
        if self._normal_class is Normal:
            return diagonal_normal(mean, std)
        normals = self._normal_class(mean, std)
        return normals if isinstance(normals, TanhNormal) else Independent(normals, 1)


class GaussianMLPModule(_GaussianModule):
    """An MLP gives the mean. The standard deviation does not depend on the input."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        hidden_sizes: Sequence[int] = (32, 32),
        *,
        hidden_nonlinearity: Activation = torch.tanh,
        hidden_w_init: Init = nn.init.xavier_uniform_,
        hidden_b_init: Init = nn.init.zeros_,
        output_nonlinearity: Activation = None,
        output_w_init: Init = nn.init.xavier_uniform_,
        output_b_init: Init = nn.init.zeros_,
        learn_std: bool = True,
        init_std: float = 1.0,
        min_std: float | None = 1e-6,
        max_std: float | None = None,
        std_parameterization: str = "exp",
        layer_normalization: bool = False,
        normal_distribution_cls: _NormalClass = Normal,
    ) -> None:
        super().__init__(learn_std, min_std, max_std, std_parameterization, normal_distribution_cls)
        hidden = hidden_sizes, hidden_nonlinearity, hidden_w_init, hidden_b_init
        output = output_nonlinearity, output_w_init, output_b_init
        self.mean_network = MLPModule(input_dim, output_dim, *hidden, *output, layer_normalization)
        log_std = torch.full((output_dim,), _log(init_std))
        self.log_std: Tensor
        if learn_std:
            self.log_std = nn.Parameter(log_std)
        else:
            self.register_buffer("log_std", log_std)

    def _get_mean_and_log_std(self, inputs: Tensor) -> Sequence[Tensor]:
        return self.mean_network(inputs), self.log_std


class GaussianMLPIndependentStdModule(_GaussianModule):
    """One MLP gives the mean, and another the standard deviation."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        hidden_sizes: Sequence[int] = (32, 32),
        *,
        hidden_nonlinearity: Activation = torch.tanh,
        hidden_w_init: Init = nn.init.xavier_uniform_,
        hidden_b_init: Init = nn.init.zeros_,
        output_nonlinearity: Activation = None,
        output_w_init: Init = nn.init.xavier_uniform_,
        output_b_init: Init = nn.init.zeros_,
        learn_std: bool = True,
        init_std: float = 1.0,
        min_std: float | None = 1e-6,
        max_std: float | None = None,
        std_hidden_sizes: Sequence[int] = (32, 32),
        std_hidden_nonlinearity: Activation = torch.tanh,
        std_hidden_w_init: Init = nn.init.xavier_uniform_,
        std_hidden_b_init: Init = nn.init.zeros_,
        std_output_nonlinearity: Activation = None,
        std_output_w_init: Init = nn.init.xavier_uniform_,
        std_parameterization: str = "exp",
        layer_normalization: bool = False,
        normal_distribution_cls: _NormalClass = Normal,
    ) -> None:
        super().__init__(learn_std, min_std, max_std, std_parameterization, normal_distribution_cls)
        hidden = hidden_sizes, hidden_nonlinearity, hidden_w_init, hidden_b_init
        output = output_nonlinearity, output_w_init, output_b_init
        self.mean_network = MLPModule(input_dim, output_dim, *hidden, *output, layer_normalization)
        hidden = std_hidden_sizes, std_hidden_nonlinearity, std_hidden_w_init, std_hidden_b_init
        output = std_output_nonlinearity, std_output_w_init, _filling_with_log(init_std)
        self.std_network = MLPModule(input_dim, output_dim, *hidden, *output, layer_normalization)

    def _get_mean_and_log_std(self, inputs: Tensor) -> Sequence[Tensor]:
        return self.mean_network(inputs), self.std_network(inputs)


class GaussianMLPTwoHeadedModule(_GaussianModule):
    """One MLP has a head for the mean, and another for the standard deviation."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        hidden_sizes: Sequence[int] = (32, 32),
        *,
        hidden_nonlinearity: Activation = torch.tanh,
        hidden_w_init: Init = nn.init.xavier_uniform_,
        hidden_b_init: Init = nn.init.zeros_,
        output_nonlinearity: Activation = None,
        output_w_init: Init = nn.init.xavier_uniform_,
        output_b_init: Init = nn.init.zeros_,
        learn_std: bool = True,
        init_std: float = 1.0,
        min_std: float | None = 1e-6,
        max_std: float | None = None,
        std_parameterization: str = "exp",
        layer_normalization: bool = False,
        normal_distribution_cls: _NormalClass = Normal,
    ) -> None:
        super().__init__(learn_std, min_std, max_std, std_parameterization, normal_distribution_cls)
        hidden = hidden_sizes, hidden_nonlinearity, hidden_w_init, hidden_b_init
        output = output_nonlinearity, output_w_init, [output_b_init, _filling_with_log(init_std)]
        self.network = MultiHeadedMLPModule(
            2, input_dim, output_dim, *hidden, *output, layer_normalization
        )

    def _get_mean_and_log_std(self, inputs: Tensor) -> Sequence[Tensor]:
        return self.network(inputs)
