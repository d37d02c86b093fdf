"""Small parallel envs, written as a user would, with answers that can be worked out by hand."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from garage_lite.algos import IPPO
from garage_lite.envs import GymEnv
from garage_lite.recipes import make_algorithm
from garage_lite.sampler import LocalSampler

INFOS = ("agent_rewards", "agent_terminals")


class Shifts(ParallelEnv):
    """Four steps. Each agent sees the time, and earns its wage at every step of its shift.

    "early" works at steps 0 and 1 and terminates. "late" joins for steps 1 and 2, and is cut off.
    "whole" works throughout, and is cut off.
    """

    metadata = {"name": "shifts"}  # noqa: RUF012
    possible_agents = ("whole", "late", "early")
    SHIFTS = {"early": range(2), "late": range(1, 3), "whole": range(4)}  # noqa: RUF012
    WAGES = {"early": 1.0, "late": 10.0, "whole": 100.0}  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Box(0, 5, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, ["whole", "early"]
        return self._see(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        if set(actions) != set(self.agents):
            raise ValueError(f"{list(actions)} acted, but {self.agents} are here.")
        self.time += 1
        self.agents = [a for a in self.possible_agents if self.time in self.SHIFTS[a]]
        told = {*actions, *self.agents}
        rewards = {a: self.WAGES[a] * (a in actions) for a in told}
        terminations = {a: a not in self.agents and a == "early" for a in told}
        truncations = {a: a not in self.agents and a != "early" for a in told}
        return self._see(told), rewards, terminations, truncations, {a: {} for a in told}

    def _see(self, agents):
        return {agent: np.float32([self.time + 1]) for agent in agents}


class Signals(ParallelEnv):
    """A speaker sees one of three goals and says a word. Then a listener must pick the goal."""

    metadata = {"name": "signals"}  # noqa: RUF012
    possible_agents = ("speaker", "listener")

    def observation_space(self, agent):
        return spaces.Discrete(3 if agent == "speaker" else 5)

    def action_space(self, agent):
        return spaces.Discrete(4 if agent == "speaker" else 3)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.goal, self.word = int(self.rng.integers(3)), 4
        self.agents = list(self.possible_agents)
        return {"speaker": self.goal, "listener": self.word}, {a: {} for a in self.agents}

    def step(self, actions):
        is_over = self.word != 4
        self.word, reward = int(actions["speaker"]), is_over and actions["listener"] == self.goal
        self.agents = [] if is_over else self.agents
        for_all = [dict.fromkeys(actions, value) for value in (float(reward), is_over, False, {})]
        return {"speaker": self.goal, "listener": self.word}, *for_all


class Doors(ParallelEnv):
    """Agents 0 and 1 earn the number of the door that they take, and crash on a locked one."""

    metadata = {"name": "doors"}  # noqa: RUF012
    possible_agents = (0, 1)

    def __init__(self, mask_in="info"):
        self.mask_in = mask_in

    def observation_space(self, agent):
        plain = spaces.Box(0, 1, (2,))
        masked = spaces.Dict(observation=plain, action_mask=spaces.Box(0, 1, (4,), np.int8))
        return plain if self.mask_in == "info" else masked

    def action_space(self, agent):
        return spaces.Discrete(4)

    def state(self):
        return np.concatenate(list(self.masks.values()))

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.time = [0, 1], 0
        return self._lock_doors()

    def step(self, actions):
        if not all(self.masks[agent][door] for agent, door in actions.items()):
            raise ValueError("That door is locked.")
        self.time += 1
        observations, infos = self._lock_doors()
        self.agents = self.agents if self.time < 5 else []
        flags = dict.fromkeys(actions, False), dict.fromkeys(actions, not self.agents)
        return observations, dict(actions), *flags, infos

    def _lock_doors(self):
        self.masks = {a: self.rng.permutation(np.int8([1, 1, 0, 0])) for a in (0, 1)}
        seen = {agent: np.float32(self.rng.random(2)) for agent in (0, 1)}
        told = {agent: {"action_mask": mask} for agent, mask in self.masks.items()}
        if self.mask_in == "info":
            return seen, told
        return {a: {"observation": seen[a], **told[a]} for a in seen}, {a: {} for a in seen}


def tiny(env, backend, algo=IPPO, **config):
    """An algorithm with small networks and no running statistics."""
    plain = {"hidden_sizes": (8,), "normalize_obs": False, "normalize_rewards": False}
    return make_algorithm(algo, GymEnv(env).spec, backend=backend, config=plain | config)


def steps_of(env, policy, n_steps, n_envs=1):
    with LocalSampler(env, n_envs=n_envs, seed=0) as sampler:
        return sampler.obtain_steps(policy, n_steps, infos=INFOS)
