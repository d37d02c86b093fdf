"""Everything that a snapshot holds."""

import math
from typing import Any

import numpy as np

from garage_lite.components import Component
from garage_lite.core import (
    ConfigError,
    Configurable,
    EnvSpec,
    NonFiniteError,
    State,
    StateError,
    configurable,
    seeding,
    tree,
)
from garage_lite.core.foreign_state import ForeignState, as_stateful
from garage_lite.core.settings import Count, Natural
from garage_lite.sampler import Sampler
from garage_lite.sampler.env_source import is_recipe, new_env


@configurable
class Run(Configurable):
    """An algorithm and a sampler, with the plan for them and how far it has got."""

    algo: Any
    sampler: Sampler
    eval_env: Any = None
    eval_episodes: Natural = 0
    eval_gap: Count | None = None

    state_fields = (
        "_algo",
        "sampler",
        "n_epochs",
        "batch_size",
        "epoch",
        "seconds",
        "average_return",
        "best_evaluation",
        "is_stopped",
        "eval_seed",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._algo: Any = self.algo
        self.n_epochs = self.batch_size = self.epoch = 0
        self.seconds = 0.0
        self.average_return = math.nan
        self.best_evaluation = -math.inf
        self.is_stopped = False
        # The global generators' state from a snapshot. It is applied as the first epoch starts, so
        # that nothing drawn between restoring and training changes the run.
        self.pending_generators: State | None = None
        self.eval_seed = seeding.draw_seed(seeding.new_generator())

    def attach(self, runner: Any) -> None:
        """Start to follow the algorithm's state, which may refer to the runner and its parts."""
        shared = {"runner": runner, "sampler": self.sampler}
        if hasattr(self.sampler.env, "step"):
            shared["env"] = self.sampler.env
        self._algo = as_stateful(self.algo, shared)

    @property
    def backend_name(self) -> str | None:
        return getattr(self.algo.policy, "backend_name", None)

    @property
    def env_to_evaluate_on(self) -> Any:
        return self.sampler.env if self.eval_env is None else self.eval_env

    def blueprint(self) -> dict[str, Any]:
        """What builds it again. Of a user's plain algorithm, the state holds all but the parts."""
        arguments = self.arguments()
        if isinstance(self._algo, ForeignState):
            arguments["algo"] = {"class": type(self.algo), "parts": self._algo.parts}
        return arguments

    @classmethod
    def from_blueprint(cls, arguments: dict[str, Any]) -> "Run":
        if isinstance(plain := arguments["algo"], dict):
            arguments["algo"] = algo = object.__new__(plain["class"])
            vars(algo).update(plain["parts"])
        with seeding.isolated():
            return cls(**arguments)

    def set_state(self, state: State) -> None:
        try:
            super().set_state(state)
        except KeyError as error:
            raise StateError(
                f"The snapshot lacks {error}: set up the same algorithm and parts as its run."
            ) from error

    def check_parts(self) -> None:
        """Refuse an algorithm that is incomplete, or whose policy was built for another env."""
        if not (hasattr(self.algo, "policy") and hasattr(self.algo, "train")):
            kind = type(self.algo).__name__
            raise ConfigError(
                f"An algorithm needs `policy` and `train(runner)`; a {kind} lacks one."
            )
        check_policy_fits(self.algo.policy, self.sampler.spec)
        if self.eval_episodes and not is_recipe(self.env_to_evaluate_on):
            new_env(self.env_to_evaluate_on).close()  # Fail now, not at the first evaluation.

    def check_weights(self) -> None:
        parts = [self.algo.policy, *getattr(self.algo, "__dict__", {}).values()]
        for part in parts:
            if isinstance(part, Component):
                for name, variable in part.named_variables().items():
                    if not np.isfinite(part.backend.numpy(variable)).all():
                        raise NonFiniteError(
                            f"Training diverged by epoch {self.epoch}: {name} of {part.name} is "
                            "not finite. Nothing was saved from it. Try a lower lr."
                        )


def check_policy_fits(policy: Any, spec: EnvSpec) -> None:
    built = getattr(policy, "env_spec", None)
    if not isinstance(built, EnvSpec):
        return
    if built.action_space != spec.action_space or _layout(built) != _layout(spec):
        raise ConfigError(
            f"The policy was built for {built}, but the env is {spec}. "
            "Use a policy that was built from this env's spec."
        )


def _layout(spec: Any) -> dict[str, tuple[int, ...]]:
    """Shapes alone, since a vector env's spec cannot say that its boxes are images."""
    return {name: leaf.shape for name, leaf in tree.named_leaves(spec.observation_space.zeros())}
