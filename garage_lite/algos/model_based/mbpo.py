"""Model-based policy optimisation."""

from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

from garage_lite.algos.algorithm import Runner
from garage_lite.algos.model_based.base import ModelBased
from garage_lite.algos.off_policy.sac import SAC
from garage_lite.core import ConfigError, StepBatch, configurable, tree
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import BufferSize, Count, Fraction, Natural, Repeats, RowCount, check
from garage_lite.replay_buffer import ReplayBuffer, Transitions


def _step_range(value: object) -> tuple[int, int]:
    if isinstance(value, list | tuple) and len(value) == 2:
        first, last = (check("Each of horizon_steps", step, Natural) for step in value)
        if first < last:
            return first, last
    raise ValueError("a first and a later env step, such as [25000, 155000]")


@configurable
class MBPO(ModelBased, SAC):
    """`SAC`, with most of each minibatch from short imagined rollouts that branch off real states.

    Model-based policy optimisation (Janner et al. 2019, arXiv:1906.08253). The losses and their
    hooks are `SAC`'s. In an imagined transition, the model predicts r and s':

        critic loss = Σ_i mean((Q_i(s, a) - y)²)
                  y = r + discount * (min_i Q'_i(s', u') - T log π(u'|s'))
        policy loss = mean(T log π(u|s) - min_i Q_i(s, u))

    Attributes:
        fit_every: The real steps between fits of the model. After each fit, it imagines
            `n_rollouts` rollouts.
        horizon: The length of those rollouts, rounded. It may grow as the model gets better.
        horizon_steps: The env steps at which a schedule of `horizon` begins and ends, however long
            the run is. By default they are the run's own first and last.
        imagined_buffer_size: Older imagined steps, from worse models and policies, are dropped.
        keep_fits: Keep only the rollouts from this many recent fits. The buffer then grows with the
            horizon, up to `imagined_buffer_size`.
        real_share: The share of each minibatch that is real.
    """

    fit_every: Count = 250
    n_rollouts: RowCount = 10_000
    horizon: Schedule = 1
    imagined_buffer_size: BufferSize = 100_000
    real_share: Fraction = 0.05
    gradient_steps: Repeats = 20
    horizon_steps: Annotated[Sequence[int], _step_range] | None = None
    keep_fits: Count | None = None

    takes_discrete_actions: ClassVar[bool] = False
    state_fields: ClassVar[tuple[str, ...]] = ("imagined_buffer", "_next_fit")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill_model_from_buffer()
        self.imagined_buffer = ReplayBuffer(self.env_spec, self._capacity(self._longest_horizon()))
        self._next_fit = 0  # The env step at which the model is fitted next.
        self._fit_period = self.fit_every  # The value of `fit_every` that `_next_fit` is based on.

    def check_settings(self) -> None:
        super().check_settings()
        if self.prioritized or self.her is not None:
            raise ConfigError("MBPO replays uniformly: leave out prioritized and her, or use SAC.")
        n_steps = self.n_rollouts * self._longest_horizon()
        if self.imagined_buffer_size < n_steps:
            raise ConfigError(
                f"imagined_buffer_size must hold n_rollouts times horizon, which is {n_steps}."
            )

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "imagined_buffer_size":
            self._resize_imagined_buffer(self._capacity(self.horizon_at(self._env_steps)))
        elif name == "fit_every":
            if self._next_fit:  # Before the first fit, there is nothing to reschedule.
                self._next_fit += self.fit_every - self._fit_period
            self._fit_period = self.fit_every
        elif name in ("replay_buffer", "dynamics"):
            self._fill_model_from_buffer()

    def _fill_model_from_buffer(self) -> None:
        """If the model has no data yet, give it the transitions that the replay buffer holds."""
        if len(self.buffer) and not len(self.dynamics.data):
            old = self.buffer.transitions()
            arrays = old.observations, old.actions, old.next_observations
            self.dynamics.add(*arrays, rewards=old.rewards, terminals=old.discounts == 0)

    def _note_recorded_steps(self, steps: StepBatch) -> None:
        super()._note_recorded_steps(steps)
        self.dynamics.add(steps)

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        self._take_dataset()  # First, so that the model drops the recorded steps before new ones.
        self.observe(steps)
        super().learn(steps, progress)

    def _epochs(self, runner: Runner) -> Iterator[int]:
        for epoch in super()._epochs(runner):
            self.record_imagined_return()
            yield epoch

    def update(self, env_step: int) -> None:
        if env_step >= self._next_fit:
            self._next_fit = env_step + self.fit_every
            self.fit_model()
            horizon = self.horizon_at(env_step)
            if self.imagined_buffer.n_envs not in (0, self.n_rollouts):  # n_rollouts has changed.
                with self._setting_up():
                    self.imagined_buffer = ReplayBuffer(self.env_spec, self._capacity(horizon))
            self._resize_imagined_buffer(self._capacity(horizon))
            self.imagined_buffer.add(self.imagine(self.n_rollouts, horizon))
            self.record_metrics({"Imagined/Horizon": horizon})
        super().update(env_step)

    def horizon_at(self, env_step: int) -> int:
        """The length of the rollouts that are imagined at this env step."""
        if self.horizon_steps is None:
            return self._horizon(self.run_progress)
        first, last = self.horizon_steps
        return self._horizon(min(max((env_step - first) / (last - first), 0), 1))

    def _horizon(self, progress: float) -> int:
        return max(1, round(value_at(self.horizon, progress)))

    def _longest_horizon(self) -> int:
        return max(self._horizon(0), self._horizon(1))

    def _capacity(self, horizon: int) -> int:
        if self.keep_fits is None:
            return self.imagined_buffer_size
        return min(self.keep_fits * self.n_rollouts * horizon, self.imagined_buffer_size)

    def _resize_imagined_buffer(self, size: int) -> None:
        if self.imagined_buffer.buffer_size != size:
            self.imagined_buffer.buffer_size = size

    def sample(self, n_minibatches: int) -> Transitions:
        n_real = round(self.real_share * self.minibatch_size)
        real = self._sample_from(self.buffer, (n_minibatches, n_real))
        shape = n_minibatches, self.minibatch_size - n_real
        return tree.concatenate([real, self._sample_from(self.imagined_buffer, shape)], axis=1)
