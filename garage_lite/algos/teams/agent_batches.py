"""Splits a team's minibatch into minibatches of single agents, for DDPG's hooks."""

from collections.abc import Mapping, Sequence

from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.components.team_critics import TeamQFunction
from garage_lite.components.teams import GroupInputs, TeamPolicy
from garage_lite.core import Backend, Tensor, tree
from garage_lite.core.teams import AGENT_TERMINALS, PRESENT
from garage_lite.core.tree import Tree


def split_by_group(
    batch: Minibatch,
    policy: TeamPolicy,
    qf: TeamQFunction,
    next_actions: Mapping[str, Tensor] | None = None,
) -> list[Minibatch]:
    """A minibatch for each group of agents, with its first agent's rows, then the next one's.

    Args:
        batch: Tensors of the team, with a column of `rewards` for each agent.
        next_actions: Each agent's next action. Without them, the critics cannot be called on
            `next_observations`.
    """
    b = policy.backend
    before, after = batch.observations, batch.next_observations
    present, present_after = b.to_float(before[PRESENT]), b.to_float(after[PRESENT])
    goes_on = present * (1 - b.to_float(batch.env_infos[AGENT_TERMINALS]))
    cut_off = goes_on * (1 - present_after)
    rewards = batch.rewards * present
    discounts = batch.discounts[:, None] * goes_on
    rows = qf.action_rows(batch.actions)
    next_rows = None if next_actions is None else qf.action_rows(next_actions)

    def of_agent(agent: str) -> Minibatch:
        place = policy.team.position(agent)
        following = None
        if next_rows is not None:
            # An agent that a time limit cuts off is bootstrapped as if it went on. So its critic
            # sees it, and all agents that were cut off at the same step, as still present.
            flags = present_after + cut_off[:, place : place + 1] * cut_off
            following = qf.inputs_for(agent, {**after, PRESENT: flags}, next_rows)
        noise = batch.noise
        if isinstance(noise, dict) and noise.keys() <= set(policy.team.agents):
            noise = noise.get(agent)
        return batch._replace(
            observations=qf.inputs_for(agent, before, rows),
            actions=batch.actions[agent],
            rewards=rewards[:, place],
            discounts=discounts[:, place],
            next_observations=following,
            noise=noise,
            extras=None,
        )

    def of_group(group: int, agents: Sequence[str]) -> Minibatch:
        def repeated(column: Tensor) -> Tensor:
            has_rows = tuple(column.shape[:1]) == tuple(batch.discounts.shape)
            return _joined(b, [column] * len(agents)) if has_rows else column

        own = _joined(b, [of_agent(agent) for agent in agents])
        return own._replace(
            observations=GroupInputs(group, policy.inputs_of(group, before), own.observations),
            next_observations=GroupInputs(
                group, policy.inputs_of(group, after), own.next_observations
            ),
            extras=tree.map_leaves(repeated, batch.extras),
        )

    return [of_group(number, group.agents) for number, group in enumerate(policy.groups)]


def mean_by_transition(b: Backend, values: Sequence[Tensor], present: Tensor) -> Tensor:
    """Each transition's mean absolute value over the agents that were present.

    `values` has a tensor for each group, with rows as `split_by_group` lays them out.
    """
    by_agent = b.reshape(b.concat(values, 0), (present.shape[1], -1))
    return b.sum(b.abs(by_agent), 0) / b.maximum(b.sum(b.to_float(present), 1), 1.0)


def _joined(b: Backend, parts: Sequence[Tree]) -> Tree:
    if len(parts) == 1:
        return parts[0]
    return tree.map_leaves(lambda *each: b.concat(each, 0), *parts)
