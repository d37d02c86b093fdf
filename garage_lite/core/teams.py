"""How a team's observations and actions are laid out, so that it is sampled as one env.

An observation is a Dict with an entry for each agent that can ever take part, with `PRESENT`, and
with `STATE` if the env has one. An action is a Dict with an entry for each agent.
"""

from garage_lite import spaces
from garage_lite.core.env_spec import ACTION_MASK, EnvSpec
from garage_lite.core.errors import ConfigError, unknown_name
from garage_lite.core.tree import Tree
from garage_lite.spaces.nested import map_spaces

#: Observation key: a 1 for each agent that acts now, in the order of `Team.agents`.
PRESENT = "agents_present"
#: Observation key: what the env's `state()` gave.
STATE = "team_state"

#: Info key: each agent's reward for this step, in the order of `Team.agents`.
AGENT_REWARDS = "agent_rewards"
#: Info key: in the same order, whether this step was terminal for the agent.
AGENT_TERMINALS = "agent_terminals"
#: Info key: a dict with each agent's return so far.
AGENT_RETURNS = "agent_returns"

#: What an error tells someone who gave a team's env to an algorithm for one agent.
TEAM_ALGORITHMS = "ippo, mappo or maddpg"


def is_team(spec: EnvSpec) -> bool:
    """Whether it is the spec of a `TeamEnv`."""
    observations, actions = spec.observation_space, spec.action_space
    if not (isinstance(observations, spaces.Dict) and isinstance(actions, spaces.Dict)):
        return False
    return bool(observations.spaces.keys() - {STATE} == {PRESENT, *actions.spaces})


def refuse_team(algorithm: str, spec: EnvSpec) -> None:
    """Raise `ConfigError` if an algorithm for one agent is given a team's spec."""
    if is_team(spec):
        raise ConfigError(
            f"{algorithm} trains one agent, but this env has {', '.join(Team(spec).agents)}. "
            f"Use {TEAM_ALGORITHMS}. For rivals in a game, there is also garage-lite selfplay."
        )


class Team:
    """Reads the spec of a `TeamEnv`.

    Attributes:
        agents: Their names, sorted as text. Arrays with an entry for each agent have this order.
    """

    def __init__(self, spec: EnvSpec) -> None:
        if not (isinstance(spec, EnvSpec) and is_team(spec)):
            raise ConfigError(
                "A team needs the spec of a PettingZoo parallel env, as GymEnv(env).spec gives "
                f"it, and not {spec!r}. For an env with one agent, use ppo or ddpg."
            )
        self.spec = spec
        self.agents: tuple[str, ...] = tuple(_parts_of(spec.action_space))

    @property
    def has_state(self) -> bool:
        return STATE in _parts_of(self.spec.observation_space)

    def position(self, agent: str) -> int:
        if agent not in self.agents:
            raise ConfigError(unknown_name("agent", agent, self.agents))
        return self.agents.index(agent)

    def spec_of(self, agent: str) -> EnvSpec:
        """One agent's own spaces."""
        self.position(agent)  # Refuses an unknown agent.
        observations = _parts_of(self.spec.observation_space)[agent]
        actions = _parts_of(self.spec.action_space)[agent]
        return EnvSpec(observations, actions, self.spec.max_episode_length)

    def groups_by_spaces(self) -> list[tuple[str, ...]]:
        """The agents that could share weights, since their spaces are the same."""
        groups: dict[EnvSpec, list[str]] = {}
        for agent in self.agents:
            groups.setdefault(self.spec_of(agent), []).append(agent)
        return [tuple(agents) for agents in groups.values()]


def _parts_of(space: spaces.Space) -> dict[str, spaces.Space]:
    """The parts of a `Dict` by key. Any other space has none."""
    return space.spaces if isinstance(space, spaces.Dict) else {}


def with_mask(observation: Tree, mask: Tree) -> dict[str, Tree]:
    """A dict of an agent's observation and its action mask. It serves for their spaces too."""
    return {"observation": observation, ACTION_MASK: mask}


def blank(space: spaces.Space) -> Tree:
    """A placeholder value for an absent agent: zeros clipped to the bounds, or first categories."""

    def of_leaf(leaf: spaces.Space) -> Tree:
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            return leaf.zeros() + leaf.start
        return leaf.clip(leaf.zeros())

    return map_spaces(of_leaf, space)
