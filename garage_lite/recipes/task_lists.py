"""Lists of envs in commands and in config.json. A task's id is its place in the list."""

from collections.abc import Mapping
from typing import Any

from garage_lite.core import ConfigError
from garage_lite.envs.tasks.multi_task import find_tasks

#: The entry of config.json that lists the tasks' names, in the order of their one-hot ids.
TASK_IDS = "task_ids"


def one_or_several(env: object) -> Any:
    """Names that are joined by commas become a list: the tasks of one env."""
    if isinstance(env, str) and "," in env:
        return [each.strip() for each in env.split(",")]
    return env


def as_one_name(env: object) -> object:
    """The inverse of `one_or_several`. Anything but a list of several names stays as it is."""
    if isinstance(env, list | tuple) and len(env) > 1 and all(isinstance(e, str) for e in env):
        return ",".join(env)
    return env


def task_id_entry(env: object) -> dict[str, list[str]]:
    """The entry `task_ids` for config.json, or nothing if observations hold no task id."""
    tasks = find_tasks(env)
    return {TASK_IDS: tasks.names} if tasks is not None and tasks.one_hot else {}


def check_same_ids(env: object, config: Mapping[str, Any]) -> None:
    """Refuse an env that gives one of a run's tasks another id than the policy knows it by."""
    known = config.get(TASK_IDS) or []
    for number, name in enumerate(task_id_entry(env).get(TASK_IDS, ())):
        if name in known and known.index(name) != number:
            raise ConfigError(
                f"The run knew {name!r} as task {known.index(name)}, but here it is task {number}. "
                f"List the tasks in the run's order: {', '.join(known)}."
            )
