"""What agents and their runners say to wrong arguments and states."""

import numpy as np
import pytest

from garage_lite import EnvSpec
from garage_lite.agents import (
    Agent,
    AgentLoop,
    AgentState,
    BufferState,
    DQNAgent,
    MultiSyncEnvRunner,
    RandomAgent,
    Trajectory,
)
from garage_lite.core import ConfigError, StateError, StorageError
from garage_lite.spaces import Box, Discrete
from tests.agents.helpers import tiny

SPEC = EnvSpec(Box(-1, 1, (3,)), Discrete(2))
REFUSED = {
    "EnvSpec, or state_size and action_size": lambda: RandomAgent(3),
    "action space, or action_min and action_max, but not both": lambda: RandomAgent(
        3, Box(-1, 1, (1,)), action_max=2
    ),
    "env_spec must be a garage_lite.EnvSpec, not 'CartPole-v1'": lambda: RandomAgent(
        env_spec="CartPole-v1"
    ),
    "RandomAgent setting 'lr'": lambda: RandomAgent(SPEC, lr=0.1),
    r"needs the method act\(obs\), which 'ppo' lacks": lambda: MultiSyncEnvRunner(
        ["CartPole-v1"], "ppo"
    ),
    "tasks must be a list of envs": lambda: MultiSyncEnvRunner("CartPole-v1", RandomAgent(4, 2)),
    "reward_goal must be a number.*'high'": lambda: AgentLoop(
        agent=RandomAgent(SPEC), reward_goal="high"
    ),
    "at least one step": lambda: Trajectory(np.zeros(3)).to_episode_batch(SPEC),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_wrong_arguments_are_refused(cause):
    with pytest.raises(ConfigError, match=cause):
        REFUSED[cause]()


def test_a_path_in_place_of_a_state_points_to_load():
    for take in (Agent.from_state, RandomAgent.from_state, RandomAgent(SPEC).set_state):
        with pytest.raises(StateError, match=r"not a str.*AgentState\.load"):
            take("agent.safetensors")


def test_an_agent_without_a_buffer_refuses_one():
    agent = RandomAgent(SPEC)
    state = agent.get_state()
    state.buffer = BufferState(type="Replay", batch_size=4, buffer_size=8, data={})
    with pytest.raises(StateError, match="agent has no buffer"):
        agent.set_state(state)


def test_a_subclass_does_not_load_a_plain_state(tmp_path):
    class Annotated(AgentState):
        pass

    RandomAgent(SPEC).get_state().save(tmp_path / "agent")
    with pytest.raises(StorageError, match="holds no Annotated"):
        Annotated.load(tmp_path / "agent")


@pytest.mark.torch
def test_weights_for_an_unknown_network_are_refused():
    agent = tiny(DQNAgent, "torch")
    state = agent.get_state()
    state.network.net["critic"] = {}
    with pytest.raises(StateError, match="DQN agent has no network named 'critic'"):
        agent.set_state(state)


@pytest.mark.torch
def test_each_worker_must_give_its_info():
    agent = tiny(DQNAgent, "torch", num_workers=2)
    agent.algo.info_keys = ("cost",)
    seen = np.zeros((2, 3), np.float32)
    with pytest.raises(ConfigError, match="num_workers=2, pass a list with a dict for each"):
        agent.step(seen, agent.act(seen), [0, 0], seen, [False, False], info={"cost": 1.0})
