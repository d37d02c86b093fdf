"""The base class of the built-in algorithms: settings, compiling, metrics and state."""

import abc
import collections
import dataclasses
import functools
import os
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import field
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from garage_lite.algos.compiled_methods import CompiledMethods, Function
from garage_lite.algos.compiler_choice import CompilerChoice
from garage_lite.algos.former_hooks import check_no_former_hooks
from garage_lite.algos.misnomers import check_new_attribute
from garage_lite.algos.namesakes import is_namesake, separate_namesakes
from garage_lite.algos.trainable import Trainable
from garage_lite.components import Component, Policy
from garage_lite.components.component import common_backend
from garage_lite.core import (
    Adjustable,
    Backend,
    ConfigError,
    EnvSpec,
    EpisodeBatch,
    NonFiniteError,
    State,
    StepBatch,
    Tensor,
    configurable,
    get_backend,
    new_generator,
    tabular,
    tree,
    whole_state,
)
from garage_lite.core.adjustable import setting_types
from garage_lite.core.backend import Precision, check_precision
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.env_spec import check_env_spec, check_same_spaces
from garage_lite.core.object_graph import SCALARS
from garage_lite.core.schedules import Schedule
from garage_lite.core.teams import refuse_team
from garage_lite.core.tree import Tree
from garage_lite.sampler import Exploration, Sampler
from garage_lite.sampler.infos import InfoChoice

#: Settings with such common names that an older subclass may use them for something else (see
#: `namesakes`). The annotation tells our field from a subclass's field of the same name.
_COMMON_NAMES = {"precision": Precision, "dataset": str | os.PathLike[str] | None}


class Runner(Protocol):
    """The members of `LocalRunner` that an algorithm's `train` uses."""

    @property
    def batch_size(self) -> int: ...

    @property
    def progress(self) -> float: ...

    @property
    def n_epochs(self) -> int: ...

    @property
    def total_env_steps(self) -> int: ...

    @property
    def planned_env_steps(self) -> int: ...

    @property
    def steps_done(self) -> int: ...

    @property
    def epoch(self) -> int: ...

    @property
    def folder(self) -> Path | None: ...

    @property
    def sampler(self) -> Sampler: ...

    def step_epochs(self) -> Iterator[int]: ...

    def obtain_steps(
        self,
        batch_size: int | None = None,
        *,
        exploration: Exploration | None = None,
        infos: InfoChoice | None = None,
        on_device: bool = False,
    ) -> StepBatch: ...

    def obtain_episodes(
        self,
        itr: int | None = None,
        batch_size: int | None = None,
        *,
        n_episodes: int | None = None,
        deterministic: bool = False,
        exploration: Exploration | None = None,
    ) -> EpisodeBatch: ...

    def stop(self) -> None: ...

    def save(self) -> None: ...


@configurable
class Algorithm(Adjustable, Trainable, abc.ABC):
    """The base of the built-in algorithms. Your own needs only `policy` and `train(runner)`.

    Snapshots keep every attribute, including those that a subclass adds. You can assign a setting
    during a run, as in `algo.lr = 1e-4`, and it takes effect from then on.

    Attributes:
        compile: How to compile the update. None is the back end's default. False helps when
            debugging, and True uses torch's compiler or XLA. See `optimize` at `Backend.compile`.
        auto_compile: While `compile` is None, let a long run on torch switch to torch's compiler if
            that will save time.
        precision: "bfloat16" computes the update's dense layers and convolutions in that format, on
            hardware that has it. The weights stay float32.
        init_from: A run's folder or policy file to start from. `runner.setup` copies its weights
            and statistics into this algorithm's networks.
    """

    env_spec: EnvSpec = field(kw_only=False)
    policy: Policy = field(kw_only=False)
    compile: bool | None = None
    auto_compile: bool = True
    precision: Precision = "float32"
    init_from: str | os.PathLike[str] | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("_policy", "_rng")
    fixed_settings: ClassVar[tuple[str, ...]] = ("env_spec", "init_from")
    #: The arguments that are trained networks. Assigning one of them calls `build_parts` again.
    network_names: ClassVar[tuple[str, ...]] = ("policy",)
    #: Whether it trains the agents of a `TeamEnv`. Other algorithms refuse such an env.
    trains_teams: ClassVar[bool] = False
    #: If the algorithm refuses `precision="bfloat16"`, the reason that its error message gives.
    _why_only_float32: ClassVar[str] = ""
    #: The metrics that are not averaged over an epoch, each with the function that is used instead.
    _metric_reductions: ClassVar[Mapping[str, Callable[[np.ndarray], float]]] = {}

    if not TYPE_CHECKING:  # A type checker that saw these would accept any argument and attribute.

        def __new__(cls, *args: object, **kwargs: object) -> Self:
            # Both steps need the finished class, and must come before the generated constructor.
            # `__init_subclass__` runs too early: before `@configurable` adds the fields, and
            # before an unpickled class gets its members.
            cls._check_class()
            separate_namesakes(cls)
            return super().__new__(cls, *args, **kwargs)

        def __setattr__(self, name: str, value: object) -> None:
            """Warn of a misnamed setting, and recompile the methods that read the old value."""
            compiled = vars(self).get("_compiled_methods")
            if compiled is None:  # The constructor is still assigning the arguments.
                super().__setattr__(name, value)
                return
            if compiled.is_tracing:
                compiled.refuse_unless_python_runs(f"{name} is assigned")
            if name not in vars(self):
                check_new_attribute(self, name, value)
            old = vars(self).get(name)
            super().__setattr__(name, value)
            is_same = type(value) is type(old) and type(old) in (int, float, str) and value == old
            if not is_same:
                compiled.notice_assignment(name)
            if type(value) not in SCALARS and self._assigned is not None:
                self._follow_networks()

    @classmethod
    def _check_class(cls) -> None:
        """Raise `ConfigError` if no arguments could make this class work, as with wrong bases."""
        return

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        check_no_former_hooks(type(self))
        super().__post_init__()
        if not is_rebuilding():  # A stored run must open on any machine.
            self._check_precision()
        self._compiler_choice = CompilerChoice()
        self._rng = new_generator()
        self._metrics: dict[str, list[Tensor]] = collections.defaultdict(list)
        annotations = setting_types(type(self))
        schedule_names = [name for name in annotations if _is_schedule(annotations[name])]
        self._compiled_methods = CompiledMethods(self, schedule_names)
        with self._setting_up():
            self.build_parts()

    @functools.cached_property
    def backend(self) -> Backend:
        """The tensor functions of the policy's framework, on the policy's device."""
        # An evolution strategy also takes a user's policy that is no component.
        return getattr(self.policy, "backend", get_backend("np"))

    @abc.abstractmethod
    def train(self, runner: Runner) -> None:
        """Learn for each of `runner.step_epochs()`, and call `log_metrics` at the end of each."""

    def compile_choice(self) -> bool | None:
        is_automatic = self.compile is None and self.auto_compile and self.backend.device == "cpu"
        return True if is_automatic and self._compiler_choice.is_chosen else self.compile

    def consider_compiler(self, epochs_left: int) -> bool | None:
        if self.compile is not None or not self.auto_compile:
            return None
        choice, before = self._compiler_choice, self.compile_choice()
        choice.note_epoch(
            self.backend,
            steps=self.count_gradient_steps() or 0,
            epochs_left=epochs_left,
            ran_python=self._compiled_methods.take_ran_python(),
        )
        if self.compile_choice() != before:
            self._compiled_methods.forget()
        return choice.is_chosen

    # Settings and parts.

    def check_settings(self) -> None:
        if not self.trains_teams:
            refuse_team(type(self).__name__, self.env_spec)
        self._check_policy()
        for name, part in self._fields().items():
            if isinstance(spec := getattr(part, "env_spec", None), EnvSpec):
                check_same_spaces(f"The {name}", spec, self.spec_of_part(name))

    def spec_of_part(self, name: str) -> EnvSpec:
        """The spec that the network argument `name` must be built for. By default the env's."""
        return self.env_spec

    def build_parts(self) -> None:
        """Make the parts that depend on the networks, such as optimizers and target networks.

        It runs in the constructor, and again whenever one of `network_names` is assigned.
        """
        self._policy = whole_state.as_stateful(self.policy)

    def apply_setting(self, name: str) -> None:
        if name in self.network_names:
            vars(self).pop("backend", None)
            self.build_parts()
        if name == "precision":
            self._check_precision()
        if name in ("compile", "auto_compile", "precision"):
            self._compiled_methods.forget()

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        if self._has_own_constructor:
            return arguments
        for name in self._settings_with_namesakes:
            if setting_types(type(self))[name] == _COMMON_NAMES[name]:  # The argument is ours.
                arguments[name] = getattr(self, name)
        return arguments

    def _assign_setting(self, name: str, value: object) -> None:
        if name in self._settings_with_namesakes:
            vars(self)[name] = value
            self._remember_assignment(name)
        else:
            super()._assign_setting(name, value)

    def _follow_networks(self) -> None:
        """Called after an object, which may be a network, is assigned to any attribute."""
        return

    # Tools for hooks.

    @property
    def run_progress(self) -> float:
        """The share of the run that was done at the last `learn`. Schedules follow it."""
        return self._compiled_methods.progress

    @run_progress.setter
    def run_progress(self, progress: float) -> None:
        self._compiled_methods.progress = progress

    def scheduled(self, name: str) -> float | Tensor:
        """The present value of a setting of type `Schedule`. In a compiled method, a tensor."""
        return self._compiled_methods.scheduled(name)

    def compiled(self, method: Callable[..., Tree]) -> Callable[..., Tree]:
        """A compiled version of one of this algorithm's methods. See `Backend.compile`.

        Write `self.compiled(self.my_step)(batch)` at each use, since the result is cached. If you
        assign an attribute that the method reads, the method is compiled again.
        """
        return self._compiled_by(self.backend.compile, method)

    def compiled_loop(self, method: Callable[..., Tree]) -> Callable[..., Tree]:
        """Like `compiled`, for a step to repeat over minibatches. See `Backend.compile_loop`."""
        return self._compiled_by(self.backend.compile_loop, method)

    def minibatch_rows(self, n_rows: int, rows_each: float, n_passes: int = 1) -> np.ndarray:
        """Shuffle the numbers below `n_rows` into equal minibatches of about `rows_each`.

        The result has the shape (minibatches of all passes, size of a minibatch). If the numbers do
        not divide evenly, each pass leaves out a random few.
        """
        count = min(n_rows, max(1, round(n_rows / rows_each)))
        passes = np.stack([self._rng.permutation(n_rows) for _ in range(n_passes)])
        return passes[:, : n_rows - n_rows % count].reshape(count * n_passes, -1)

    def normal_noise(self, *shape: int) -> np.ndarray:
        """Standard normal noise from the algorithm's generator, to pass into a compiled method."""
        return self._rng.standard_normal(shape, np.float32)

    def record_metrics(self, metrics: Mapping[str, Tensor]) -> None:
        """Add numbers, arrays or tensors to this epoch's metrics. Tensors stay on their device."""
        if self._compiled_methods.is_tracing:
            raise ConfigError(
                "record_metrics is called in a compiled method, whose Python does not run at every "
                "step. Return Loss(value, metrics) from it instead."
            )
        for name, value in metrics.items():
            self._metrics[name].append(value)

    def take_metrics(self) -> dict[str, float]:
        """The mean of each metric that was recorded since the last call."""
        collected = self.backend.arrays(dict(self._metrics))  # From a GPU, in one copy.
        self._metrics = collections.defaultdict(list)
        means = {}
        for name, values in collected.items():
            reduce = self._metric_reductions.get(name, np.mean)
            means[name] = value = float(reduce(np.concatenate(tree.leaves(values), axis=None)))
            if not np.isfinite(value):
                raise NonFiniteError(
                    f"{type(self).__name__} diverged: its {name} is {value}. Try a lower lr, "
                    "or scale down the env's rewards and observations."
                )
        return means

    def log_metrics(self) -> None:
        """Write the results of `take_metrics` into this epoch's row of the log."""
        for name, value in sorted(self.take_metrics().items()):
            tabular.record(name, value)

    # State.

    def get_state(self) -> State:
        # A copy gets its settings as arguments, so the state need not hold them. That does not work
        # for a subclass with its own `__init__`, which may take other arguments.
        in_arguments = set() if self._has_own_constructor else set(setting_types(type(self)))
        in_arguments -= set(self._settings_with_namesakes)
        state = whole_state.with_unnamed(self, super().get_state, in_arguments)
        if self._compiler_choice.is_chosen is not False:
            state["compiler_choice"] = dataclasses.asdict(self._compiler_choice)
        return state

    def set_state(self, state: State) -> None:
        whole_state.set_unnamed(self, state)
        super().set_state(state)
        before = self.compile_choice()
        # The key is missing if the run decided against the compiler, or predates `auto_compile`.
        stored = state.get("compiler_choice", {"is_chosen": False})
        self._compiler_choice = CompilerChoice(**stored)
        if self.compile_choice() != before:
            self._compiled_methods.forget()

    @property
    def _settings_with_namesakes(self) -> list[str]:
        """The `_COMMON_NAMES` that this subclass uses for something of its own."""
        return [name for name in _COMMON_NAMES if is_namesake(type(self), name)]

    def _check_precision(self) -> None:
        if self.precision == "bfloat16" and self._why_only_float32:
            raise ConfigError(
                f"{type(self).__name__} cannot use precision='bfloat16', since "
                f"{self._why_only_float32}. Leave it at 'float32'."
            )
        check_precision(self.backend, self.precision)

    @property
    def _has_own_constructor(self) -> bool:
        return "_constructor_call" in vars(self)

    def _fields(self) -> dict[str, Any]:
        """The present value of each declared field, even if a subclass has its own `__init__`."""
        return {name: getattr(self, name, None) for name in setting_types(type(self))}

    def _compiled_by(self, compiler: Callable[..., Function], method: Function) -> Function:
        def make() -> Callable[..., Tree]:
            methods = self._compiled_methods
            return methods.compile(
                methods.noting_runs(method), lambda f: compiler(f, optimize=self.compile_choice())
            )

        return self._compiled_methods.get((compiler, method), make)

    def _compiled_for_any_rows(self, method: Callable[..., Tree]) -> Callable[..., Tree]:
        """Like `compiled`, but one compilation serves batches of every length."""
        compiler = self.backend.compile_any_rows
        return self._compiled_methods.get(
            method, lambda: self._compiled_methods.compile(method, compiler)
        )

    def _check_policy(self) -> None:
        self._require("policy", Policy, "a policy from garage_lite.torch or garage_lite.tf")
        networks = {name: getattr(self, name) for name in self.network_names}
        common_backend(type(self).__name__, **dict(tree.named_leaves(networks)))

    def _require(self, name: str, kind: type | UnionType, expected: str) -> None:
        """Refuse the argument `name` unless it is a `kind`, which `expected` puts into words."""
        part = getattr(self, name)
        if not isinstance(part, kind):
            raise ConfigError(
                f"{type(self).__name__}'s {name} must be {expected}, not a {type(part).__name__}."
            )


def update_obs_statistics(observations: Tree, *networks: object) -> None:
    """Update the running statistics of `normalize_obs`, in the networks that keep any."""
    for network in networks:
        if isinstance(network, Component):
            network.update_obs_statistics(observations)


def _is_schedule(annotation: object) -> bool:
    if isinstance(annotation, str):  # Under `from __future__ import annotations`.
        return "Schedule" in annotation
    return annotation == Schedule or Schedule in typing.get_args(annotation)
