"""A walk on a map of cells."""

from collections.abc import Sequence

from garage_lite.compat._environment import EnvStep
from garage_lite.compat.envs._adapter import AdaptedEnvironment, TimeoutFirst, whole_limit
from garage_lite.core.protocols import Action
from garage_lite.envs import GridWorld


class GridWorldEnv(AdaptedEnvironment):
    """Walk from the start to a goal, which earns 1, and keep out of the holes.

    The observation is the number of the cell, counted row by row. The actions 0 to 3 move left,
    down, right and up.

    Args:
        desc: "4x4", "4x4_safe", "8x8", "chain", or the letters of each row. In those, `S` is the
            start, `F` or `.` is free, `W` or `x` a wall, `H` or `o` a hole, and `G` a goal.
    """

    def __init__(
        self, desc: str | Sequence[Sequence[str]] = "4x4", max_episode_length: float | None = None
    ) -> None:
        world = GridWorld(desc if isinstance(desc, str) else ["".join(row) for row in desc])
        super().__init__(TimeoutFirst(world, max_episode_length=whole_limit(max_episode_length)))
        self._start_state = world.reset()[0]

    @property
    def render_modes(self) -> list[str]:
        return []

    def step(self, action: Action) -> EnvStep:
        step = super().step(action)
        step.env_info.clear()
        return step

    def render(self, mode: str) -> None:
        """Draws nothing. `garage_lite.envs.GridWorld` can be drawn."""
        del mode  # It has no render modes.

    def visualize(self) -> None:
        """Shows nothing."""
