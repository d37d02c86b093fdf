"""The loop that off-policy algorithms share."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypedDict, Unpack

import numpy as np

from garage_lite.algos.algorithm import Algorithm, Runner, update_obs_statistics
from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.noise import new_exploration
from garage_lite.components import Component
from garage_lite.core import (
    ConfigError,
    EpisodeBatch,
    Linear,
    StepBatch,
    StorageError,
    Tensor,
    configurable,
    tree,
)
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.errors import warn_caller
from garage_lite.core.naming import is_defined_with
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import (
    BatchSize,
    Count,
    Fraction,
    Natural,
    NonNegative,
    Positive,
    Repeats,
    RowCount,
    Span,
    check,
)
from garage_lite.core.tree import Tree
from garage_lite.datasets import Dataset
from garage_lite.replay_buffer import HER, ReplayBuffer, Transitions
from garage_lite.replay_buffer.device_copy import DeviceCopy, why_no_device_copy
from garage_lite.sampler import EpsilonGreedy, Exploration
from garage_lite.sampler.infos import check_keys

_BUFFER_SETTINGS = ("buffer_size", "prioritized", "priority_alpha", "her")


class BufferSettings(TypedDict, total=False):
    """The settings that an algorithm passes on to its `ReplayBuffer`."""

    buffer_size: int
    prioritized: bool
    priority_alpha: float
    her: HER | None


@configurable
class OffPolicyAlgorithm(Algorithm):
    """After every `train_every` env steps it takes `gradient_steps` steps on replayed minibatches.

    Attributes:
        replay_buffer: A buffer of your own. Its settings then replace `buffer_size`,
            `prioritized`, `priority_alpha` and `her`, which `ReplayBuffer` describes.
        buffer_on_device: Keep a copy of the buffer on the networks' device, and gather
            minibatches there. `prepare` then sees tensors.
        dataset: A local Minari dataset, by id or folder, that goes into the buffer as training
            starts. Its steps count towards `min_buffer_size`, but not as env steps.
        min_buffer_size: Until the buffer holds this many steps, the algorithm acts at random and
            does not learn. This is the warm-up.
        priority_beta: The exponent of the importance weights that correct for prioritised sampling.
            At 1 they correct it fully.
        n_steps: How many rewards a target sums before it bootstraps.
        reward_scale: Rewards are multiplied by this as they are replayed.
        train_every: The env steps between updates. They are counted over all envs together, so
            `n_envs` does not change the number of gradient steps for each env step.
    """

    replay_buffer: ReplayBuffer | None = None
    buffer_size: Count = 1_000_000
    buffer_on_device: bool = False
    min_buffer_size: Natural = 1_000
    prioritized: bool = False
    priority_alpha: NonNegative = 0.5
    priority_beta: Schedule = Linear(0.4, 1.0)
    her: HER | None = None
    n_steps: Span = 1
    discount: Fraction = 0.99
    reward_scale: Positive = 1.0
    minibatch_size: RowCount = 256
    train_every: Count = 1
    gradient_steps: Repeats = 1
    dataset: str | os.PathLike[str] | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("buffer", "_env_steps")
    transient_fields: ClassVar[tuple[str, ...]] = ("_device_copy",)

    def __post_init__(self) -> None:
        self._take_settings_of_buffer()
        super().__post_init__()
        self._env_steps = 0
        self._device_copy: DeviceCopy | None = None
        with self._setting_up():
            self._use_buffer()
        if not is_rebuilding():
            self._warn_of_unused_priority_settings()
            if self.dataset is not None:
                self._check_dataset()

    def check_settings(self) -> None:
        if isinstance(self.dataset, os.PathLike):
            self.dataset = os.fspath(self.dataset)
        super().check_settings()
        n_drawn = self.gradient_steps * self.minibatch_size
        check("gradient_steps * minibatch_size", n_drawn, BatchSize)
        if self.policy.memory_size:
            raise ConfigError(f"{type(self).__name__} cannot train a recurrent policy. Use PPO.")
        check_dataset_type(self.dataset)
        if self.replay_buffer is not vars(self).get("buffer"):
            self._take_settings_of_buffer()
        if self.min_buffer_size > self.buffer_size:
            raise ConfigError(
                f"min_buffer_size ({self.min_buffer_size}) exceeds buffer_size "
                f"({self.buffer_size}), so learning would never start."
            )
        if self.buffer_on_device:
            self._check_buffer_on_device(self.her)

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "replay_buffer":
            self._use_buffer()
        elif name in _BUFFER_SETTINGS:
            setattr(self.buffer, name, getattr(self, name))
        elif name == "buffer_on_device":
            self._device_copy = None
        elif name == "dataset":
            self._check_dataset()

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        if not self._has_own_constructor:
            arguments.update({name: getattr(self.buffer, name) for name in _BUFFER_SETTINGS})
            if self._made_buffer:
                arguments["replay_buffer"] = None  # The state holds it. Don't store it twice.
        return arguments

    def settings(self) -> dict[str, Any]:
        own = super().settings()
        return {
            **own,
            **{name: getattr(self.buffer, name) for name in own.keys() & _BUFFER_SETTINGS},
        }

    @property
    def is_warming_up(self) -> bool:
        """Whether the buffer still holds fewer than `min_buffer_size` steps."""
        return len(self.buffer) < self.min_buffer_size

    @property
    def needed_infos(self) -> bool | tuple[str, ...]:
        """The keys that `learn` needs in `env_infos`, for `info_keys` and HER. True means all."""
        own = self._own_info_keys
        for_her = () if self.buffer.her is None else self.buffer.her.needed_infos
        if for_her is True:
            return True
        return (*own, *(for_her or ()))

    def check_ready(self) -> None:
        super().check_ready()
        self._take_dataset()

    def train(self, runner: Runner) -> None:
        for _ in self._epochs(runner):
            n_left = runner.batch_size
            obtain_steps = runner.obtain_steps
            if infos := self.needed_infos:
                obtain_steps = functools.partial(obtain_steps, infos=infos)
            while n_left > 0:
                n_until_update = self.train_every - self._env_steps % self.train_every
                exploration = self.exploration(runner.progress)
                steps = obtain_steps(min(n_until_update, n_left), exploration=exploration)
                self.learn(steps, runner.progress)
                n_left -= len(steps)
            self.log_metrics()

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        """Store the steps, and call `update` once for every `train_every` of them.

        `progress` is the share of the run that is done, from 0 to 1. Schedules follow it.
        """
        self._take_dataset()
        self._compiled_methods.progress = progress
        n_missing = self.min_buffer_size - len(self.buffer)
        self.buffer.add(steps, **self._info_option())
        update_obs_statistics(tree.merge_leading(steps.observations), *self.trained_networks())
        # An update is due at each multiple of `train_every`, from the step that ends the warm-up.
        earliest = self._env_steps + max(n_missing, 1)
        vars(self)["_env_steps"] += len(steps)  # This skips the checks of `__setattr__`, for speed.
        first_due = earliest + -earliest % self.train_every
        for env_step in range(first_due, self._env_steps + 1, self.train_every):
            self.update(env_step)

    def exploration(self, progress: float) -> Exploration | None:
        """The exploration to use now: random actions during the warm-up, and then `explore()`."""
        self._take_dataset()
        self._compiled_methods.progress = progress
        return new_exploration(EpsilonGreedy, 1.0) if self.is_warming_up else self.explore()

    # The hooks.

    def make_replay_buffer(self, **settings: Unpack[BufferSettings]) -> ReplayBuffer:
        """Make the replay buffer. It is not called if you pass a `replay_buffer`."""
        return ReplayBuffer(self.env_spec, **settings)

    def explore(self) -> Exploration | None:
        """The exploration after the warm-up. With None, the policy's actions stay unchanged."""
        return None

    def update(self, env_step: int) -> None:
        """Take `gradient_steps` gradient steps. `env_step` is the number of env steps so far."""
        self.replay(self.gradient_step, self.gradient_steps)

    def sample(self, n_minibatches: int) -> Transitions:
        """Draw transitions, in arrays of shape (n_minibatches, minibatch_size, ...)."""
        source = self._buffer_copy() if self.buffer_on_device else self.buffer
        return self._sample_from(source, (n_minibatches, self.minibatch_size))

    def prepare(self, transitions: Transitions) -> Minibatch:
        """Scale the sampled transitions' rewards, and add `draw_noise`. It is not compiled."""
        observations, actions, rewards, discounts, following, weights, _, extras = transitions
        if self.reward_scale != 1:
            rewards = rewards * self.reward_scale
        noise = self.draw_noise(*rewards.shape)
        return Minibatch(
            observations, actions, rewards, discounts, following, weights, noise, extras
        )

    def draw_noise(self, n_minibatches: int, size: int) -> Tree:
        """The random numbers that `gradient_step` needs, with a row for each minibatch."""
        return None

    def gradient_step(self, batch: Minibatch) -> Loss:
        """Learn from one minibatch, and give the metrics and the TD errors. It is compiled."""
        raise NotImplementedError(f"{type(self).__name__} needs gradient_step or update.")

    # Tools for hooks.

    def trained_networks(self) -> list[Component]:
        """The networks that are trained, and whose observation statistics are updated.

        Target networks are not listed, since they copy weights and statistics from these.
        """
        return [self.policy]

    def replay(self, step: Callable[[Minibatch], Loss], n_minibatches: int) -> None:
        """Sample minibatches, run a compiled `step` such as `gradient_step` on each, and log it."""
        self.replay_on(step, self.sample(n_minibatches))

    def replay_on(self, step: Callable[[Minibatch], Loss], transitions: Transitions) -> None:
        """Like `replay`, on transitions that you supply, in the shape that `sample` gives."""
        loop = self._compiled_methods.get(step, lambda: self.compiled_loop(_as_tensors(step)))
        metrics, *td_errors = loop(self.prepare(transitions))
        if transitions.ids is not None:
            if not td_errors:
                raise ConfigError(
                    f"Prioritised replay needs the TD errors, but {type(self).__name__}'s loss "
                    "gives none: return Loss(value, td_errors=...), or set prioritized=False."
                )
            self.buffer.update_priorities(transitions.ids, np.abs(self.backend.numpy(*td_errors)))
        self.record_metrics(metrics)

    def _epochs(self, runner: Runner) -> Iterator[int]:
        """The run's epochs. MBPO overrides this to log its model's return at the start of each."""
        return runner.step_epochs()

    def _warn_of_unused_priority_settings(self) -> None:
        """It is only a warning, because released programs pass these without `prioritized`."""
        if self.buffer.prioritized or not self._made_buffer:
            return
        for name in ("priority_alpha", "priority_beta"):
            if getattr(self, name) != getattr(type(self), name):
                warn_caller(
                    f"{name} has no effect, since prioritized is off. Set prioritized=True, or "
                    f"leave {name} out."
                )

    def _check_dataset(self) -> None:
        """Check the dataset's metadata against the buffer. Its steps are read later."""
        if self.dataset == self.buffer.filled_from:
            return
        if self._env_steps or self.buffer.filled_from:
            raise ConfigError(
                "dataset cannot change once training has started or the replay buffer holds one. "
                "To go on with other data, start a new run with init_from and that dataset."
            )
        if self.dataset is not None:
            # A `restore` may follow, whose buffer holds the steps of a dataset that is gone.
            with contextlib.suppress(StorageError):
                Dataset(self.dataset).check_buffer(self.buffer)

    def _take_dataset(self) -> None:
        """Load the dataset into the buffer, unless the buffer has it already, as after a resume."""
        if self.dataset is None or self.dataset == self.buffer.filled_from:
            return
        if self._env_steps and len(self.buffer):  # The user has put in another, filled buffer.
            return

        def note(episodes: EpisodeBatch) -> None:
            if not self._env_steps:  # Otherwise this refills a new buffer with steps seen before.
                self._note_recorded_steps(episodes.to_steps())

        Dataset(self.dataset).fill(self.buffer, self._own_info_keys, note)
        self.buffer.filled_from = os.fspath(self.dataset)

    def _note_recorded_steps(self, steps: StepBatch) -> None:
        """Update the statistics from a dataset's steps, which do not pass through `learn`."""
        update_obs_statistics(tree.merge_leading(steps.observations), *self.trained_networks())

    def _check_buffer_on_device(self, her: HER | None) -> None:
        buffer_class = ReplayBuffer if self.replay_buffer is None else type(self.replay_buffer)
        reason = why_no_device_copy(self.env_spec, self.policy.backend, buffer_class)
        if her is not None:
            reason = "cannot go with her, whose rewards the env computes from arrays"
        if not is_defined_with(type(self), "_buffer_copy", "sample"):
            reason = f"cannot serve {type(self).__name__}, which has a `sample` of its own"
        if reason:
            raise ConfigError(f"buffer_on_device {reason}. Set buffer_on_device=False.")

    def _buffer_copy(self) -> DeviceCopy:
        if self.buffer.her is not None:  # It was assigned to the buffer itself.
            self._check_buffer_on_device(self.buffer.her)
        backend = self.policy.backend
        copy = self._device_copy
        if copy is None or not copy.is_of(self.buffer, backend):
            copy = self._device_copy = None  # Free the old copy first, as two may not fit.
            copy = self._device_copy = DeviceCopy(self.buffer, backend)
        return copy

    def _sample_from(
        self, buffer: ReplayBuffer | DeviceCopy, shape: tuple[int, int]
    ) -> Transitions:
        beta = self.scheduled("priority_beta")
        return buffer.sample(
            shape, discount=self.discount, n_steps=self.n_steps, beta=beta, **self._info_option()
        )

    @property
    def _own_info_keys(self) -> tuple[str, ...]:
        if self.info_keys is True:
            raise ConfigError("A replay buffer keeps chosen infos alone: name them in info_keys.")
        return check_keys("info_keys", self.info_keys or ())

    def _info_option(self) -> dict[str, Any]:
        """The keyword `info_keys` for the buffer, if needed. A user's buffer may not take it."""
        return {"info_keys": self._own_info_keys} if self.info_keys else {}

    def _take_settings_of_buffer(self) -> None:
        if self.replay_buffer is not None:
            self._require("replay_buffer", ReplayBuffer, "a garage_lite.replay_buffer.ReplayBuffer")
            vars(self).update(
                {name: getattr(self.replay_buffer, name) for name in _BUFFER_SETTINGS}
            )

    def _use_buffer(self) -> None:
        self._made_buffer = self.replay_buffer is None
        if self.replay_buffer is None:
            self.replay_buffer = self.make_replay_buffer(
                buffer_size=self.buffer_size,
                prioritized=self.prioritized,
                priority_alpha=self.priority_alpha,
                her=self.her,
            )
        self.buffer = self.replay_buffer

    def _replace_part(self, name: str, part: Any) -> None:
        if name == "buffer":
            self.replay_buffer = part
        else:
            super()._replace_part(name, part)


def check_dataset_type(dataset: object) -> None:
    """Refuse a value of the setting `dataset` that cannot name one."""
    if not isinstance(dataset, str | os.PathLike | None):
        raise ConfigError(
            f"dataset must be a Minari id or a folder, not a {type(dataset).__name__}. "
            "For a minari.MinariDataset, pass its id, or garage_lite.datasets.Dataset(it). "
            "garage_lite.datasets.write_dataset makes one from episodes or arrays."
        )


def checked_step(step: Callable[[Minibatch], Loss], batch: Minibatch) -> Loss:
    """Call a method such as `gradient_step`, and check that a user's override returned a `Loss`."""
    if not isinstance(result := step(batch), Loss):
        raise ConfigError(
            f"{getattr(step, '__qualname__', 'A gradient step')} must return a Loss, not "
            f"{type(result).__name__}. Take the step with `metrics = optimizer.minimize(...)`, and "
            'return garage_lite.algos.Loss(metrics["Loss"], metrics).'
        )
    return result


def _as_tensors(step: Callable[[Minibatch], Loss]) -> Callable[..., tuple[Metrics, ...]]:
    """Make the step return its metrics and TD errors, as a compiled loop cannot stack a `Loss`."""

    def unpacked(batch: Minibatch) -> tuple[Metrics | Tensor, ...]:
        result = checked_step(step, batch)
        if result.td_errors is None or batch.weights is None:
            return (result.metrics,)
        return result.metrics, result.td_errors

    return unpacked
