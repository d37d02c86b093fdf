"""Splits a team's steps into the steps of single agents, for PPO's hooks."""

import math

import numpy as np

from garage_lite.algos.on_policy.samples import Samples
from garage_lite.components.team_views import WHOLE_TEAM
from garage_lite.components.teams import GroupInputs, TeamBaseline, TeamPolicy
from garage_lite.core import StepBatch, configurable, tree
from garage_lite.core.teams import AGENT_REWARDS, AGENT_TERMINALS, PRESENT
from garage_lite.core.tree import Tree

_BASELINE_INPUTS = "baseline_inputs"


@configurable
class AgentSteps(StepBatch):
    """The steps of the agents that share a policy, as if each agent had envs of its own.

    The env axis has all envs of the first agent, then those of the next. An agent's episode ends
    when it leaves. A step at which it was absent is terminal, and has the reward 0.

    Attributes:
        observations: As the agents' policy sees them.
        timesteps: The step numbers within the team's episode.
        group: The index of these agents' group in the `groups` of the team's policy.
        present: Whether the agent took this step.
        baseline_inputs: What the agents' baseline sees before each step, and `next_baseline_inputs`
            after it.
    """

    group: int
    present: np.ndarray
    baseline_inputs: Tree
    next_baseline_inputs: Tree


def split_by_group(
    steps: StepBatch, policy: TeamPolicy, baseline: TeamBaseline
) -> list[AgentSteps]:
    """Split a batch from a `TeamEnv` into the steps of each of the policy's groups."""
    before, after = steps.observations, steps.next_observations

    def of_group(group: int, agents: tuple[str, ...]) -> AgentSteps:
        def own(by_agent: np.ndarray) -> np.ndarray:
            return np.concatenate([by_agent[..., policy.team.position(a)] for a in agents], 1)

        def repeated(by_team: Tree) -> Tree:
            return tree.concatenate([by_team] * len(agents), 1)

        present = own(before[PRESENT]) > 0
        terminals = own(steps.env_infos[AGENT_TERMINALS]) | repeated(steps.terminals) | ~present
        timeouts = repeated(steps.timeouts) | (own(after[PRESENT]) == 0)
        following = baseline.inputs_of(group, after, 1)
        if baseline.groups[group].view.whole_team:
            # An agent that a time limit cuts off is bootstrapped as if play went on. So its critic
            # sees every agent that has not terminated as still present.
            kept = repeated(before[PRESENT] & ~steps.env_infos[AGENT_TERMINALS])
            flags = following[WHOLE_TEAM][PRESENT] | kept * timeouts[..., None]
            following[WHOLE_TEAM] = {**following[WHOLE_TEAM], PRESENT: flags}
        return AgentSteps.from_transitions(
            observations=policy.inputs_of(group, before, 1),
            next_observations=policy.inputs_of(group, after, 1),
            actions=tree.concatenate([steps.actions[agent] for agent in agents], 1),
            rewards=own(steps.env_infos[AGENT_REWARDS]) * present,
            terminals=terminals,
            timeouts=timeouts,
            timesteps=repeated(steps.timesteps),
            env_infos=repeated(steps.env_infos),
            group=group,
            present=present,
            baseline_inputs=baseline.inputs_of(group, before, 1),
            next_baseline_inputs=following,
        )

    return [of_group(number, group.agents) for number, group in enumerate(policy.groups)]


class AgentSamples(Samples):
    """`Samples` whose rows are steps of the agents of one group."""

    __slots__ = ()

    @classmethod
    def of(cls, steps: AgentSteps) -> "AgentSamples":
        """Samples of these steps, still without log-probabilities, advantages and returns."""
        # A compiled method sees keys as constants, so the group's number travels as a key.
        extras = {_BASELINE_INPUTS: {str(steps.group): steps.baseline_inputs}}
        observations, actions, extras = tree.merge_leading(
            (steps.observations, steps.actions, extras)
        )
        return cls(observations, actions, None, None, None, extras=extras)

    @property
    def group(self) -> int:
        """The index of these agents' group in the `groups` of the team's policy."""
        (key,) = self.extras[_BASELINE_INPUTS]
        return int(key)

    @property
    def policy_inputs(self) -> GroupInputs:
        return GroupInputs(self.group, self.observations)

    @property
    def baseline_inputs(self) -> GroupInputs:
        return GroupInputs(self.group, self.extras[_BASELINE_INPUTS][str(self.group)])

    def _for_forward_pass(self) -> Samples:
        extras = {_BASELINE_INPUTS: self.extras[_BASELINE_INPUTS]}
        return super()._for_forward_pass()._replace(extras=extras)


def rows_to_learn_from(present: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The indices of the rows in which the agent was present, with some repeated as padding.

    Each new number of rows would compile the update again. So the number is rounded up to one of a
    few sizes, by repeating up to a quarter of the rows, chosen at random.
    """
    rows = np.flatnonzero(present)
    unit = 2 ** max(len(rows).bit_length() - 3, 0)
    n_wanted = min(unit * math.ceil(len(rows) / unit), present.size)
    return np.concatenate([rows, rng.choice(rows, n_wanted - len(rows), replace=False)])
