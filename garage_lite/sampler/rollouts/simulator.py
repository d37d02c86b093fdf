"""A vector env that computes with torch, such as a simulator on a GPU."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from garage_lite.components import Policy
from garage_lite.core import (
    Backend,
    ConfigError,
    EnvError,
    Score,
    State,
    StepBatch,
    Tensor,
    get_backend,
    tree,
)
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.backend import backend_holding, is_torch_tensor
from garage_lite.core.tree import Tree
from garage_lite.envs.scores import IS_SUCCESS, SUCCESS
from garage_lite.envs.vector.resets import final_observation, final_observations
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.behaviour import Behaviour
from garage_lite.sampler.env_group import RolloutRequest
from garage_lite.sampler.infos import Info, look_up_column
from garage_lite.sampler.rollouts.acting import (
    ActingNoise,
    Memories,
    TensorActing,
    acting_for,
    acts_by_forward_pass,
    cleared_at_ends,
    where_rows,
    within_bounds,
)
from garage_lite.sampler.rollouts.columns import Columns, finish_rollout
from garage_lite.sampler.vector_group import RESET, STEP, VectorGroup, VectorInfos


class SimulatorGroup(VectorGroup):
    """A vector env that gives torch tensors gets its actions as tensors, on the same device.

    If the policy is on that device too, a whole batch can stay there. With a vector env that gives
    arrays, this is a plain `VectorGroup`.

    Attributes:
        steps_since_reset: How many steps each env has taken since all were reset together.
    """

    def __init__(self, env: VectorEnv) -> None:
        # The newest observations, while they have not been copied into `observations`.
        self._on_device: Tree = None
        super().__init__(env)
        self._backend: Backend | None = None  # None unless the env gives tensors.
        self._takes_tensors: bool | None = None  # Not known before its first step.
        self._seed: int | None = None
        self.steps_since_reset = 0

    @property
    def observations(self) -> Tree:
        if self._on_device is not None:
            shown, self._on_device = self._on_device, None
            super()._set_observations(shown, STEP)
        return self._observations

    @observations.setter
    def observations(self, observations: Tree) -> None:
        self._observations, self._on_device = observations, None

    def gives_tensors(self) -> bool:
        """Whether the env gives torch tensors. To find out, it resets an env that is new."""
        if self._seed is None and self._backend is None:
            self.reset([0] * self.n_envs)
        return self._backend is not None

    def acts_on_tensors(self, policy: object, on_device: bool) -> bool:
        # The other ways of resetting, the masks' checks and the reward wrappers work on arrays.
        is_plain = self._mode is not AutoresetMode.NEXT_STEP and self._chain.tap is None
        if not (on_device and is_plain and acts_by_forward_pass(policy, self.spec)):
            return False
        backend = cast(Policy, policy).backend
        if backend.name != "torch" or has_action_mask(self.spec) or not self.gives_tensors():
            return False
        return backend_holding(backend.tensor(0.0)) is self._backend

    def record(
        self, behaviour: Behaviour, actor: Actor, request: RolloutRequest
    ) -> tuple[StepBatch, list[Score]] | None:
        policy = cast(Policy, actor)  # As `acts_on_tensors` has checked.
        exploration, n_rows = request.exploration, request.n_rows
        acting = acting_for(policy, self.spec, self.n_envs, exploration)
        if not acting.is_possible:
            return None
        b = policy.backend
        kept = acting.memories_in(behaviour)
        noise = b.tensors(acting.draw_noise(behaviour.rng, n_rows, exploration))
        shown = (
            b.tensors(tree.copy(self.observations)) if self._on_device is None else self._on_device
        )
        memories, timesteps = b.tensors(tree.copy((kept, self.timesteps)))
        rows = []
        with b.no_grad():
            for t in range(n_rows):
                row, shown, memories = self._step_on_device(
                    acting, shown, timesteps, memories, tree.index(noise, t), request
                )
                timesteps = (timesteps + 1) * ~row.ends
                rows.append(row)
        self._on_device = shown
        tree.assign((kept, self.timesteps), ..., b.arrays((memories, timesteps)))
        return finish_rollout(self, _stacked(b, rows, request), shown, request.infos)

    def get_state(self) -> State:
        device = None if self._backend is None else self._backend.device
        return {**super().get_state(), "device": device, "takes_tensors": self._takes_tensors}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._takes_tensors = state.get("takes_tensors", False)
        self._seed = 0
        if device := state.get("device"):
            try:
                self._backend = get_backend("torch", device)
            except ConfigError:  # No such device here, so the env's tensors are on the CPU too.
                self._backend = get_backend("torch")

    def _reset(self, seeds: Sequence[int]) -> None:
        self._seed = seeds[0]
        self._on_device = None
        self.steps_since_reset = 0
        super()._reset(seeds)

    def _set_observations(
        self,
        observations: Tree,
        source: str,
        needs_action: bool | np.ndarray = True,
        envs: np.ndarray | None = None,
    ) -> None:
        super()._set_observations(observations, source, needs_action, envs)
        if source == RESET:
            declared = tree.map_leaves(lambda _, given: given, self._observations, observations)
            tensors = [leaf for leaf in tree.leaves(declared) if is_torch_tensor(leaf)]
            self._backend = backend_holding(tensors[0]) if tensors else None

    def _in_envs_form(self, values: Tree) -> Tree:
        if self._backend is None:
            return values
        if self._takes_tensors is False:
            return self._backend.arrays(values)
        return self._backend.tensors(values)

    def _step_env(self, actions: Tree) -> tuple[Any, ...]:
        self.steps_since_reset += 1
        if self._backend is None or self._takes_tensors is not None:
            return super()._step_env(actions)
        try:
            result = super()._step_env(actions)
        except (AttributeError, TypeError):
            if self._backend.device != "cpu":
                raise
            # The env gives tensors but takes arrays. This was its first step, so reset and retry.
            self._takes_tensors = False
            self.env.reset(seed=self._seed)
            return super()._step_env(actions)
        self._takes_tensors = True
        return result

    def _step_on_device(
        self,
        acting: TensorActing,
        shown: Tree,
        timesteps: Tensor,
        memories: Memories,
        noise: ActingNoise,
        request: RolloutRequest,
    ) -> tuple[Columns, Tree, Memories]:
        """Take one step, and return its record, the next observations and the next memories.

        Everything is copied, since simulators write into the same tensors at every step.
        """
        b = acting.policy.backend
        actions, memories = acting.act(shown, memories, noise)
        taken = tree.map_leaves(_copy, within_bounds(b, self.spec.action_space, actions))
        observations, *columns, infos = self._step_env(taken)
        self._read_infos(infos, STEP)
        rewards, terminals, timeouts = map(_copy, self._read_columns(columns, b.tensor))
        terminals = terminals.bool()
        following = self._copy_like(shown, observations, STEP)
        ends = terminals | timeouts.bool()
        entries = _info_entries(b, infos, ends, self._info_keys(infos, request))
        if self._mode is AutoresetMode.SAME_STEP:
            reached = self._observations_before_reset(b, following, infos, ends)
        else:
            reached = following
            if ends.any():
                restarted = self._copy_like(shown, self._reset_envs(ends), RESET)
                following = where_rows(b, ends, restarted, reached)
        row = Columns(shown, actions, rewards.float(), terminals, ends, timesteps, reached, entries)
        return row, following, cleared_at_ends(b, ends, memories)

    def _observations_before_reset(
        self, b: Backend, shown: Tree, infos: VectorInfos, ends: Tensor
    ) -> Tree:
        """The observations that the steps led to, before any reset."""
        finals = final_observations(infos)
        source = f"{STEP}, as its final_obs,"
        if isinstance(finals, dict | tuple) or is_torch_tensor(finals):
            return where_rows(b, ends, self._copy_like(shown, finals, source), shown)
        if not ends.any():
            return shown
        reached = tree.map_leaves(_copy, shown)
        for env in b.numpy(ends).nonzero()[0].tolist():
            tree.assign(reached, env, b.tensors(final_observation(infos, env)))
        return reached

    def _copy_like(self, model: Tree, observations: Tree, source: str) -> Tree:
        """A copy of the observations in the dtypes of `model`.

        Only their shapes and kinds of number are checked, since their values are on the device.
        """
        b = cast(Backend, self._backend)

        def copy(like: Tensor, given: Tensor) -> Tensor:
            given = b.tensor(given)
            if given.shape != like.shape or (b.is_float(given) and not b.is_float(like)):
                self._check(observations, source, (self.n_envs,))
            return _copy(b.cast_like(given, like))

        try:
            return tree.map_leaves(copy, model, observations)
        except (LookupError, TypeError, ValueError):
            self._check(observations, source, (self.n_envs,))
            raise

    def _info_keys(self, infos: Any, request: RolloutRequest) -> list[str]:
        if not isinstance(infos, Mapping):
            raise EnvError(f"{STEP} gave tensors with a list of infos: give one dict of tensors.")
        asked = request.infos or ()
        if asked is True:
            asked = [key for key in infos if not key.startswith(("_", "final_"))]
        self.info_totals.seen_keys.update(infos)
        return [IS_SUCCESS, SUCCESS, *self.info_totals.keys, *asked]


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone()


def _info_entries(
    b: Backend, infos: Mapping[str, Any], ends: Tensor, keys: Sequence[str]
) -> dict[str, Tensor]:
    """Each entry with a row for every env, and under `_key` the envs that have it."""
    finals = infos.get("final_info")
    entries = {}
    for key in keys:
        own, has_own = _entry(b, infos, key, ends)
        final, has_final = _entry(b, finals if isinstance(finals, Mapping) else {}, key, ends)
        if final is not None:  # Where an episode has ended, the other entry is the reset's.
            others = b.zeros_like(final) if own is None else b.cast_like(own, final)
            own, has_own = where_rows(b, ends, (final, has_final), (others, has_own))
        if own is not None:
            entries[key], entries[f"_{key}"] = _copy(own), _copy(has_own)
    return entries


def _entry(b: Backend, infos: Info, key: str, ends: Tensor) -> tuple[Tensor, Tensor]:
    """An entry's value for each env, and flags for the envs that have it.

    A single number counts for all envs. The value is None if the entry holds no numbers.
    """
    value, nowhere = look_up_column(infos, key), b.zeros_like(ends)
    is_array = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    if not (is_array or is_torch_tensor(value) or isinstance(value, int | float)):
        return None, nowhere
    value, flags = b.tensor(value), infos.get(f"_{key}")
    if not value.shape:
        value = b.broadcast_to(value, ends.shape)
    if len(value) != len(ends):
        return None, nowhere
    return value, ~nowhere if flags is None else b.tensor(flags).bool()


def _stacked(b: Backend, rows: list[Columns], request: RolloutRequest) -> Columns:
    """Stack the steps in time. An info entry that a step lacks is 0 there, and flagged missing."""
    models = {key: value for row in rows for key, value in row.infos.items()}
    infos = {
        key: b.stack([row.infos[key] if key in row.infos else b.zeros_like(model) for row in rows])
        for key, model in models.items()
    }
    for key in [] if isinstance(request.infos, bool) else request.infos:
        if key in infos and not infos[f"_{key}"].all():
            raise EnvError(
                f"info[{key!r}] is asked for in the batches, so every step must have it."
            )
    columns = tree.map_leaves(
        lambda *each: b.stack(each), *[row._replace(infos={}) for row in rows]
    )
    return columns._replace(infos=infos)
