"""The functions at the top of garage: playing episodes, logging them, and making optimizers."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from garage_lite import core
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._environment import Environment
from garage_lite.compat._performance import Performance, task_names
from garage_lite.compat._types import Agent, ClassOrPair
from garage_lite.compat.envs._wrapper import as_environment
from garage_lite.compat.np._functions import Entries, stack_tensor_dict_list, stack_values
from garage_lite.core.protocols import Env, NativeModule
from garage_lite.envs.protocol import copy_action as copy_value
from garage_lite.sampler.infos import copy_info

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class _Default:
    """Marks a default value, so that `make_optimizer` can tell it from one that was passed."""

    val: float


def make_optimizer(
    optimizer_type: ClassOrPair[_T], module: NativeModule | None = None, **kwargs: object
) -> _T:
    """Build an optimizer, for the parameters of a torch module if one is given.

    Args:
        optimizer_type: Its class, or a pair of its class and all of its arguments.
        **kwargs: Its arguments. With a pair, only `_Default` values are allowed, and are ignored.
    """
    cls, settings = read_optimizer(optimizer_type, **kwargs)
    return cls(**settings) if module is None else cls(module.parameters(), **settings)


def read_optimizer(
    optimizer_type: ClassOrPair[_T], **kwargs: object
) -> tuple[Callable[..., _T], dict[str, Any]]:
    """The class and the keyword arguments that `make_optimizer` would use."""
    passed = {name: value for name, value in kwargs.items() if not isinstance(value, _Default)}
    if not isinstance(optimizer_type, tuple):
        defaults = {
            name: value.val for name, value in kwargs.items() if isinstance(value, _Default)
        }
        return optimizer_type, defaults | passed
    if passed:
        raise core.ConfigError(
            f"The optimizer came with a dict of its arguments, so {' and '.join(passed)} cannot "
            "be given as well: put every setting into that dict."
        )
    cls, settings = optimizer_type
    return cls, dict(settings)


def rollout(
    env: Env,
    agent: Agent,
    *,
    max_episode_length: float | None = np.inf,
    animated: bool = False,
    pause_per_frame: float | None = None,
    deterministic: bool = False,
    max_path_length: float | None = None,
) -> Entries:
    """Play one episode, or its first `max_episode_length` steps.

    Args:
        animated: Show the episode, by calling `env.visualize()`.
        pause_per_frame: Seconds to wait before each step.
        deterministic: Take the `mean` in the policy's info as the action, if there is one.
        max_path_length: The name of `max_episode_length` in 2019 and 2020.

    Returns:
        The env's `episode_infos`, and with a row for each step `observations`, `actions`,
        `rewards`, `agent_infos`, `env_infos` and `dones`. A timeout is not among the `dones`.
    """
    limit = min(max_episode_length or math.inf, max_path_length or math.inf)
    path = _play(as_environment(env), agent, limit, deterministic, animated, pause_per_frame)
    path["observations"] = path["observations"][:-1]
    path["dones"] = path.pop("step_types") == core.StepType.TERMINAL
    return path


def obtain_evaluation_episodes(
    policy: Agent,
    env: Env,
    max_episode_length: float | None = 1000,
    num_eps: int = 100,
    deterministic: bool = True,
) -> EpisodeBatch:
    """Play `num_eps` episodes in turn, each as `rollout` does."""
    env = as_environment(env)
    paths = [_play(env, policy, max_episode_length, deterministic) for _ in range(num_eps)]
    return EpisodeBatch.from_list(env.spec, paths)


def log_performance(
    itr: int, batch: EpisodeBatch | core.EpisodeBatch, discount: float, prefix: str = "Evaluation"
) -> list[float]:
    """Record statistics of the episodes in `tabular`, and return the sum of each one's rewards."""
    performance = Performance.of(batch, discount)
    performance.record(itr, prefix)
    return performance.returns.tolist()


def log_multitask_performance(
    itr: int,
    batch: EpisodeBatch | core.EpisodeBatch,
    discount: float,
    name_map: Mapping[int, str] | None = None,
) -> list[float]:
    """As `log_performance`, under the name of each task and under "Average" for all of them.

    Args:
        batch: Its `env_infos` tell the tasks apart, by `task_name` or `task_id`.
        name_map: The name of each task id. Exactly these tasks get columns, which hold NaN for
            a task with no episode.
    """
    performance = Performance.of(batch, discount)
    logged = None if name_map is None else list(name_map.values())
    performance.record_by_task(itr, task_names(batch, name_map), logged)
    return performance.returns.tolist()


def _play(
    env: Environment,
    policy: Agent,
    max_steps: float | None,
    deterministic: bool,
    animated: bool = False,
    pause: float | None = None,
) -> Entries:
    """Play an episode. Its "observations" have an extra row: the one after the last step."""
    observation, episode_info = env.reset()
    policy.reset()
    if animated:
        env.visualize()
    # Keep copies, since an env may reuse one array or dict for all of its steps.
    episode_info, observations = copy_info(episode_info), [copy_value(observation)]
    rows: list[Entries] = []
    is_over = False
    while not is_over:
        if pause:
            time.sleep(pause)
        action, agent_info = policy.get_action(observation)
        step = env.step(agent_info.get("mean", action) if deterministic else action)
        observation = step.observation
        observations.append(copy_value(observation))
        rows.append(
            {
                "actions": step.action,
                "rewards": step.reward,
                "step_types": step.step_type,
                "agent_infos": agent_info,
                "env_infos": copy_info(step.env_info),
            }
        )
        is_over = step.last or len(rows) >= (max_steps or math.inf)
    actions = stack_values([row.pop("actions") for row in rows])  # Dict actions stay objects.
    path = {"observations": stack_values(observations), "actions": actions}
    return {"episode_infos": episode_info, **path, **stack_tensor_dict_list(rows)}
