"""Runs a tensor env on NumPy, to find the faults that a compiled rollout would hide."""

import copy
from typing import NoReturn

import numpy as np

from garage_lite.core import EnvError, EnvSpec, get_backend, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.python_values import summary
from garage_lite.core.tree import Tree
from garage_lite.envs.observation_check import ObservationCheck
from garage_lite.envs.scores import GAME_CONTINUES, RAW_RETURN
from garage_lite.envs.tensor.env import Outcome, TensorEnv, explaining_faults

_N_ROWS = 37  # No other axis is likely to have this size, so swapped axes show.


def check_tensor_env(env: TensorEnv, spec: EnvSpec) -> None:
    """Raise an `EnvError` if a function gives the wrong shapes, is not pure or mixes envs."""
    rng, b = np.random.default_rng(0), get_backend("np")
    start_noise = _check_has_rows(
        env, "draw_start_noise", b.tensors(env.draw_start_noise(rng, _N_ROWS))
    )
    step_noise = _check_has_rows(
        env, "draw_step_noise", b.tensors(env.draw_step_noise(rng, _N_ROWS))
    )
    states = _check_has_rows(env, "start", _call_checking_purity(env, "start", start_noise))
    if not tree.leaves(states):
        _refuse(env, "start", "gave no states: give at least one array with a row for each env")
    observations = _call_checking_purity(env, "observe", states)
    check = ObservationCheck(spec.observation_space, spec.action_space)
    check(observations, f"{type(env).__name__}.observe", (_N_ROWS,))
    actions = b.tensors(spec.action_space.clip(spec.action_space.batch(_random_actions(spec))))
    result = _call_checking_purity(env, "transition", states, actions, step_noise)
    if not (isinstance(result, tuple) and len(result) in (3, 4)):
        _refuse(env, "transition", "must give (states, rewards, terminals), and may add infos")
    _check_outcome(env, states, Outcome(*result))
    _check_envs_independent(env, "start", states, start_noise)
    _check_envs_independent(env, "observe", observations, states)
    _check_envs_independent(env, "transition", result, states, actions, step_noise)


def _random_actions(spec: EnvSpec) -> list[Tree]:
    space = copy.deepcopy(spec.action_space)  # Sampling must not advance the env's own generator.
    space.seed(0)
    return [space.sample() for _ in range(_N_ROWS)]


def _check_outcome(env: TensorEnv, states: Tree, outcome: Outcome) -> None:
    before, after = (
        {name: leaf.shape for name, leaf in tree.named_leaves(each, "states")}
        for each in (states, outcome.states)
    )
    if before != after:
        _refuse(env, "transition", f"gave the shapes {after}, where start gave {before}")
    for (name, old), new in zip(
        tree.named_leaves(states, "states"),
        tree.leaves(tree.map_leaves(lambda _, new: new, states, outcome.states)),
        strict=True,
    ):
        if new.dtype.kind == "f" and old.dtype.kind != "f":
            _refuse(env, "transition", f"gave floats as {name}, which start gave as {old.dtype}")
    for name, values in (("rewards", outcome.rewards), ("terminals", outcome.terminals)):
        if (shape := np.shape(values)) != (_N_ROWS,):
            problem = f"gave {name} of shape {shape} for {_N_ROWS} envs: give one for each"
            _refuse(env, "transition", problem)
    if outcome.terminals.dtype != bool:
        problem = f"gave terminals of dtype {outcome.terminals.dtype}: give booleans, like `x > 1`"
        _refuse(env, "transition", problem)
    if not isinstance(outcome.infos, dict | None):
        problem = "gave a fourth value that is not a dict of infos"
        _refuse(env, "transition", f"{problem}. For a time limit, set max_episode_length")
    if ACTION_MASK in _check_has_rows(env, "transition", outcome.infos or {}):
        _refuse(env, "transition", f"has an {ACTION_MASK} in its infos: put it in the observation")
    for key in {GAME_CONTINUES, RAW_RETURN} & set(outcome.infos or ()):
        _refuse(env, "transition", f"has the info {key!r}, which only wrappers may set")


def _check_envs_independent(env: TensorEnv, method: str, whole: Tree, *inputs: Tree) -> None:
    """Check that half of the envs get the same results alone as they get beside the others."""
    rows = slice(_N_ROWS // 2, None)
    alone = tree.leaves(_call(env, method, *tree.copy(tree.index(inputs, rows))))
    for own, other in zip(alone, tree.leaves(tree.index(whole, rows)), strict=True):
        if own.shape != other.shape or not np.allclose(own, other, 1e-3, 1e-4, equal_nan=True):
            problem = "lets one env's result depend on the others. A sum or a mean needs its axis"
            _refuse(env, method, f"{problem}, as in `b.sum(x, -1)`")


def _call(env: TensorEnv, method: str, *inputs: Tree) -> Tree:
    b = get_backend("np")
    with np.errstate(all="ignore"), explaining_faults(env, b):
        return tree.copy(b.tensors(getattr(env, method)(b, *inputs)))


def _call_checking_purity(env: TensorEnv, method: str, *inputs: Tree) -> Tree:
    """Call a method twice. It must change nothing, and give the same result both times."""
    given = tree.copy(inputs)
    attributes = {name: summary(value) for name, value in vars(env).items()}
    first = _call(env, method, *given)
    if not tree.equal(given, inputs):
        _refuse(env, method, "changes an argument in place: write `x = x + y`, not `x += y`")
    second = _call(env, method, *given)
    noise_advice = "Take random numbers from draw_start_noise and draw_step_noise"
    for name, value in vars(env).items():
        if attributes.get(name) != summary(value):
            fix = (
                noise_advice
                if isinstance(value, np.random.Generator)
                else "Keep that in the states"
            )
            _refuse(env, method, f"changes self.{name}, which a compiled rollout cannot do. {fix}")
    if not tree.equal(first, second):
        _refuse(env, method, f"gives different results for the same arguments. {noise_advice}")
    return first


def _check_has_rows(env: TensorEnv, method: str, values: Tree) -> Tree:
    for name, array in tree.named_leaves(values):
        if array.shape[:1] != (_N_ROWS,):
            what = f"{name or 'an array'} of shape {array.shape}"
            _refuse(env, method, f"gave {what} for {_N_ROWS} envs: give a row for each")
    return values


def _refuse(env: TensorEnv, method: str, problem: str) -> NoReturn:
    raise EnvError(f"{type(env).__name__}.{method} {problem}.")
