"""The base of garage's neural baselines, and the translation of their arguments for fitting."""

from collections.abc import Mapping, Sequence

import numpy as np

from garage_lite import spaces
from garage_lite.algos.on_policy.solvers import QuasiNewton
from garage_lite.compat._core_spec import core_spec
from garage_lite.compat._on_policy import loss_columns, record_columns
from garage_lite.compat.np.baselines.baseline import Baseline, Path
from garage_lite.compat.tf._adam_steps import require_plain_adam
from garage_lite.compat.tf._layers import Settings
from garage_lite.compat.tf._module import Module
from garage_lite.compat.tf.optimizers._choice import solver_for
from garage_lite.compat.tf.optimizers.lbfgs_optimizer import LBFGSOptimizer
from garage_lite.compat.tf.optimizers.penalty_lbfgs_optimizer import PenaltyLBFGSOptimizer
from garage_lite.components.baselines import join_paths
from garage_lite.core import EnvSpec, new_generator, tree
from garage_lite.core.settings import Positive, check
from garage_lite.tf.native import TFModule

_WHOLE_BATCH = 10**9


class NeuralBaseline(Module, Baseline):
    """A network that fits itself with its own optimizer, and logs its losses under its name."""

    def __init__(self, core: TFModule, env_spec: EnvSpec, subsample_factor: float = 1.0) -> None:
        super().__init__(core)
        self._env_spec = env_spec
        self._subsample_factor = check("subsample_factor", subsample_factor, Positive)
        self._rng = new_generator()

    @property
    def env_spec(self) -> EnvSpec:
        return self._env_spec

    @property
    def recurrent(self) -> bool:
        return False

    def fit(self, paths: Sequence[Path]) -> None:
        if self._subsample_factor < 1:
            paths = [self._subsample(paths)]
        for name, variable in self.core.named_variables().items():
            if name.endswith("obs_count"):  # So that the statistics are those of this batch alone.
                variable.assign(0)
        progress = self.core.fit(paths)
        if progress is None:
            return
        before, after = progress
        record_columns(self, **loss_columns(before.loss, after.loss))
        if self.core.arguments().get("max_kl"):
            record_columns(self, MeanKL=after.divergence)

    def predict(self, paths: Path) -> np.ndarray:
        return self.core.predict(paths)

    def _subsample(self, paths: Sequence[Path]) -> Path:
        observations, returns = join_paths(self.core.env_spec.observation_space, paths)
        n_steps = len(returns)
        rows = self._rng.integers(n_steps, size=max(1, int(n_steps * self._subsample_factor)))
        return {"observations": tree.index(observations, rows), "returns": returns[rows]}


def spec_of_sequences(env_spec: EnvSpec, num_seq_inputs: int) -> EnvSpec:
    """A spec whose observation is `num_seq_inputs` of the env's, flattened and joined."""
    if num_seq_inputs == 1:
        return core_spec(env_spec)
    joined = spaces.Box(-np.inf, np.inf, (env_spec.observation_space.flat_dim * num_seq_inputs,))
    return EnvSpec(joined, env_spec.action_space, env_spec.max_episode_length)


def fit_settings(
    owner: NeuralBaseline,
    optimizer: type | None,
    optimizer_args: Mapping[str, object] | None,
    normalize_inputs: bool,
    normalize_outputs: bool,
    max_kl: float | None = None,
) -> Settings:
    """The settings of the core's `fit`."""
    usual = LBFGSOptimizer if max_kl is None else PenaltyLBFGSOptimizer
    solver = solver_for(owner, optimizer or usual, optimizer_args, max_kl)
    settings: Settings = {
        "normalize_obs": normalize_inputs,
        "normalized_obs_limit": None,
        "normalize_returns": normalize_outputs,
    }
    if isinstance(solver, QuasiNewton):
        settings |= {"fit_method": "lbfgs", "update_epochs": solver.max_iterations}
        if solver.max_divergence:
            settings["max_kl"] = solver.max_divergence
        return settings
    steps = require_plain_adam(owner, "optimizer", solver)
    return settings | {
        "lr": steps.optimizer["lr"],
        "update_epochs": steps.n_passes,
        "minibatch_size": steps.minibatch_episodes or _WHOLE_BATCH,  # For baselines, in steps.
    }
