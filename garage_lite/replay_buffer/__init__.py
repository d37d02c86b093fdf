"""Storage for off-policy learning."""

from garage_lite.replay_buffer.balanced import BalancedReplayBuffer
from garage_lite.replay_buffer.buffer import ReplayBuffer, Transitions
from garage_lite.replay_buffer.hindsight import HER

__all__ = ["HER", "BalancedReplayBuffer", "ReplayBuffer", "Transitions"]
