"""The trainer's names in the releases of 2019 and 2020."""

from typing import Any

from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import AgentUpdates
from garage_lite.compat.experiment.experiment import ExperimentContext
from garage_lite.compat.experiment.snapshotter import SnapshotConfig
from garage_lite.compat.np._functions import Entries
from garage_lite.compat.sampler.env_update import EnvUpdates
from garage_lite.compat.trainer import TFTrainer


class LocalRunner(TFTrainer):
    """A `Trainer` with the older names, which say "path" for "episode". For both frameworks."""

    def __init__(
        self,
        snapshot_config: ExperimentContext | SnapshotConfig | None,
        sess: object = None,
        max_cpus: int = 1,
    ) -> None:
        if max_cpus != 1:
            advice = "Pass sampler_cls=MultiprocessingSampler and n_workers to setup."
            refuse(self, "max_cpus", max_cpus, advice)
        super().__init__(snapshot_config, sess)

    def train(
        self,
        n_epochs: float,
        batch_size: float | None = None,
        plot: bool = False,
        store_episodes: bool = False,
        pause_for_plot: bool = False,
        *,
        store_paths: bool = False,
    ) -> float | None:
        stores = store_episodes or store_paths
        return super().train(n_epochs, batch_size, plot, stores, pause_for_plot)

    def resume(
        self,
        n_epochs: float | None = None,
        batch_size: float | None = None,
        plot: bool | None = None,
        store_episodes: bool | None = None,
        pause_for_plot: bool | None = None,
        *,
        store_paths: bool | None = None,
    ) -> float | None:
        stores = store_paths if store_episodes is None else store_episodes
        return super().resume(n_epochs, batch_size, plot, stores, pause_for_plot)

    def obtain_samples(
        self,
        itr: int,
        batch_size: float | None = None,
        agent_update: AgentUpdates = None,
        env_update: EnvUpdates = None,
    ) -> list[Entries]:
        """A dict for each episode, in which "dones" marks the step that terminated it."""
        episodes = self.obtain_episodes(itr, batch_size, agent_update, env_update)
        pairs = zip(episodes.to_list(), episodes.split(), strict=True)
        return [{**path, "dones": episode.terminals} for path, episode in pairs]

    @property
    def step_path(self) -> Any:
        return self.step_episode

    @step_path.setter
    def step_path(self, paths: Any) -> None:
        self.step_episode = paths


LocalTFRunner = LocalRunner
