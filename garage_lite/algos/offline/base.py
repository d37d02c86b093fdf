"""The base class that makes an off-policy algorithm learn from a dataset alone."""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Unpack

from garage_lite.algos.algorithm import Algorithm, Runner, update_obs_statistics
from garage_lite.algos.off_policy.base import BufferSettings, OffPolicyAlgorithm
from garage_lite.algos.offline.dataset_buffer import DatasetBuffer
from garage_lite.core import ConfigError, State, StepBatch, configurable
from garage_lite.core.adjustable import setting_types
from garage_lite.core.attributes import package_of
from garage_lite.core.hints import MayLearnOffline
from garage_lite.core.settings import Repeats, check

STEPS_PER_UPDATE = 100

#: The settings of off-policy algorithms that mean nothing offline, each with the reason.
ONLINE_SETTINGS = {
    **dict.fromkeys(("train_every", "min_buffer_size"), "no env is stepped"),
    **dict.fromkeys(("noise", "noise_std", "epsilon"), "nothing is explored"),
    **dict.fromkeys(("buffer_size", "replay_buffer"), "the buffer holds just the dataset"),
    "gradient_steps": "the run's `steps` are its gradient steps",
}


@configurable
class OfflineAlgorithm(OffPolicyAlgorithm, MayLearnOffline):
    """Takes gradient steps on minibatches of `dataset`. An epoch is `batch_size` of those steps.

    It has the hooks of the off-policy algorithms. To make one of those offline, list this class
    before it, as in `class CQL(OfflineAlgorithm, SAC)`. The argument of `update` is then the number
    of gradient steps so far, and each call takes `gradient_steps` more. Observation statistics are
    computed once, from the whole dataset.

    Attributes:
        steps_per_update: The most gradient steps in one compiled call, whose minibatches are drawn
            together. Schedules and replay priorities change only between calls.
    """

    steps_per_update: Repeats = STEPS_PER_UPDATE

    state_fields: ClassVar[tuple[str, ...]] = ("_steps_done", "_has_statistics")
    learns_only_offline: ClassVar[bool] = True
    if TYPE_CHECKING:
        buffer: DatasetBuffer = dataclasses.field(init=False)

    @classmethod
    def _check_class(cls) -> None:
        check_bases(cls)
        super()._check_class()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._steps_done = 0
        vars(self)["dataset"] = self.buffer.dataset

    @classmethod
    def settings_without_effect(cls) -> dict[str, str]:
        """The inherited settings that are refused offline, each with the reason."""
        online = (base for base in cls.__mro__ if not issubclass(base, OfflineAlgorithm))
        inherited = {name for base in online for name in setting_types(base)}
        return {name: why for name, why in ONLINE_SETTINGS.items() if name in inherited}

    def check_settings(self) -> None:
        unused = self.settings_without_effect()
        # `replay_buffer` leaves its default as soon as the algorithm has made its own buffer.
        reason = unused.pop("replay_buffer")
        if self.replay_buffer is not vars(self).get("buffer"):
            raise without_effect(type(self).__name__, "replay_buffer", reason)
        refuse_changed(self, unused)
        super().check_settings()

    def build_parts(self) -> None:
        super().build_parts()
        self._has_statistics = False

    def apply_setting(self, name: str) -> None:
        if name == "dataset":
            self.buffer.dataset = self.dataset
            self.dataset = self.buffer.dataset
        else:
            super().apply_setting(name)

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        if not self._has_own_constructor:
            arguments["buffer_size"] = self.buffer_size  # Not the buffer's, which is the dataset's.
        return arguments

    def settings(self) -> dict[str, Any]:
        unused = self.settings_without_effect()
        return {name: value for name, value in super().settings().items() if name not in unused}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        vars(self)["dataset"] = self.buffer.dataset

    # What the runner asks.

    def takes_env_steps(self) -> bool:
        return False

    def planned_gradient_steps(self, batch_size: int) -> int:
        return batch_size

    def count_gradient_steps(self) -> int:
        return self._steps_done

    def check_ready(self) -> None:
        self.buffer.load(self._own_info_keys)

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            most = min(self.steps_per_update, self.buffer.most_minibatches(self.minibatch_size))
            for n_steps in update_sizes(runner.batch_size, most):
                self.learn_offline(n_steps, runner.progress)
            self.log_metrics()

    def learn_offline(self, n_steps: int, progress: float = 0.0) -> None:
        """Take `n_steps` gradient steps, in one call of `update`.

        `progress` is the share of the run that is done, from 0 to 1. Schedules follow it.
        """
        n_steps = check("n_steps", n_steps, Repeats)
        self.run_progress = progress
        self._take_dataset()
        usual = self.gradient_steps
        try:
            vars(self)["gradient_steps"] = n_steps  # An assignment would be refused.
            self.update(self._steps_done)
        finally:
            vars(self)["gradient_steps"] = usual
        self._steps_done += n_steps

    def learn(self, steps: StepBatch, progress: float = 0.0) -> NoReturn:
        raise ConfigError(
            f"{type(self).__name__} learns from its dataset alone: call learn_offline(n_steps)."
        )

    def make_replay_buffer(self, **settings: Unpack[BufferSettings]) -> DatasetBuffer:
        return DatasetBuffer(
            self.env_spec, dataset=self.dataset, info_keys=self._own_info_keys, **settings
        )

    def _check_dataset(self) -> None:
        """Do nothing, since `DatasetBuffer` checks the dataset as it reads it."""

    def _take_dataset(self) -> None:
        self.check_ready()
        if not self._has_statistics:
            for observations in self.buffer.observations_in_parts():
                update_obs_statistics(observations, *self.trained_networks())
            self._has_statistics = True


def check_bases(cls: type) -> None:
    """Refuse a subclass of `OfflineAlgorithm` with unsuitable or misordered bases."""
    name = cls.__name__
    bases = cls.__mro__
    ours = [base for base in bases if package_of(base) == "garage_lite"]
    offline = next(base for base in ours if issubclass(base, OfflineAlgorithm))
    for base in ours:
        if not issubclass(base, Algorithm) or base in offline.__mro__:
            continue
        if not issubclass(base, OffPolicyAlgorithm) and not inspect.isabstract(base):
            raise ConfigError(
                f"{name} cannot extend both {offline.__name__} and {base.__name__}, which has no "
                "replay buffer. Take an off-policy base, such as SAC, TD3 or DQN."
            )
        is_online = issubclass(base, OffPolicyAlgorithm) and not issubclass(base, OfflineAlgorithm)
        if is_online and bases.index(base) < bases.index(offline):
            raise ConfigError(
                f"{name} has {base.__name__} before {offline.__name__} among its bases, and so "
                f"would be built as an online algorithm. Put {offline.__name__} first."
            )
    # Without the decorator, a class has the fields and the constructor of its first base alone.
    own = {field.name for field in dataclasses.fields(cls)}
    first = next(base for base in bases if "__dataclass_fields__" in vars(base))
    for base in bases[bases.index(first) :]:
        if base not in first.__mro__ and not own.issuperset(setting_types(base)):
            raise ConfigError(
                f"{name} lacks the settings of its base {base.__name__}. Write @configurable, "
                "from garage_lite.core, above the class that joins the bases."
            )


def update_sizes(n_steps: int, most: int) -> Iterator[int]:
    """Split `n_steps` into parts of at most `most`: 250 and 100 give 100, 100 and 50."""
    return (min(most, n_steps - done) for done in range(0, n_steps, most))


def refuse_changed(algorithm: Algorithm, reasons: dict[str, str]) -> None:
    """Raise if one of these settings is not at its default."""
    defaults = {field.name: field.default for field in dataclasses.fields(algorithm)}
    for name, reason in reasons.items():
        if getattr(algorithm, name) != defaults[name]:
            raise without_effect(type(algorithm).__name__, name, reason)


def without_effect(algorithm: str, name: str, reason: str) -> ConfigError:
    """The error for a setting that means nothing offline."""
    return ConfigError(
        f"{name} would have no effect, as {algorithm} learns from a dataset and {reason}. "
        "Leave it out."
    )
