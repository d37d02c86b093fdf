"""A Gymnasium vector env as a group of envs, whichever way it resets."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from garage_lite.core import EnvError, EnvSpec, State, StateError, tree
from garage_lite.core.tree import Tree
from garage_lite.envs import chain
from garage_lite.envs.vector.resets import InfosByEnv, autoreset_mode, takes_reset_mask
from garage_lite.envs.vector.step_info import VecStepInfo
from garage_lite.sampler.env_group import Ending, EnvGroup


def vector_spec(env: VectorEnv) -> EnvSpec:
    limit = getattr(env.spec, "max_episode_steps", None)
    return EnvSpec(env.single_observation_space, env.single_action_space, limit)


class VectorGroup(EnvGroup):
    def __init__(self, env: VectorEnv) -> None:
        super().__init__(vector_spec(env), env.num_envs)
        self.env: Any = env.env if isinstance(env, VecStepInfo) else env
        self._mode = autoreset_mode(env)
        self.resets_late = self._mode is AutoresetMode.NEXT_STEP and not takes_reset_mask(env)

    def step(
        self, actions: Tree, active: Sequence[int] | None = None
    ) -> tuple[np.ndarray, list[Ending], Any]:
        actions = self.spec.action_space.batch(actions)
        observations, rewards, terminals, timeouts, raw_infos = self.env.step(actions)
        self._show(observations)
        infos = InfosByEnv(raw_infos, self.n_envs)
        self._returns += np.where(self.is_resetting, 0.0, rewards)
        self.timesteps += ~self.is_resetting
        ends = np.logical_or(terminals, timeouts) & ~self.is_resetting
        endings = []
        for i in np.flatnonzero(ends).tolist():
            is_reset = self._mode is AutoresetMode.SAME_STEP
            final = raw_infos["final_obs"][i] if is_reset else tree.index(observations, i)
            endings.append(self._end(i, bool(terminals[i]), final, infos[i]))
        if self.resets_late:
            self.is_resetting = ends
        elif endings and self._mode is not AutoresetMode.SAME_STEP:
            restarted, _ = self.env.reset(options={"reset_mask": ends})
            tree.assign(self.observations, ends, tree.index(restarted, ends))
        return np.asarray(rewards, np.float64), endings, infos

    def close(self) -> None:
        with contextlib.suppress(AttributeError):  # ALE's has nothing to close.
            self.env.close()

    def classes(self) -> list[type]:
        envs = [self.env, *chain.attributes(self.env.unwrapped).get("envs", ())]
        return [type(layer) for env in envs for layer in chain.layers(env)]

    def get_state(self) -> State:
        raise StateError("A Gymnasium vector env cannot give its state.")

    def _reset(self, seeds: Sequence[int]) -> None:
        self._show(self.env.reset(seed=seeds[0])[0])

    def _show(self, observations: Tree) -> None:
        def store(own: np.ndarray, given: Any) -> None:
            if np.shape(given) != own.shape:
                raise EnvError(
                    f"The vector env gave observations of shape {np.shape(given)}, "
                    f"but declares {own.shape}."
                )
            own[...] = given

        tree.map_leaves(store, self.observations, observations)
