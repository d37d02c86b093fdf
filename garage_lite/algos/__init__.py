"""The algorithms. Each is written once, over the back end of its policy."""

from garage_lite.algos.algorithm import Algorithm
from garage_lite.algos.off_policy.base import OffPolicyAlgorithm
from garage_lite.algos.off_policy.dqn import DQN
from garage_lite.algos.on_policy.base import OnPolicyAlgorithm
from garage_lite.algos.on_policy.ppo import PPO

__all__ = ["DQN", "PPO", "Algorithm", "OffPolicyAlgorithm", "OnPolicyAlgorithm"]
