"""What model-based algorithms share: fitting the model, imagining steps, and logging its errors."""

import math
from dataclasses import field
from typing import ClassVar

import numpy as np

from garage_lite.algos.algorithm import Algorithm, update_obs_statistics
from garage_lite.components import Component, DynamicsModel
from garage_lite.components.component import common_backend
from garage_lite.core import EpisodeBatch, StepBatch, configurable, tabular
from garage_lite.core.seeding import draw_seed
from garage_lite.sampler import ImaginedSampler
from garage_lite.sampler.worker import share

_EPISODES_TO_IMAGINE = 20
#: More rows than this at once are slower, as each layer's output then leaves the CPU's caches.
_MAX_ROLLOUTS_AT_ONCE = 10_000


@configurable
class ModelBased(Algorithm):
    """An algorithm with a dynamics model, which also gives the rewards and the terminations."""

    dynamics: DynamicsModel = field(kw_only=False)

    state_fields: ClassVar[tuple[str, ...]] = ("dynamics",)

    def check_settings(self) -> None:
        self._require("dynamics", DynamicsModel, "an MLPDynamicsEnsemble or MLPDynamicsModel")
        super().check_settings()
        common_backend(type(self).__name__, policy=self.policy, dynamics=self.dynamics)

    def observe(self, steps: StepBatch) -> None:
        """Log the model's errors on these new real steps, then add them to its training data."""
        if self.dynamics.has_weights:
            error, reward_error = self.dynamics.errors_on(steps)
            self.record_metrics({"Model/NewDataError": error, "Model/RewardError": reward_error})
        self.dynamics.add(steps)

    def fit_model(self) -> None:
        """Train the model on all that it has observed."""
        self.record_metrics({"Model/Epochs": self.dynamics.fit()})

    def _update_statistics_from_real_steps(self, *networks: Component) -> None:
        """Update the networks' observation statistics from all stored real steps.

        This happens after each imagined batch, so new steps gain weight gradually. Counting each
        step once, as it arrives, would make the statistics jump, and the policy does not recover
        from that.
        """
        update_obs_statistics(self.dynamics.data.rows.observations, *networks)

    def _imagined_sampler(
        self,
        n_envs: int,
        horizon: int,
        *,
        first_share: float = 0.0,
        fixed_members: bool = False,
        seed: int | None = None,
    ) -> ImaginedSampler:
        new_seed = draw_seed(self._rng)  # Drawn even if unused, or seeded results would change.
        sampler = ImaginedSampler(
            self.dynamics,
            n_envs=n_envs,
            horizon=horizon,
            first_share=first_share,
            fixed_members=fixed_members,
            seed=new_seed if seed is None else seed,
        )
        sampler.optimize = self.compile_choice()
        return sampler

    def imagine(self, n_rollouts: int, horizon: int, first_share: float = 0.0) -> StepBatch:
        """The policy's steps in the model, from real states. See `ImaginedSampler`."""
        parts = []
        n_diverged = 0
        for n_envs in share(n_rollouts, math.ceil(n_rollouts / _MAX_ROLLOUTS_AT_ONCE)):
            sampler = self._imagined_sampler(n_envs, horizon, first_share=first_share)
            parts.append(sampler.obtain_steps(self.policy, n_envs * horizon))
            n_diverged += sampler.n_diverged
        self.record_metrics({"Imagined/DivergedShare": n_diverged / (n_rollouts * horizon)})
        return StepBatch.side_by_side(parts)

    def imagine_by_member(
        self,
        n_rollouts: int,
        horizon: int,
        first_share: float = 0.0,
        param_values: np.ndarray | None = None,
    ) -> list[EpisodeBatch]:
        """A batch of `n_rollouts` rollouts from each member of the ensemble.

        `param_values` has a row of policy weights for each member. By default the policy's own
        weights are used in all.
        """
        n_envs = n_rollouts * len(self.dynamics.elites)
        sampler = self._imagined_sampler(n_envs, horizon, first_share=first_share)
        episodes = sampler.obtain_member_episodes(self.policy, param_values)
        self.record_metrics({"Imagined/DivergedShare": sampler.n_diverged / (n_envs * horizon)})
        return episodes

    def record_imagined_return(self) -> None:
        """Log the policy's return in the model.

        Call it just before collecting, so that the log's real return is that of the same policy.
        """
        if self.dynamics.has_weights:
            longest = int(self.dynamics.data.rows.timesteps.max(initial=0)) + 1
            length = self.env_spec.max_episode_length or longest
            sampler = self._imagined_sampler(_EPISODES_TO_IMAGINE, length, first_share=1)
            scores = sampler.play(self.policy, _EPISODES_TO_IMAGINE)
            self.record_metrics(
                {"Imagined/AverageReturn": np.mean([score.value for score in scores])}
            )

    def log_metrics(self) -> None:
        super().log_metrics()
        if self.dynamics.has_weights:
            errors = self.dynamics.validation_errors[self.dynamics.elites]
            tabular.record("Model/ValidationError", float(errors.mean()))
