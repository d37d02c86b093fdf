"""A tensor env as a group of envs."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from garage_lite.components import Policy
from garage_lite.core import Backend, EnvSpec, Score, State, StepBatch, Tensor, get_backend, tree
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.tree import Tree
from garage_lite.envs import GymEnv, chain
from garage_lite.envs.observation_check import ObservationCheck
from garage_lite.envs.scores import IS_SUCCESS, SUCCESS
from garage_lite.envs.tensor.checking import check_tensor_env
from garage_lite.envs.tensor.env import TensorEnv, take_step
from garage_lite.envs.vector.kept_chain import KeptChain
from garage_lite.envs.vector.resets import InfosByEnv
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.behaviour import Behaviour
from garage_lite.sampler.env_group import Ending, EnvGroup, RolloutRequest, StepInfos
from garage_lite.sampler.rollouts.acting import acting_for, acts_by_forward_pass, cached_on
from garage_lite.sampler.rollouts.columns import Columns, finish_rollout
from garage_lite.sampler.rollouts.program import Carried, Noise, RolloutProgram

_T = TypeVar("_T")

#: Wrappers that only check and count steps, which a rollout does for itself.
_PLAIN_LAYERS = (GymEnv, OrderEnforcing, PassiveEnvChecker, TimeLimit)
_NO_TIME_LIMIT = np.iinfo(np.int64).max


def is_plain_tensor_env(env: Any) -> bool:
    """Whether it is a tensor env with no wrapper, `step` or `reset` that a rollout would skip."""
    *wrappers, base = chain.layers(env)
    if not isinstance(base, TensorEnv) or base.render_mode == "human":
        return False
    return all(type(layer) in _PLAIN_LAYERS for layer in wrappers) and all(
        getattr(base, name).__module__.startswith("garage_lite.envs.tensor.")
        for name in ("reset", "step")
    )


class TensorGroup(EnvGroup):
    """Steps `n_envs` rows of one tensor env, whose states it keeps as NumPy arrays.

    `record` runs a whole rollout on the policy's back end, and `step` takes one step in NumPy.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("_states", "_start_rng", "_step_rng")

    def __init__(self, env: TensorEnv, spec: EnvSpec, n_envs: int, first_index: int = 0) -> None:
        super().__init__(spec, n_envs, first_index)
        self.env = env
        self._states: Tree = None
        self._start_rng, self._step_rng = np.random.default_rng(0).spawn(2)
        self._check = ObservationCheck(spec.observation_space, spec.action_space)

    def acts_on_tensors(self, policy: object, on_device: bool) -> bool:
        return acts_by_forward_pass(policy, self.spec) and self._runs_on(
            cast(Policy, policy).backend
        )

    def record(
        self, behaviour: Behaviour, actor: Actor, request: RolloutRequest
    ) -> tuple[StepBatch, list[Score]] | None:
        policy = cast(Policy, actor)  # As `acts_on_tensors` has checked.
        exploration, n_rows = request.exploration, request.n_rows
        acting = acting_for(policy, self.spec, self.n_envs, exploration)
        if not acting.is_possible:
            return None
        program = cached_on(
            policy,
            (id(self._program_key()), acting, request.optimize),
            lambda: RolloutProgram(self.env, self.spec, acting, request.optimize),
        )
        b = policy.backend
        memories = acting.memories_in(behaviour)
        carried, columns = program.run(
            Carried(self._states, self.observations, self.timesteps, memories),
            Noise(acting.draw_noise(behaviour.rng, n_rows, exploration), *self._draw_noise(n_rows)),
            np.int64(self._time_limit()),
        )
        last_observations = carried.observations
        carried = b.arrays(carried)
        self._states = tree.copy(carried.states)
        tree.assign((self.observations, self.timesteps, memories), ..., carried[1:])
        stays_on_device = request.on_device and b.name == "torch" and b.device != "cpu"
        if not stays_on_device or has_action_mask(self.spec):  # Masks are checked as arrays.
            columns, last_observations = self._on_host(b, columns), tree.copy(self.observations)
        self._note_infos(columns.infos)
        return finish_rollout(self, columns, last_observations, request.infos)

    def step(
        self, actions: Tree, active: Sequence[int] | None = None
    ) -> tuple[np.ndarray, list[Ending], StepInfos]:
        b, env = get_backend("np"), self.env
        step_noise, start_noise = b.tensors(tree.index(self._draw_noise(1), 0))
        outcome = take_step(env, b, self._states, b.tensors(actions), step_noise)
        self._states = tree.copy(outcome.states)
        infos = InfosByEnv(outcome.infos, self.n_envs)
        self._returns += outcome.rewards
        self.timesteps += 1
        ends = outcome.terminals | (self.timesteps >= self._time_limit())
        self._update_observations(~ends)
        self._note_infos(outcome.infos or {})
        if self.info_totals.keys or infos.may_have(IS_SUCCESS, SUCCESS):
            for i in range(self.n_envs) if active is None else active:
                self._note_info(i, infos[i], bool(ends[i]))
        endings = [
            self._end_episode(i, bool(outcome.terminals[i]), tree.index(self.observations, i), {})
            for i in np.flatnonzero(ends).tolist()
        ]
        if endings:
            tree.assign(self._states, ends, tree.index(env.start(b, start_noise), ends))
            self._update_observations()
        return outcome.rewards.astype(np.float64), endings, infos

    def close(self) -> None:
        self.env.close()

    def _reset(self, seeds: Sequence[int]) -> None:
        self.note_starting_values()
        b = get_backend("np")
        self._start_rng, self._step_rng = np.random.default_rng(seeds[0]).spawn(2)
        noise = b.tensors(self._draw_start_noise(self.n_envs))
        self._states = tree.copy(b.tensors(self.env.start(b, noise)))
        self._update_observations()

    def _program_key(self) -> object:
        """Groups that return the same object share their compiled rollouts."""
        return self.env

    def _runs_on(self, backend: Backend) -> bool:
        return True

    def _time_limit(self) -> int:
        return self.spec.max_episode_length or _NO_TIME_LIMIT

    def _draw_noise(self, n_rows: int) -> tuple[Tree, Tree]:
        """The noise of the steps and that of the starts, with a row for each step in time."""
        starts = self._draw_start_noise(n_rows * self.n_envs)
        return self._draw_step_noise(n_rows), self._by_time(starts, n_rows)

    def _draw_start_noise(self, n: int) -> Tree:
        return self.env.draw_start_noise(self._start_rng, n)

    def _draw_step_noise(self, n_rows: int) -> Tree:
        return self._by_time(self.env.draw_step_noise(self._step_rng, n_rows * self.n_envs), n_rows)

    def _by_time(self, noise: Tree, n_rows: int) -> Tree:
        return tree.map_leaves(lambda x: x.reshape(n_rows, self.n_envs, *x.shape[1:]), noise)

    def _note_infos(self, infos: dict[str, Tensor]) -> None:
        """A hook that gets the infos of each step or rollout, as arrays or tensors."""

    def _update_observations(self, needs_action: bool | np.ndarray = True) -> None:
        observations = self.env.observe(get_backend("np"), self._states)
        self._check(observations, self._source, (self.n_envs,), needs_action)
        tree.assign(self.observations, ..., observations)

    def _on_host(self, b: Backend, columns: Columns) -> Columns:
        """The columns as arrays, in the dtypes that a batch has if it is collected step by step."""
        columns = b.arrays(columns)
        if has_action_mask(self.spec) or not self._are_observations_floats:
            rows = tree.merge_leading(columns.observations)
            self._check(rows, self._source, (columns.rewards.size,))
        observations, following = (
            tree.map_leaves(lambda own, x: x.astype(own.dtype, copy=False), self.observations, each)
            for each in (columns.observations, columns.next_observations)
        )
        rewards = columns.rewards.astype(np.float64)
        return columns._replace(
            observations=observations, next_observations=following, rewards=rewards
        )

    @property
    def _are_observations_floats(self) -> bool:
        return all(leaf.dtype.kind == "f" for leaf in tree.leaves(self.observations))

    @property
    def _source(self) -> str:
        return f"{type(self.env).__name__}.observe"


class WrappedTensorGroup(TensorGroup):
    """Steps a user's tensor env. Its attributes stay reachable and are saved with the states."""

    def __init__(
        self,
        adapter: GymEnv,
        n_envs: int,
        first_index: int,
        make_another: Callable[[], GymEnv] | None,
    ) -> None:
        super().__init__(chain.base_env(adapter), adapter.spec, n_envs, first_index)
        check_tensor_env(self.env, self.spec)
        self._chain = KeptChain(adapter, None, make_another)

    def _time_limit(self) -> int:
        """The shortest limit of any wrapper, since that one would cut an episode off first."""
        limits = map(chain.time_limit, chain.layers(self._chain.env))
        return min(filter(None, limits), default=_NO_TIME_LIMIT)

    def for_each_env(self, function: Callable[..., _T], *args: object) -> list[_T]:
        """One result, since all rows belong to one env object."""
        return [function(self._chain.env, *args)]

    def note_starting_values(self) -> None:
        self._chain.note_starting_values()

    def note_from_snapshot(self) -> None:
        self._chain.note_from_snapshot()

    def classes(self) -> list[type]:
        return [type(self.env)]

    def get_state(self) -> State:
        return {**super().get_state(), "tensor_env": self._chain.get_state()}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._chain.set_state(state["tensor_env"])
