"""The trackers that a run can name."""

import importlib.util
from collections.abc import Iterable
from types import ModuleType

from garage_lite.core import ConfigError
from garage_lite.core.errors import missing_extra, unknown_name
from garage_lite.experiment.trackers.mlflow_tracker import MlflowTracker
from garage_lite.experiment.trackers.tracker import Tracker
from garage_lite.experiment.trackers.wandb_tracker import WandbTracker

#: The trackers by the name of their package, which is also the name of the extra that installs it.
TRACKERS: dict[str, type[Tracker]] = {"wandb": WandbTracker, "mlflow": MlflowTracker}


def tracker_names(given: object) -> tuple[str, ...]:
    """The checked names, from None, a name, an imported package such as `wandb`, or a list."""
    if given is None:
        return ()
    items = given if isinstance(given, list | tuple) else [given]
    names = [item.__name__ if isinstance(item, ModuleType) else str(item) for item in items]
    for name in names:
        if name not in TRACKERS:
            raise ConfigError(unknown_name("tracker", name, TRACKERS))
    return tuple(dict.fromkeys(names))


def check_installed(names: Iterable[str]) -> None:
    for name in names:
        if importlib.util.find_spec(name) is None:
            raise missing_extra(name, name)
