"""How every policy acts."""

import abc
import operator
from dataclasses import field
from typing import Any

import numpy as np

from garage_lite.components.component import Component
from garage_lite.components.convolutions import Convolutional
from garage_lite.core import Backend, EnvSpec, Tensor, configurable, get_backend, tree
from garage_lite.core.tree import Tree
from garage_lite.functional import Distribution

Info = dict[str, np.ndarray]


@configurable
class Policy(Component):
    """Calling it on a batch of observations gives a differentiable `Distribution`."""

    env_spec: EnvSpec = field(kw_only=False)

    @property
    def observation_space(self) -> Any:
        return self.env_spec.observation_space

    @property
    def action_space(self) -> Any:
        return self.env_spec.action_space

    def dist_info(self, observations: Tree) -> dict[str, Tensor]:
        """What `get_actions` reports as info, as differentiable tensors."""
        return dict(self(observations).info)

    def get_action(self, observation: Any, deterministic: bool = False) -> tuple[Any, Info]:
        """An action within the action space, for one shaped or flattened observation."""
        actions, info = self.get_actions([observation], deterministic)
        return tree.index(actions, 0), tree.index(info, 0)

    def get_actions(self, observations: Any, deterministic: bool = False) -> tuple[Any, Info]:
        """As `get_action`, for a batch or a list of observations."""
        batch = self.observation_space.batch(observations)
        actions, info = self.act(batch, self._rng, deterministic=deterministic, with_info=True)
        return self.action_space.batch(self.action_space.clip(actions)), info

    def reset(self, do_resets: Any = None) -> None:
        """Start new episodes. A policy without memory has nothing to do."""

    def act(
        self,
        observations: Tree,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
        with_info: bool = False,
    ) -> tuple[Tree, Info]:
        """The samplers' way in. It takes a checked batch, and leaves the actions unclipped."""
        if self.backend_name == "np":
            distribution = self(observations)
        elif self.is_built_in:
            parameters = self.infer("_distribution_parameters", observations)
            distribution = self._distribution(get_backend("np"), **parameters)
        else:
            with self.backend.no_grad():
                distribution = self(self.backend.tensors(observations))
        actions = distribution.mode if deterministic else distribution.sample(rng)
        b = distribution.backend
        return b.numpy(actions), tree.copy(b.arrays(distribution.info)) if with_info else {}

    def actor(self) -> "Policy":
        """The fastest policy that acts as this one does now.

        For a built-in MLP that is its NumPy twin, which is valid until the next call. For CNNs
        and for policies with code of their own it is the policy itself.
        """
        if self.backend_name == "np" or not self.is_built_in:
            return self
        if "_twin" not in vars(self):
            has_twin = not (self._is_convolutional() or self.portability_obstacle())
            vars(self)["_twin"] = self.to_backend("np") if has_twin else None
        twin = vars(self)["_twin"]
        if twin is None:
            return self
        for name, array in twin.named_variables().items():
            array[...] = self.backend.numpy(operator.attrgetter(name)(self))
        return twin

    @abc.abstractmethod
    def _distribution(self, backend: Backend, **parameters: Tensor) -> Distribution:
        """This policy's distribution, from the `parameters` of one on any back end."""

    def _distribution_parameters(self, observations: Tree) -> dict[str, Tensor]:
        return dict(self(observations).parameters)

    def _is_convolutional(self) -> bool:
        return isinstance(self, Convolutional)
