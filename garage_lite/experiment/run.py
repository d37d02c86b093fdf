"""A run's parts, plan and counters, which together are what a snapshot holds."""

import math
from collections.abc import Sequence
from typing import Any, TypeGuard, cast

from garage_lite.algos.trainable import AlgorithmLike
from garage_lite.core import (
    ConfigError,
    Configurable,
    State,
    StateError,
    Stateful,
    configurable,
    seeding,
)
from garage_lite.core.former_states import parts_in_blueprint
from garage_lite.core.object_graph import ObjectGraph
from garage_lite.core.placement import Placement
from garage_lite.core.settings import Count, Natural
from garage_lite.core.state import is_stateful
from garage_lite.core.whole_state import WholeState
from garage_lite.envs.statistics import Statistics
from garage_lite.experiment import divergence
from garage_lite.experiment.plan import Plan
from garage_lite.sampler import EvaluationSampler, Sampler
from garage_lite.sampler.evaluation import check_policy_fits
from garage_lite.sampler.infos import check_keys


def is_algorithm(value: object) -> TypeGuard[AlgorithmLike]:
    """Whether a user's object has the two members that the runner needs."""
    return hasattr(value, "policy") and hasattr(value, "train")


@configurable
class Run(Configurable):
    """An algorithm and a sampler, with how long they are to train and how far they have got.

    The fields are the arguments of `LocalRunner.setup`.
    """

    algo: AlgorithmLike
    sampler: Sampler
    eval_env: Any = None
    eval_episodes: Natural = 0
    eval_gap: Count | None = None
    log_info: Sequence[str] = ()
    check_resume: bool = True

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
        "eval_sampler",
        "success_rate",
        "earlier_sizes",
    )

    def __post_init__(self) -> None:
        self.log_info = check_keys("log_info", self.log_info)
        super().__post_init__()
        self.eval_sampler = EvaluationSampler(self.eval_env, self.sampler)
        # The keys of `log_info` that were seen, or warned about.
        self.info_keys_met: set[str] = set()
        self._may_have_statistics = True
        self.success_rate: float | None = None  # None until an episode reports success or failure.

        # What gives and takes the algorithm's state. `attach` usually makes it a `WholeState`.
        self._algo: AlgorithmLike | WholeState = self.algo
        # The parts of a plain algorithm, which old snapshots stored apart from its state.
        self._former_parts: dict[str, Any] | None = None
        self.is_set_up = True  # False if the parts were built from a snapshot, not by the user.
        self.placement = Placement()
        self.n_epochs = self.batch_size = self.epoch = 0
        self.earlier_sizes: Sequence[Sequence[int]] = []  # See `Plan.earlier`.
        self.seconds = 0.0
        self.average_return = math.nan
        self.best_evaluation = -math.inf
        self.is_stopped = False
        # The global generators' state from a snapshot. It is applied as the first epoch starts, so
        # that nothing drawn between restoring and training changes the run.
        self.pending_generators: State | None = None
        self.eval_seed = seeding.draw_seed(seeding.new_generator())

    def attach(self, runner: object) -> None:
        """Start to follow the algorithm's state, which may refer to the runner and its parts."""
        shared = {"runner": runner, "sampler": self.sampler}
        if hasattr(self.sampler.env, "step"):
            shared["env"] = self.sampler.env
        if not self._keeps_own_state:
            self._algo = WholeState(self.algo, shared, self._former_parts)

    def mark_start(self) -> None:
        """Record the algorithm's present settings and parts as the ones that the user set up.

        A restore compares with these, to tell an edit to the script from a change made in mid-run.
        """
        if isinstance(self._algo, WholeState) and not self.epoch:
            self._algo.mark_start()

    @property
    def _keeps_own_state(self) -> bool:
        """A user's class with a `get_state` of its own decides what is stored."""
        return is_stateful(self.algo) and not isinstance(self.algo, Stateful)

    @property
    def plan(self) -> Plan:
        return Plan(self.batch_size, self.earlier_sizes)

    def change_plan(self, n_epochs: int | None, batch_size: int | None) -> None:
        """Set a new total of epochs or a new batch size. If it refuses one, it changes neither."""
        plan = self.plan.resized(batch_size or self.batch_size, self.epoch)
        if n_epochs is not None and n_epochs < self.epoch:
            done = self.sampler.total_env_steps or plan.steps_in(self.epoch)
            raise ConfigError(
                f"The new total ({n_epochs} epochs, {plan.steps_in(n_epochs)} steps) is less "
                f"than is done already ({self.epoch} epochs, {done} steps)."
            )
        last_epoch = n_epochs or (self.epoch if self.is_stopped else self.n_epochs)
        if plan.batch_size != self.batch_size and last_epoch == self.epoch:
            raise ConfigError(
                f"This run has ended at epoch {self.epoch}, so no epoch would get the new "
                "batch_size. Give it a larger total too."
            )
        self.batch_size, self.earlier_sizes = plan
        if n_epochs is not None:
            self.n_epochs = n_epochs
            self.is_stopped = False

    @property
    def backend_name(self) -> str | None:
        """The policy's back end, or None for a user's own policy that names none."""
        return getattr(self.algo.policy, "backend_name", None)

    def env_statistics(self) -> Statistics:
        """The running statistics of the wrappers that normalise the training envs' observations."""
        statistics = self.sampler._read_statistics() if self._may_have_statistics else {}
        # Once it is clear that there are none, stop asking, which would restart the workers of a
        # closed sampler. That is clear only after a step, as the envs of tasks are made late.
        self._may_have_statistics = bool(statistics) or not self.sampler.total_env_steps
        return statistics

    def blueprint(self) -> dict[str, Any]:
        """The arguments that build this run again.

        For a user's plain algorithm they hold only its class, and its attributes go into the state.
        """
        arguments = self.arguments()
        if not is_stateful(self.algo):
            arguments["algo"] = {"class": type(self.algo)}
        return arguments

    @classmethod
    def from_blueprint(cls, arguments: dict[str, Any]) -> "Run":
        former_parts = None
        if type(plain := arguments["algo"]) is dict:
            arguments["algo"] = object.__new__(plain["class"])
            former_parts = parts_in_blueprint(plain) if "parts" in plain else None
        with seeding.isolated():
            run = cls(**arguments)
        run._former_parts = former_parts
        run.is_set_up = False
        return run

    def get_state(self) -> State:
        state = super().get_state()
        if self._keeps_own_state and isinstance(self.algo.policy, Stateful):
            # The user's own `get_state` may leave the policy out.
            state["policy"] = self.algo.policy.get_state()
        return state

    def set_state(self, state: State) -> None:
        try:
            if "policy" in state:  # Only a `Stateful` policy was stored so.
                cast(Stateful, self.algo.policy).set_state(state["policy"])
            added: State = {  # Older snapshots lack these.
                "eval_sampler": EvaluationSampler().get_state(),
                "success_rate": None,
                "earlier_sizes": [],
            }
            super().set_state({**added, **state})
        except KeyError as error:
            raise StateError(
                f"The snapshot lacks {error}: set up the same algorithm and parts as its run."
            ) from error

    def apply_pending_generators(self) -> None:
        if self.pending_generators is not None:
            seeding.set_global_state(self.pending_generators)
            self.pending_generators = None

    def check_parts(self) -> None:
        """Refuse an algorithm that is incomplete, or whose policy was built for another env."""
        if not is_algorithm(self.algo):
            kind = type(self.algo).__name__
            raise ConfigError(
                f"An algorithm needs `policy` and `train(runner)`; a {kind} lacks one."
            )
        check_policy_fits(self.algo.policy, self.sampler.spec)
        if self.eval_episodes:
            if self.eval_sampler.env is None:
                raise ConfigError("There is no env to evaluate in: name one, or eval_episodes=0.")
            self.eval_sampler.check_env()

    def check_weights(self) -> None:
        """Raise `NonFiniteError` if training has diverged."""
        graph = self._algo.graph() if isinstance(self._algo, WholeState) else ObjectGraph(self.algo)
        parts = graph.parts()
        divergence.check_weights(self.algo.policy, parts, when=f" by epoch {self.epoch}")
