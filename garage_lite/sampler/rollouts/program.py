"""Acting, stepping and resetting in a tensor env, as one compiled loop."""

import contextlib
from collections.abc import Hashable
from typing import NamedTuple

from garage_lite.components import Policy
from garage_lite.core import EnvSpec, GarageLiteError, Tensor, tree
from garage_lite.core.python_values import watching_reads
from garage_lite.core.tree import Tree
from garage_lite.envs.tensor.env import TensorEnv, take_step
from garage_lite.sampler.exploration import Exploration
from garage_lite.sampler.rollouts.acting import (
    ActingNoise,
    Memories,
    TensorActing,
    forgetting,
    where_rows,
    within_bounds,
)
from garage_lite.sampler.rollouts.columns import Columns

#: A policy keeps this many programs, for its samplers' sizes and their explorations.
_MAX_PROGRAMS = 8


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
    """`run(carried, noise, time_limit)` gives the last `Carried` and the stacked `Columns`."""

    def __init__(
        self, env: TensorEnv, spec: EnvSpec, acting: TensorActing, optimize: bool | None
    ) -> None:
        self.env, self.acting, self._spec = env, acting, spec
        self._backend = acting.policy.backend
        self.run = self._backend.compile_carrying_loop(self._step, optimize=optimize)

    def _step(self, carried: Carried, noise: Noise, time_limit: Tensor) -> tuple[Carried, Columns]:
        b, env = self._backend, self.env
        with b.no_grad():
            actions, memories = self.acting.act(
                carried.observations, carried.memories, noise.acting
            )
            taken = within_bounds(b, self._spec.action_space, actions)
            try:
                with contextlib.nullcontext() if b.name == "np" else watching_reads(env):
                    outcome = take_step(env, b, carried.states, taken, noise.step)
                    starts = b.tensors(env.start(b, noise.start))
                    reached, firsts = (env.observe(b, each) for each in (outcome.states, starts))
            except Exception as error:  # A user's function may raise anything.
                if b.name != "np" and not isinstance(error, GarageLiteError):
                    error.add_note(
                        f"{type(env).__name__} failed on {b.name} tensors. A tensor env computes "
                        "with the functions of its back end `b`, and with `b.tensor(array)` for "
                        "constants. In place of `if` on a tensor, use `b.where`."
                    )
                raise
            reached, firsts = (self._like(carried.observations, each) for each in (reached, firsts))
            timesteps = carried.timesteps + 1
            ends = outcome.terminals | (timesteps >= time_limit)
            following = where_rows(
                b,
                ends,
                (starts, firsts, b.zeros_like(timesteps)),
                (outcome.states, reached, timesteps),
            )
            return Carried(*following, forgetting(b, ends, memories)), Columns(
                observations=carried.observations,
                actions=actions,
                rewards=outcome.rewards,
                terminals=outcome.terminals,
                ends=ends,
                timesteps=carried.timesteps,
                next_observations=reached,
                infos=outcome.infos or {},
            )

    def _like(self, model: Tree, values: Tree) -> Tree:
        b = self._backend
        return tree.map_leaves(lambda like, x: b.cast_like(b.tensor(x), like), model, values)


def program_for(
    policy: Policy,
    env: TensorEnv,
    spec: EnvSpec,
    n_envs: int,
    exploration: Exploration | None,
    optimize: bool | None,
) -> RolloutProgram:
    """The policy keeps it, so that it outlives a sampler and goes when the weights move."""
    programs: dict[Hashable, RolloutProgram] = policy._keep_prepared("rollouts", dict)
    key = env, n_envs, type(exploration), optimize, policy.has_built_in_forward
    if key not in programs:
        if len(programs) == _MAX_PROGRAMS:
            del programs[next(iter(programs))]
        acting = TensorActing(policy, spec, n_envs, exploration)
        programs[key] = RolloutProgram(env, spec, acting, optimize)
    return programs[key]
