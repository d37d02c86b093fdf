"""A Gymnasium vector env as a group of envs, whichever way it resets."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from garage_lite.core import EnvError, EnvSpec, State, StateError, Tensor, protocols, tree
from garage_lite.core.tree import Tree
from garage_lite.envs import chain
from garage_lite.envs.hidden_masks import HiddenMaskWatch
from garage_lite.envs.observation_check import ObservationCheck
from garage_lite.envs.scores import IS_SUCCESS, SUCCESS
from garage_lite.envs.statistics import (
    Statistics,
    freeze_statistics,
    pool_statistics,
    read_statistics,
)
from garage_lite.envs.vector.batched import as_vector_env
from garage_lite.envs.vector.kept_chain import KeptChain
from garage_lite.envs.vector.processes import ProcessSubEnvs
from garage_lite.envs.vector.resets import (
    InfosByEnv,
    autoreset_mode,
    declared_mode,
    final_observation,
    final_observations,
    takes_reset_mask,
)
from garage_lite.envs.vector.scores import VectorRewardTap
from garage_lite.envs.vector.step_info import VecStepInfo
from garage_lite.envs.vector.sub_envs import LocalSubEnvs, SubEnvs, UnreachableSubEnvs
from garage_lite.sampler.env_group import Ending, EnvGroup, StepInfos
from garage_lite.sampler.infos import Info
from garage_lite.spaces.base import to_array

_T = TypeVar("_T")

#: A vector env's infos: a dict with an array for each key, or a list with a dict for each env.
VectorInfos: TypeAlias = protocols.Info | list[protocols.Info]

# How error messages name the source of a bad value.
STEP = "The vector env's step"
RESET = "The vector env's reset"
#: The prefix that tells the statistics of vector wrappers from those of the envs inside.
_VECTOR_KEY = "vector"


def vector_spec(env: VectorEnv) -> EnvSpec:
    env = as_vector_env(env)
    limit = getattr(env.spec, "max_episode_steps", None)
    return EnvSpec(env.single_observation_space, env.single_action_space, limit)


class VectorGroup(EnvGroup):
    """Steps a vector env, and evens out Gymnasium's three modes of resetting automatically."""

    state_fields = ("is_resetting",)

    def __init__(self, env: VectorEnv) -> None:
        env = as_vector_env(env)
        super().__init__(vector_spec(env), env.num_envs)
        self.env: VectorEnv = env.env if isinstance(env, VecStepInfo) else env
        self._mode = autoreset_mode(env)
        self.resets_late = self._mode is AutoresetMode.NEXT_STEP and not takes_reset_mask(env)
        self._chain = KeptChain(self.env, VectorRewardTap.find(self.env))
        self._sub_envs = _sub_envs_of(chain.base_env(self.env))
        self._check = ObservationCheck(self.spec.observation_space, self.spec.action_space)
        self._masks = HiddenMaskWatch(self.spec)
        #: What the env last returned, from a step or a reset, unless a state was set since.
        self._latest: tuple[Any, ...] | None = None

    def reset_info(self, env: int) -> Info:
        """All envs step together, so if this one has not stepped, the latest call reset it."""
        if self._latest is None:
            return super().reset_info(env)
        return InfosByEnv(self._latest[-1], self.n_envs).of_reset(env)

    def step(
        self, actions: Tree, active: Sequence[int] | None = None
    ) -> tuple[np.ndarray, list[Ending], StepInfos]:
        actions = tree.copy(self.spec.action_space.batch(actions))  # The env may change them.
        observations, *columns, raw_infos = self._step_env(actions)
        rewards, terminals, timeouts = self._read_columns(columns)
        infos = self._read_infos(raw_infos, STEP)
        is_real = ~self.is_resetting
        self._masks.at_step(raw_infos)
        ends = np.logical_or(terminals, timeouts) & is_real
        resets_in_step = self._mode is AutoresetMode.SAME_STEP
        self._set_observations(observations, STEP, needs_action=True if resets_in_step else ~ends)
        self._returns += np.where(is_real, rewards, 0.0)
        self.timesteps += is_real
        if self.info_totals.keys or infos.may_have(IS_SUCCESS, SUCCESS):
            for i in np.flatnonzero(is_real).tolist() if active is None else active:
                self._note_info(i, infos[i], bool(ends[i]))
        has_stray_final = not resets_in_step and final_observations(raw_infos) is not None
        if has_stray_final and declared_mode(self.env) is None:
            raise EnvError(
                f"{STEP} gave a final_obs, so the env resets within the step, but its metadata "
                "does not say so. Set its metadata['autoreset_mode'] to AutoresetMode.SAME_STEP."
            )
        endings = []
        for i in np.flatnonzero(ends).tolist():
            final = (
                self._final_observation(raw_infos, i)
                if resets_in_step
                else tree.index(self.observations, i)
            )
            endings.append(self._end_episode(i, bool(terminals[i]), final, infos[i]))
        rewards = np.array(rewards, np.float64)
        if self.resets_late:
            self.is_resetting = ends
        elif endings and not resets_in_step:
            infos = infos.copy()  # The reset may write into the same arrays.
            self._set_observations(self._reset_envs(ends), RESET, envs=ends)
        return rewards, endings, infos

    def close(self) -> None:
        self._sub_envs.before_close()
        with contextlib.suppress(AttributeError):  # ALE's has nothing to close.
            self.env.close()

    def for_each_env(self, function: Callable[..., _T], *args: object) -> list[_T]:
        """A vector env with no envs inside is taken as one env."""
        return self._sub_envs.each(_on_env, function, *args) or [function(self.env, *args)]

    def note_starting_values(self) -> None:
        self._chain.note_starting_values()
        self._sub_envs.each(KeptChain.note_starting_values)

    def note_from_snapshot(self) -> None:
        self._chain.note_from_snapshot()
        self._sub_envs.each(KeptChain.note_from_snapshot)

    def read_statistics(self) -> Statistics:
        own = {_VECTOR_KEY + key: each for key, each in read_statistics(self.env).items()}
        return own | pool_statistics(self._sub_envs.each(_on_env, read_statistics))

    def freeze_statistics(self, statistics: Statistics) -> None:
        inner = {k: v for k, v in statistics.items() if not k.startswith(_VECTOR_KEY)}
        own = {k.removeprefix(_VECTOR_KEY): v for k, v in statistics.items() if k not in inner}
        freeze_statistics(self.env, own)
        self._sub_envs.each(_on_env, freeze_statistics, inner)

    def classes(self) -> list[type]:
        envs = [self.env, *chain.attributes(self.env.unwrapped).get("envs", ())]
        return [type(layer) for env in envs for layer in chain.layers(env)]

    def get_state(self) -> State:
        parts = {"envs": self._sub_envs.get_state(), "vector_env": self._chain.get_state()}
        return {**super().get_state(), **parts, "resets": self._way_of_resetting()}

    def set_state(self, state: State) -> None:
        if state.get("resets") != self._way_of_resetting():
            raise StateError("This state is not of a vector env that resets as this one does.")
        self._latest = None
        self._chain.set_state(state["vector_env"])
        super().set_state(state)
        self._sub_envs.set_state(state["envs"], self.is_resetting)

    def _way_of_resetting(self) -> list[str | bool]:
        return [self._mode.value, self.resets_late]

    def _reset(self, seeds: Sequence[int]) -> None:
        self.note_starting_values()
        self._sub_envs.before_reset(seeds, self.is_resetting)
        observations, infos = self._run(functools.partial(self.env.reset, seed=seeds[0]))
        self._read_infos(infos, RESET)
        self._masks.at_reset(self.env, infos)
        self._set_observations(observations, RESET)

    def _step_env(self, actions: Tree) -> tuple[Any, ...]:
        returned = self._run(self.env.step, self._in_envs_form(actions))
        if not isinstance(returned, tuple | list) or len(returned) != 5:
            raise EnvError(
                f"{STEP} must return (observations, rewards, terminated, truncated, infos)."
            )
        return returned

    def _reset_envs(self, flags: Tensor) -> Tree:
        options = {"reset_mask": self._in_envs_form(flags)}
        return self._run(functools.partial(self.env.reset, options=options))[0]

    def _in_envs_form(self, values: Tree) -> Tree:
        """The values as the env takes them. `SimulatorGroup` turns them into tensors."""
        return values

    def _run(self, function: Callable[..., tuple[Any, ...]], *args: object) -> tuple[Any, ...]:
        """Call the env's `step` or `reset`, and remember what it returns."""
        if self._chain.tap is None:
            returned = self._sub_envs.run(function, *args)
        else:
            returned = self._sub_envs.run(self._chain.tap.run, function, *args)
        self._latest = returned
        return returned

    def _read_columns(
        self, columns: Sequence[object], convert: Callable[[object], Tensor] = to_array
    ) -> list[Tensor]:
        arrays = [convert(column) for column in columns]
        for name, array in zip(("rewards", "terminated", "truncated"), arrays, strict=True):
            if array.shape != (self.n_envs,):
                raise EnvError(
                    f"{STEP} gave {name} of shape {tuple(array.shape)}: give one for each of its "
                    f"{self.n_envs} envs."
                )
        return arrays

    def _read_infos(self, infos: VectorInfos, source: str) -> InfosByEnv:
        if not isinstance(infos, dict | list | Mapping):
            raise EnvError(f"{source} gave {infos!r} as its info: give a dict, if only {{}}.")
        return InfosByEnv(infos, self.n_envs)

    def _final_observation(self, infos: VectorInfos, env: int) -> Tree:
        final = final_observation(infos, env)
        self._check(final, f"{STEP}, as its final_obs,", (), False)
        return _as_arrays(self.observations, final)

    def _set_observations(
        self,
        observations: Tree,
        source: str,
        needs_action: bool | np.ndarray = True,
        envs: np.ndarray | None = None,
    ) -> None:
        """Check the observations, and keep them for all envs or for those that `envs` flags."""
        self._check(observations, source, (self.n_envs,), needs_action if envs is None else envs)
        arrays = _as_arrays(self.observations, observations)
        if envs is None:
            tree.assign(self.observations, ..., arrays)
        else:
            tree.assign(self.observations, envs, tree.index(arrays, envs))


def _sub_envs_of(base: VectorEnv) -> SubEnvs:
    if isinstance(base, SyncVectorEnv):
        return LocalSubEnvs(base)
    if isinstance(base, AsyncVectorEnv):
        return ProcessSubEnvs(base) if base.worker is None else UnreachableSubEnvs(base)
    return SubEnvs(base)


def _on_env(member: KeptChain, function: Callable[..., _T], *args: object) -> _T:
    return function(member.env, *args)


def _as_arrays(structure: Tree, values: Tree) -> Tree:
    """The values as NumPy arrays. They may be tensors, on any device."""
    return tree.map_leaves(lambda _, value: to_array(value), structure, values)
