"""highway-env, whose envs can be pickled except for the viewers that draw them."""

from collections.abc import Iterator
from typing import Any

from garage_lite.envs.simulators.base import Simulator, is_instance

_OBSERVATIONS = "highway_env.envs.common.observation"


class HighwayEnv(Simulator):
    @staticmethod
    def runs(env: object) -> bool:
        is_highway = is_instance(env, "highway_env.envs.common.abstract", "AbstractEnv")
        return is_highway and type(env).__getstate__ is object.__getstate__

    def native_attributes(self) -> list[str]:
        return ["viewer", "_record_video_wrapper"]

    def anchors(self) -> list[object]:
        return list(_viewers(self.env.observation_type))

    def capture(self, *, episode: bool) -> None:
        return None

    def restore(self, state: None) -> None:
        """The env's attributes are all its state."""


def _viewers(value: Any) -> Iterator[object]:
    """The viewers of the pixel observations in an observation type, which may be nested."""
    if is_instance(value, _OBSERVATIONS, "GrayscaleObservation"):
        yield value.viewer
    elif is_instance(value, _OBSERVATIONS, "ObservationType"):
        yield from _viewers(vars(value))
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _viewers(part)
