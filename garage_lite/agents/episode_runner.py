"""Collects trajectories with an agent, without learning."""

import dataclasses

from garage_lite.agents.as_policy import Acts, AgentPolicy
from garage_lite.agents.trajectory import Trajectory
from garage_lite.core import StepType, tree
from garage_lite.core.protocols import PolicyLike
from garage_lite.core.settings import Count, check
from garage_lite.sampler import LocalSampler
from garage_lite.sampler.actors import can_act
from garage_lite.sampler.env_source import EnvSources


class EpisodeRunner:
    """Collects trajectories of T steps when it is called as `runner(agent, env, T)`.

    Args:
        reset_on_call: Start new episodes at each call. If false, a call with the same env goes on
            where the last one stopped, so two calls of T give the steps of one of 2T.
        seed: Seeds the env. By default the one given to `make_vec_env`, or one from `set_seed`.
    """

    def __init__(self, reset_on_call: bool = True, *, seed: int | None = None) -> None:
        self.reset_on_call: bool = check("reset_on_call", reset_on_call, bool)
        self._seed = seed
        self._sampler: LocalSampler | None = None

    def __call__(self, agent: Acts | PolicyLike, env: EnvSources, T: int) -> list[Trajectory]:
        """Take T steps in an env, or in each env of a vector env.

        Args:
            agent: An object with `act(obs)`, or a policy.

        Returns:
            The trajectories, env by env. Each env's last one may be unfinished. Their `step_infos`
            keep only those entries of the infos that hold numbers at every step.
        """
        n_steps = check("T", T, Count)
        sampler = self._sampler_for(env)
        n_envs = sampler.n_envs or 1
        policy = agent if can_act(agent) else AgentPolicy(agent, sampler.spec, n_envs)
        batch = sampler.obtain_steps(policy, n_steps * n_envs, infos=True)
        steps = {**batch.to_transitions(), "env_infos": batch.env_infos}
        names = ("actions", "rewards", "next_observations", "terminals", "timeouts", "env_infos")
        trajectories: list[Trajectory] = []
        for index in range(n_envs):
            for t in range(n_steps):
                step = tree.index(steps, (t, index))
                if t == 0 or trajectories[-1].completed:
                    trajectories.append(Trajectory(step["observations"]))
                trajectories[-1].add(*(step[name] for name in names))
                infos = trajectories[-1].step_infos
                if infos[-1].first and batch.timesteps[t, index]:  # An earlier call began it.
                    infos[-1] = dataclasses.replace(infos[-1], step_type=StepType.MID)
        return trajectories

    def _sampler_for(self, env: EnvSources) -> LocalSampler:
        if self._sampler is None or self._sampler.env is not env:
            seed = _seed_of_vector_env(env) if self._seed is None else self._seed
            self._sampler = LocalSampler(env, seed=seed)
        elif self.reset_on_call:
            self._sampler.restart()
        return self._sampler


def _seed_of_vector_env(env: object) -> int | None:
    """The seed that `make_vec_env` was given, also if other libraries' wrappers surround it."""
    return getattr(getattr(env, "unwrapped", None), "initial_seed", None)
