"""The base of Q-functions."""


class QFunction:
    """Marks a class that estimates the return of an action. It requires no methods."""
