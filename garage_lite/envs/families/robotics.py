"""Gymnasium-Robotics: the Fetch arm, the Shadow and Adroit hands, the mazes and the kitchen."""

from collections.abc import Callable, Mapping
from typing import Any

from garage_lite.core import ConfigError
from garage_lite.core.errors import import_extra
from garage_lite.envs.families.family import Family
from garage_lite.envs.simulators.mujoco import loading_quietly

_FIRST_FAILING_MUJOCO = 4


class Robotics(Family):
    name = "Gymnasium-Robotics"
    extra = "robotics"
    packages = ("gymnasium_robotics",)
    prefixes = (
        "Fetch",
        "HandReach",
        "HandManipulate",
        "PointMaze_",
        "AntMaze_",
        "AdroitHand",
        "FrankaKitchen",
    )

    def make(self, env_id: str, make_registered: Callable[..., Any], **arguments: Any) -> Any:
        self.register()
        version = import_extra("mujoco", self.extra).__version__
        try:
            with loading_quietly():
                return make_registered(**arguments)
        except AssertionError as error:  # The package's check of joint types fails on new MuJoCo.
            if int(version.partition(".")[0]) < _FIRST_FAILING_MUJOCO:
                raise
            raise ConfigError(
                f"{env_id} cannot be made on MuJoCo {version}. Install an older one with "
                f'pip install "mujoco<{_FIRST_FAILING_MUJOCO}", as the {self.extra} extra does.'
            ) from error

    def preset_tables(self, env_id: str, env_kwargs: Mapping[str, object]) -> list[str]:
        """Tables such as "Fetch" and "FetchReach". A dense variant uses the same tables."""
        name = env_id.rpartition(":")[2]
        group = next(prefix for prefix in self.prefixes if name.startswith(prefix))
        return [self.name, group.rstrip("_"), name.partition("-")[0].removesuffix("Dense")]
