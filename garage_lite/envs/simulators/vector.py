"""Gymnasium's `SyncVectorEnv` and `AsyncVectorEnv`, whose envs are saved one by one elsewhere."""

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from garage_lite.envs.simulators.base import Simulator

_SETTINGS = (
    *("env_fns", "num_envs", "copy", "observation_mode", "autoreset_mode", "metadata", "spec"),
    *("shared_memory", "context", "daemon", "worker", "max_concurrency"),
    *("observation_space", "action_space", "single_observation_space", "single_action_space"),
)
_ENVS = ("envs", "processes", "parent_pipes", "error_queue", "closed", "_state", "__reduce_ex__")
#: Each step fills these anew before anything reads them.
_BUFFERS = ("observations", "_observations", "_env_obs")


class VectorOfEnvs(Simulator):
    @staticmethod
    def runs(env: object) -> bool:
        return isinstance(env, SyncVectorEnv | AsyncVectorEnv)

    def native_attributes(self) -> list[str]:
        return [*_SETTINGS, *_ENVS, *_BUFFERS]

    def capture(self, *, episode: bool) -> None:
        return None

    def restore(self, state: None) -> None:
        return None
