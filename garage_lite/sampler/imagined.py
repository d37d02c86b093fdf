"""Rollouts in a learned model."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.components import DynamicsModel
from garage_lite.components.dynamics.flat_tensors import flatten, unflatten
from garage_lite.components.dynamics.model import StepNoise
from garage_lite.core import (
    Backend,
    ConfigError,
    EnvSpec,
    EpisodeBatch,
    Score,
    State,
    StepBatch,
    StepType,
    Tensor,
    configurable,
    tree,
)
from garage_lite.core.protocols import PolicyLike
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Fraction, RowCount, Span
from garage_lite.core.tree import Tree
from garage_lite.envs.tensor.env import Outcome, TensorEnv
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.env_group import EnvGroup
from garage_lite.sampler.local import LocalSampler
from garage_lite.sampler.rollouts.acting import where_rows
from garage_lite.sampler.rollouts.tensor_group import TensorGroup
from garage_lite.sampler.task_actors import acting_by_task, checked_rows
from garage_lite.sampler.worker import Worker

_MAX_REWARD = 1e12  # Its square still fits a float32.


@configurable
class ImaginedSampler(LocalSampler):
    """Samples from a dynamics model in place of an env. Each rollout starts from a real state.

    If a step diverges, its rollout stays in the state that it was in, and gets the worst real
    reward. If the model has `n_elites`, only those members of its ensemble take part.

    Attributes:
        n_envs: The number of rollouts that run side by side.
        horizon: Rollouts are cut off after so many steps.
        first_share: The share that starts from the first state of an episode, while the model
            holds any. The rest start from any state.
        fixed_members: Give rollout i to member i modulo their number. By default each row and
            step gets a member at random.
    """

    env: DynamicsModel = field(kw_only=False)
    n_envs: RowCount | None = None  # A rollout is only a row of the model's input.
    horizon: Span = 100
    first_share: Fraction = 0.0
    fixed_members: bool = False

    @property
    def n_diverged(self) -> int:
        """How many steps have diverged."""
        return self._group.n_diverged

    def obtain_member_episodes(
        self, policy: PolicyLike, param_values: ArrayLike | None = None
    ) -> list[EpisodeBatch]:
        """One batch of new rollouts for each member of the ensemble, stepped by it alone.

        The members share the `n_envs` rollouts equally.

        Args:
            param_values: A row like `policy.get_param_values()` for each member. By default the
                policy acts with its own weights for all of them.
        """
        group, n_members = self._group, len(self.env.elites)
        n_each, n_left = divmod(group.n_envs, n_members)
        if n_left:
            raise ConfigError(
                f"n_envs ({group.n_envs}) must be a multiple of the model's {n_members} members, "
                "so that each gets as many rollouts."
            )
        self.restart()
        with group.member_by_member():
            if param_values is None:
                steps = self.obtain_steps(policy, group.n_envs * self.horizon)
            else:
                steps = self._steps_by_member(policy, param_values, [n_each] * n_members)
        self.restart()
        spec = EnvSpec(self.spec.observation_space, self.spec.action_space, self.horizon)
        spans = (slice(k * n_each, (k + 1) * n_each) for k in range(n_members))
        return _first_episodes(spec, steps, spans)

    def close(self) -> None:
        """There is nothing to release."""

    def _new_group(self) -> EnvGroup:
        if not isinstance(self.env, DynamicsModel):
            kind = type(self.env).__name__
            raise ConfigError(f"ImaginedSampler takes a dynamics model first, not a {kind}.")
        self._group = _ModelGroup(self.env, self)
        return self._group

    def _steps_by_member(
        self, policy: PolicyLike, param_values: ArrayLike, sizes: list[int]
    ) -> StepBatch:
        rows = checked_rows(policy, param_values, len(sizes), "member")

        def collect(worker: Worker, actor: Actor) -> tuple[StepBatch, list[Score]]:
            with acting_by_task(actor, sizes, rows) as by_member:
                return worker.steps(by_member, n_rows=self.horizon)

        (steps,) = self._gather("collect_with", policy, [{"function": collect}])
        self.total_env_steps += len(steps)
        return steps


def _first_episodes(spec: EnvSpec, steps: StepBatch, spans: Iterable[slice]) -> list[EpisodeBatch]:
    """The episode with which each env began, in a batch for each span of envs."""
    ends, lengths = steps.ends, steps.ends.argmax(0) + 1
    step_types = np.select(
        [steps.terminals, ends, steps.timesteps == 0],
        [StepType.TERMINAL, StepType.TIMEOUT, StepType.FIRST],
        StepType.MID,
    )
    columns = {
        "observations": steps.observations,
        "actions": steps.actions,
        "rewards": steps.rewards,
        "step_types": step_types.astype(np.int8),
    }
    last = tree.index(steps.next_observations, (lengths - 1, np.arange(steps.n_envs)))
    batches = []
    for span in spans:
        envs, times = np.nonzero(np.arange(len(ends)) < lengths[span, None])
        batches.append(
            EpisodeBatch(
                env_spec=spec,
                last_observations=tree.index(last, span),
                lengths=lengths[span],
                env_infos={},
                agent_infos={},
                **tree.index(columns, (times, span.start + envs)),
            )
        )
    return batches


class _Noise(NamedTuple):
    """The noise of one imagined step. `members` and `seed` serve a model with its own `step`."""

    of_model: StepNoise
    worst_reward: Tensor
    members: Tensor
    seed: Tensor


class _ModelEnv(TensorEnv):
    """A dynamics model as a tensor env, whose states are flattened observations.

    `_ModelGroup` draws the noise of its steps, because that depends on the sampler's settings.
    """

    def __init__(self, model: DynamicsModel) -> None:
        self._model = model

    def draw_start_noise(self, rng: np.random.Generator, n: int, first_share: float = 0.0) -> Tree:
        rows = self._model.data.rows
        chosen = rng.integers(len(rows.rewards), size=n)
        if first_share and len(firsts := np.flatnonzero(rows.timesteps == 0)):
            is_first = rng.random(n) < first_share
            chosen[is_first] = rng.choice(firsts, is_first.sum())
        return rows.observations[chosen]

    def transition(self, b: Backend, states: Tensor, actions: Tree, noise: _Noise) -> Outcome:
        model = self._model
        with np.errstate(all="ignore"):
            if type(model).step is DynamicsModel.step:
                taken = flatten(b, model.env_spec.action_space, actions)
                following, rewards, terminals = model._sample(b, states, taken, noise.of_model)
            else:
                rng = np.random.default_rng(int(noise.seed))
                observations = self.observe(b, states)
                following, rewards, terminals = model.step(
                    observations, actions, noise.members, rng
                )
        is_sane = b.all(b.is_finite(following), -1) & (b.abs(rewards) < _MAX_REWARD)
        return Outcome(
            where_rows(b, is_sane, following, states),
            b.where(is_sane, rewards, noise.worst_reward),
            terminals & is_sane,
            {"diverged": ~is_sane},
        )

    def observe(self, b: Backend, states: Tensor) -> Tree:
        return unflatten(b, self._model.env_spec.observation_space, states)


class _ModelGroup(TensorGroup):
    state_fields = ("n_diverged",)

    env: _ModelEnv

    def __init__(self, model: DynamicsModel, settings: ImaginedSampler) -> None:
        spec = model.env_spec
        spec = EnvSpec(spec.observation_space, spec.action_space, settings.horizon)
        super().__init__(_ModelEnv(model), spec, settings.n_envs or 1)
        self._model, self._settings = model, settings
        self.n_diverged = 0
        self._is_member_by_member = False

    @contextlib.contextmanager
    def member_by_member(self) -> Iterator[None]:
        """A scope in which the first member steps the first share of the rollouts, and so on."""
        self._is_member_by_member = True
        try:
            yield
        finally:
            self._is_member_by_member = False

    def set_state(self, state: State) -> None:
        if "states" not in state:  # Older snapshots hold only observations and one generator.
            flat = self.spec.observation_space.flatten_n(state["observations"])
            other = np.random.default_rng(state["rng"]["state"]["state"]).bit_generator.state
            state = {
                **state,
                "states": np.float32(flat),
                "start_rng": state["rng"],
                "step_rng": other,
            }
        super().set_state(state)

    def _reset(self, seeds: Sequence[int]) -> None:
        if not len(self._model.data):
            raise ConfigError("Imagined rollouts start from real states: fit the model first.")
        super()._reset(seeds)

    def _program_key(self) -> object:
        return self._model

    def _runs_on(self, backend: Backend) -> bool:
        return backend.name == "np" or self._model._samples_on(backend)

    def _time_limit(self) -> int:
        return self._settings.horizon

    def _draw_start_noise(self, n: int) -> Tree:
        return self.env.draw_start_noise(self._start_rng, n, self._settings.first_share)

    def _draw_step_noise(self, n_rows: int) -> Tree:
        model, rng = self._model, self._step_rng
        worst = model.data.rows.rewards.min()
        all_members = (self._members() for _ in range(n_rows))
        return tree.stack(
            [_Noise(model._draw_noise(m, rng), worst, m, draw_seed(rng)) for m in all_members]
        )

    def _note_infos(self, infos: dict[str, Tensor]) -> None:
        self.n_diverged += int(infos["diverged"].sum())

    def _members(self) -> np.ndarray:
        """The member that steps each row. Equal shares spare the batched product any padding."""
        rows, elites, rng = np.arange(self.n_envs), self._model.elites, self._step_rng
        if self._is_member_by_member:
            return elites[rows * len(elites) // self.n_envs]
        if self._settings.fixed_members:
            return elites[rows % len(elites)]
        return rng.permutation(elites)[rng.permutation(rows) % len(elites)]
