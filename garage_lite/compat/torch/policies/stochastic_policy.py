"""The base of the policies that draw their actions from a distribution."""

import abc

import torch
from torch import Tensor
from torch.distributions import Distribution

from garage_lite.compat.torch._observations import as_rows, needs_divided_pixels
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.tree import Tree
from garage_lite.spaces.base import to_array

__all__ = ["StochasticPolicy"]


class StochasticPolicy(Policy):
    """A subclass needs only `forward`.

    The built-in algorithms can train it if that gives a `Normal`, also inside an `Independent`, a
    `Categorical` or a `TanhNormal`. An `Image` reaches it divided by 255, unless the policy has a
    `CNNModule` or a built-in network that does the dividing.
    """

    @abc.abstractmethod
    def forward(self, observations: Tensor) -> tuple[Distribution, dict[str, Tensor]]:
        """The distribution of the actions for a batch of flat observations, and an info."""

    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        return self._first_action(observation)

    @torch.no_grad()
    def get_actions(self, observations: Tree) -> tuple[Tree, Info]:
        space = self._env_spec.observation_space
        rows = as_rows(self, space, observations)
        distribution, info = self(rows / 255 if needs_divided_pixels(self, space) else rows)
        return to_array(distribution.sample()), {k: to_array(v).copy() for k, v in info.items()}


def with_mean_and_log_std(normal: Distribution) -> tuple[Distribution, dict[str, Tensor]]:
    """What a Gaussian policy's `forward` gives."""
    return normal, {"mean": normal.mean, "log_std": normal.stddev.log()}
