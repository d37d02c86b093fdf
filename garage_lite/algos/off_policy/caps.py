"""Soft actor-critic with penalties that make the actions smooth."""

from typing import ClassVar

from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.sac import SAC
from garage_lite.core import ConfigError, Tensor, configurable, tree
from garage_lite.core.settings import NonNegative
from garage_lite.core.tree import Tree
from garage_lite.replay_buffer import Transitions

#: Keeps the gradient of a distance finite where that is 0.
_LEAST_SQUARE = 1e-12


@configurable
class CAPS(SAC):
    """Conditioning for action policy smoothness (Mysore et al. 2021, arXiv:2012.06644).

    With μ the policy's most likely action and z standard normal, SAC's policy loss gains

        temporal_weight * mean(‖μ(s) - μ(s')‖)
        + spatial_weight * mean(‖μ(s) - μ(s + spatial_std z)‖)
    """

    temporal_weight: NonNegative = 0.0
    spatial_weight: NonNegative = 0.0
    spatial_std: NonNegative = 1.0

    takes_discrete_actions: ClassVar[bool] = False

    def check_settings(self) -> None:
        super().check_settings()
        space = self.env_spec.observation_space
        if self.spatial_weight and any(a.dtype.kind != "f" for a in tree.leaves(space.zeros())):
            raise ConfigError(f"spatial_weight needs observations of floats, not of {space}.")

    def prepare(self, transitions: Transitions) -> Minibatch:
        batch = super().prepare(transitions)
        if not self.spatial_weight:
            return batch
        nearby = tree.map_leaves(
            lambda values: values + self.spatial_std * self.normal_noise(*values.shape),
            transitions.observations,
        )
        return batch.with_extras(nearby_observations=nearby)

    def policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        """SAC's policy loss, plus the temporal and the spatial term of Mysore et al. 2021."""
        loss = Loss.of(super().policy_loss(batch))
        actions = self.policy(batch.observations).mode
        if self.temporal_weight:
            loss = loss.plus(self._distance(actions, batch.next_observations), self.temporal_weight)
        if self.spatial_weight:
            nearby = batch.extras["nearby_observations"]
            loss = loss.plus(self._distance(actions, nearby), self.spatial_weight)
        return loss

    def _distance(self, actions: Tensor, observations: Tree) -> Tensor:
        """mean(‖actions - μ(observations)‖)."""
        b = self.backend
        changes = actions - self.policy(observations).mode
        squares = b.sum(b.square(changes), tuple(range(1, len(changes.shape))))
        return b.mean(b.sqrt(squares + _LEAST_SQUARE))
