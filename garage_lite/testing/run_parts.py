"""Describes the parts of a run at one moment, under readable names, to compare two runs."""

import zlib
from collections.abc import Iterator

import numpy as np

from garage_lite.core import tree
from garage_lite.core.object_graph import ObjectGraph
from garage_lite.core.state import borrowing, is_stateful
from garage_lite.core.whole_state import UNNAMED
from garage_lite.envs import shared
from garage_lite.envs.rehearsal.comparing import Description, describe, describe_env, is_clock
from garage_lite.experiment import LocalRunner
from garage_lite.sampler.env_group import EnvGroup, EnvList

WEIGHTS = "the policy's weights"
OBSERVATIONS = "the envs' observations"
ENV_ATTRIBUTE = "the env's attribute "


def describe_run(runner: LocalRunner) -> Description:
    """Describe the envs, the algorithm and the policy, so that causes come before effects."""
    found: Description = {}
    groups = runner.sampler._apply(_describe_group) if runner.sampler._has_env_groups else []
    for group in groups:
        for name, entry in group.items():
            _merge(found, name, entry)
    found.update(_describe_algorithm(runner))
    if hasattr(runner.policy, "get_param_values"):
        found[WEIGHTS] = _checksum(np.asarray(runner.policy.get_param_values())), True
    return found


def _describe_group(group: EnvGroup) -> Description:
    found: Description = {}
    envs = group.envs if isinstance(group, EnvList) else []
    outside = describe(((name,), part) for name, part in shared.data_of(envs[:1]).items())
    for description in (*map(describe_env, envs), outside):
        for name, entry in description.items():
            _merge(found, ENV_ATTRIBUTE + name, entry)
    found[OBSERVATIONS] = " ".join(map(_checksum, tree.leaves(group.observations))), True
    return found


def _merge(found: Description, name: str, entry: tuple[str, bool]) -> None:
    """Add an entry. If the name has one already, from another env, their texts are joined."""
    text, flag = entry
    if name in found:
        text = f"{found[name][0]}, {text}"
    found[name] = text, flag


def _describe_algorithm(runner: LocalRunner) -> Description:
    outside = {"runner": runner, "sampler": runner.sampler, "env": runner.sampler.env}
    graph = ObjectGraph(runner.algo, {k: v for k, v in outside.items() if not isinstance(v, str)})
    roots = [
        ((_name(path, name),), value)
        for path, owner in graph.owners.items()
        for name, value in owner.attributes.items()
    ]
    owners = [owner.value for owner in graph.owners.values()]
    found = describe(roots, [*outside.values(), *owners, *graph.parts()])
    with borrowing():
        states = {"": runner.algo, **graph.users_parts}
        for path, part in states.items():
            if is_stateful(part):
                found.update(_leaves(_name(path), part.get_state()))
    return found


def _name(*steps: str) -> str:
    return ".".join(filter(None, ("algo", *steps)))


def _leaves(name: str, state: object) -> Iterator[tuple[str, tuple[str, bool]]]:
    """The arrays and numbers of a state. Pickles are skipped, since equal objects' may differ."""
    if isinstance(state, dict):
        for key, part in state.items():
            if key != UNNAMED:
                yield from _leaves(f"{name}.{key}", part)
    elif isinstance(state, list | tuple):
        for index, part in enumerate(state):
            yield from _leaves(f"{name}[{index}]", part)
    elif isinstance(state, np.ndarray):
        yield name, (_checksum(state), True)
    elif isinstance(state, int | float | np.generic) and not is_clock(name):
        yield name, (repr(np.asarray(state).item()), True)


def _checksum(array: np.ndarray) -> str:
    if array.dtype.hasobject:
        return shared.describe(array)
    return f"{array.shape} #{zlib.crc32(np.ascontiguousarray(array).reshape(-1).view('u1').data)}"
