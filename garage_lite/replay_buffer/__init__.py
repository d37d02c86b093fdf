"""Storage for off-policy learning."""

from garage_lite.replay_buffer.buffer import ReplayBuffer, Transitions

__all__ = ["ReplayBuffer", "Transitions"]
