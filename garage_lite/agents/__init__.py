"""Agents for loops that you own: they act, and learn from the transitions that you give them."""

from garage_lite.agents.agent import Agent, AgentFactory
from garage_lite.agents.env_runner import AgentLoop, EnvRunner, GymTask, MultiSyncEnvRunner
from garage_lite.agents.episode_runner import EpisodeRunner
from garage_lite.agents.learners import (
    AlgorithmAgent,
    DDPGAgent,
    DQNAgent,
    PPOAgent,
    RainbowAgent,
    SACAgent,
    TD3Agent,
)
from garage_lite.agents.random_agent import RandomAgent
from garage_lite.agents.state import AgentState, BufferState, NetworkState
from garage_lite.agents.trajectory import Trajectory

__all__ = [
    "Agent",
    "AgentFactory",
    "AgentLoop",
    "AgentState",
    "AlgorithmAgent",
    "BufferState",
    "DDPGAgent",
    "DQNAgent",
    "EnvRunner",
    "EpisodeRunner",
    "GymTask",
    "MultiSyncEnvRunner",
    "NetworkState",
    "PPOAgent",
    "RainbowAgent",
    "RandomAgent",
    "SACAgent",
    "TD3Agent",
    "Trajectory",
]
