"""Rollouts in a learned model."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from garage_lite.components import DynamicsModel
from garage_lite.core import ConfigError, EnvSpec, configurable, tree
from garage_lite.core.settings import Fraction, RowCount, Span
from garage_lite.core.tree import Tree
from garage_lite.sampler.env_group import Ending, EnvGroup
from garage_lite.sampler.local import LocalSampler

_MAX_REWARD = 1e12  # Its square still fits a float32.


@configurable
class ImaginedSampler(LocalSampler):
    """Takes a dynamics model for its env. Each of `n_envs` rollouts starts from a real state.

    A step that diverges leaves its rollout where it was, with the worst real reward.

    Attributes:
        horizon: Rollouts are cut off after so many steps.
        first_share: The share that starts from the first state of an episode, while the model
            holds any. The rest start from any state.
        fixed_members: Give rollout i to member i modulo their number. By default each row and
            step gets a member at random.
    """

    n_envs: RowCount | None = None  # A rollout is only a row of the model's input.
    horizon: Span = 100
    first_share: Fraction = 0.0
    fixed_members: bool = False

    @property
    def n_diverged(self) -> int:
        """How many steps have diverged."""
        return self._group.n_diverged

    def close(self) -> None:
        """There is nothing to release."""

    def _new_group(self) -> EnvGroup:
        if not isinstance(self.env, DynamicsModel):
            kind = type(self.env).__name__
            raise ConfigError(f"ImaginedSampler takes a dynamics model first, not a {kind}.")
        self._group = _Rollouts(self.env, self)
        return self._group


class _Rollouts(EnvGroup):
    state_fields = ("_rng", "n_diverged")

    def __init__(self, model: DynamicsModel, settings: ImaginedSampler) -> None:
        spec = model.env_spec
        spec = EnvSpec(spec.observation_space, spec.action_space, settings.horizon)
        super().__init__(spec, settings.n_envs or 1)
        self._model, self._settings = model, settings
        self._rng, self.n_diverged = np.random.default_rng(0), 0

    def step(
        self, actions: Tree, active: Sequence[int] | None = None
    ) -> tuple[np.ndarray, list[Ending], Any]:
        model, space = self._model, self.spec.observation_space
        with np.errstate(all="ignore"):
            following, rewards, terminals = model.step(
                self.observations, actions, self._members(), self._rng
            )
        is_sane = np.isfinite(following).all(1) & (abs(rewards) < _MAX_REWARD)
        tree.assign(self.observations, is_sane, tree.index(space.batch(following), is_sane))
        if not is_sane.all():
            rewards[~is_sane], terminals[~is_sane] = model.data.rows.rewards.min(), False
            self.n_diverged += int((~is_sane).sum())
        self._returns += rewards
        self.timesteps += 1
        ends = np.flatnonzero(terminals | (self.timesteps >= self._settings.horizon))
        endings = [
            self._end(i, bool(terminals[i]), tree.index(self.observations, i), {})
            for i in ends.tolist()
        ]
        if endings:
            self._start(ends)
        return rewards, endings, collections.defaultdict(dict)

    def close(self) -> None:
        """The model is the user's."""

    def _reset(self, seeds: Sequence[int]) -> None:
        if not len(self._model.data):
            raise ConfigError("Imagined rollouts start from real states: fit the model first.")
        self._rng = np.random.default_rng(seeds[0])
        self._start(np.arange(self.n_envs))

    def _start(self, envs: np.ndarray) -> None:
        rows = self._model.data.rows
        chosen = self._rng.integers(len(rows.rewards), size=len(envs))
        if self._settings.first_share and len(firsts := np.flatnonzero(rows.timesteps == 0)):
            is_first = self._rng.random(len(envs)) < self._settings.first_share
            chosen[is_first] = self._rng.choice(firsts, is_first.sum())
        starts = self.spec.observation_space.batch(rows.observations[chosen])
        tree.assign(self.observations, envs, starts)

    def _members(self) -> np.ndarray:
        """Equal shares, so that the batched product wastes nothing on padding."""
        rows, n_members = np.arange(self.n_envs), self._model.num_models
        if self._settings.fixed_members:
            return rows % n_members
        return self._rng.permutation(n_members)[self._rng.permutation(rows) % n_members]
