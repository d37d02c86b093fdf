"""A deterministic policy."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat.torch._arguments import dense_arguments
from garage_lite.compat.torch._network import CoreModule
from garage_lite.compat.torch._observations import as_rows
from garage_lite.compat.torch.modules._layers import Activation, Init
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.core import EnvSpec
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.tree import Tree
from garage_lite.torch import policies


class DeterministicMLPPolicy(Policy):
    """An MLP's output is the action. It is neither stretched over the bounds nor clipped."""

    def __init__(
        self,
        env_spec: EnvSpec,
        name: str = "DeterministicMLPPolicy",
        *,
        hidden_sizes: Sequence[int],
        hidden_nonlinearity: Activation = functional.relu,
        hidden_w_init: Init = nn.init.xavier_normal_,
        hidden_b_init: Init = nn.init.zeros_,
        output_nonlinearity: Activation = None,
        output_w_init: Init = nn.init.xavier_normal_,
        output_b_init: Init = nn.init.zeros_,
        layer_normalization: bool = False,
    ) -> None:
        super().__init__(env_spec, name)
        hidden = hidden_nonlinearity, hidden_w_init, hidden_b_init
        output = output_nonlinearity, output_w_init, output_b_init
        layers = dense_arguments(hidden_sizes, hidden, output, layer_normalization)
        core = policies.DeterministicMLPPolicy(
            core_spec(env_spec), name=name, clip_actions=False, stretch_actions=False, **layers
        )
        self._module = CoreModule(core)

    def forward(self, observations: Tensor) -> Tensor:
        return self._module(observations)

    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        return self._first_action(observation)

    @torch.no_grad()
    def get_actions(self, observations: Tree) -> tuple[Tree, Info]:
        rows = as_rows(self, self._env_spec.observation_space, observations)
        return self(rows).numpy(force=True), {}
