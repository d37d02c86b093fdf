"""Acting, stepping and resetting in a tensor env, as one compiled loop."""

import contextlib
from typing import NamedTuple

from garage_lite.core import EnvSpec, Tensor, tree
from garage_lite.core.python_values import watching_reads
from garage_lite.core.tree import Tree
from garage_lite.envs.tensor.env import TensorEnv, explaining_faults, take_step
from garage_lite.sampler.rollouts.acting import (
    ActingNoise,
    Memories,
    TensorActing,
    cleared_at_ends,
    where_rows,
    within_bounds,
)
from garage_lite.sampler.rollouts.columns import Columns


class Carried(NamedTuple):
    """What one step hands to the next, with a row for each env."""

    states: Tree
    observations: Tree
    timesteps: Tensor
    memories: Memories


class Noise(NamedTuple):
    """Every env gets the noise for a new episode at every step, and uses it if its own ends."""

    acting: ActingNoise
    step: Tree
    start: Tree


class RolloutProgram:
    """A compiled rollout in a tensor env.

    Attributes:
        run: `run(carried, noise, time_limit)` takes a step for each row of the noise. It returns
            the last `Carried` and the stacked `Columns`.
    """

    def __init__(
        self, env: TensorEnv, spec: EnvSpec, acting: TensorActing, optimize: bool | None
    ) -> None:
        self._env, self._acting, self._spec = env, acting, spec
        self._backend = acting.policy.backend
        self.run = self._backend.compile_carrying_loop(self._step, optimize=optimize)

    def _step(self, carried: Carried, noise: Noise, time_limit: Tensor) -> tuple[Carried, Columns]:
        b, env = self._backend, self._env
        with b.no_grad():
            actions, memories = self._acting.act(
                carried.observations, carried.memories, noise.acting
            )
            taken = within_bounds(b, self._spec.action_space, actions)
            watching = contextlib.nullcontext() if b.name == "np" else watching_reads(env)
            with explaining_faults(env, b), watching:
                outcome = take_step(env, b, carried.states, taken, noise.step)
                starts = b.tensors(env.start(b, noise.start))
                reached, firsts = (env.observe(b, each) for each in (outcome.states, starts))
            reached, firsts = (
                self._cast_like(carried.observations, each) for each in (reached, firsts)
            )
            timesteps = carried.timesteps + 1
            ends = outcome.terminals | (timesteps >= time_limit)
            states, observations, counts = where_rows(
                b,
                ends,
                (starts, firsts, b.zeros_like(timesteps)),
                (outcome.states, reached, timesteps),
            )
            following = Carried(states, observations, counts, cleared_at_ends(b, ends, memories))
            return following, Columns(
                observations=carried.observations,
                actions=actions,
                rewards=outcome.rewards,
                terminals=outcome.terminals,
                ends=ends,
                timesteps=carried.timesteps,
                next_observations=reached,
                infos=outcome.infos or {},
            )

    def _cast_like(self, model: Tree, values: Tree) -> Tree:
        b = self._backend
        return tree.map_leaves(lambda like, x: b.cast_like(b.tensor(x), like), model, values)
