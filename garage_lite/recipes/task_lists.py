"""Lists of envs in commands and in config.json, and the order that gave them their ids."""

from collections.abc import Mapping
from typing import Any

from garage_lite.core import ConfigError
from garage_lite.envs.tasks.multi_task import find_tasks

#: The entry of config.json that lists the tasks' names, in the order of their one-hot ids.
TASK_IDS = "task_ids"


def one_or_several(env: Any) -> Any:
    """Names that are joined by commas become a list: the tasks of one env."""
    is_joined = isinstance(env, str) and "," in env
    return [each.strip() for each in env.split(",")] if is_joined else env


def as_one_name(env: Any) -> Any:
    """The inverse of `one_or_several`. Anything but a list of several names stays as it is."""
    is_list = isinstance(env, list | tuple) and len(env) > 1
    return ",".join(env) if is_list and all(isinstance(each, str) for each in env) else env


def task_id_entry(env: Any) -> dict[str, list[str]]:
    """For config.json. It is empty unless the env shows its tasks' ids."""
    tasks = find_tasks(env)
    return {TASK_IDS: tasks.names} if tasks is not None and tasks.one_hot else {}


def check_same_ids(env: Any, config: Mapping[str, Any]) -> None:
    """Refuse an env that gives one of a run's tasks another id than the policy knows it by."""
    known = config.get(TASK_IDS) or []
    for number, name in enumerate(task_id_entry(env).get(TASK_IDS, ())):
        if name in known and known.index(name) != number:
            raise ConfigError(
                f"The run knew {name!r} as task {known.index(name)}, but here it is task {number}. "
                f"List the tasks in the run's order: {', '.join(known)}."
            )
