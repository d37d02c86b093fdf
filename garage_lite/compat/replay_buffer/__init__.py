"""Storage for off-policy learning."""

from garage_lite.compat.replay_buffer.her_replay_buffer import HERReplayBuffer
from garage_lite.compat.replay_buffer.path_buffer import PathBuffer
from garage_lite.compat.replay_buffer.replay_buffer import ReplayBuffer

__all__ = ["HERReplayBuffer", "PathBuffer", "ReplayBuffer"]
