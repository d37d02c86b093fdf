"""The base of Q-functions."""

from garage_lite.compat.np.q_functions.q_function import QFunction

__all__ = ["QFunction"]
