"""Keeps the table in docs/algorithms.md true, by trying each of its cells."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

from garage_lite import EnvSpec, spaces
from garage_lite.core import ConfigError
from garage_lite.envs import RL2Env
from garage_lite.recipes import ALGORITHMS, make_algorithm
from garage_lite.sampler import LocalSampler
from garage_lite.testing import NoiseEnv
from tests.algos.multi_task.helpers import is_multi_task, trains_teams, with_tasks

BOX, DISCRETE = spaces.Box(-1, 1, (2,)), spaces.Discrete(3)
ACTIONS = {
    "`Discrete`": [DISCRETE],
    "bounded `Box`": [BOX],
    "unbounded `Box`": [spaces.Box(-np.inf, np.inf, (2,))],
    "`MultiDiscrete`, `MultiBinary`": [spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)],
    "`Tuple`, `Dict`": [spaces.Tuple([DISCRETE, BOX]), spaces.Dict(gear=DISCRETE, steer=BOX)],
}
BOXES = [BOX, *ACTIONS["unbounded `Box`"], spaces.Dict(arm=BOX, rest=spaces.Tuple([BOX]))]
OBSERVATIONS = [
    *BOXES,
    *(space for column in ACTIONS.values() for space in column if space not in BOXES),
    spaces.Image((6, 6, 3)),
    spaces.Dict(camera=spaces.Image((6, 6, 1)), rest=spaces.Tuple([BOX, DISCRETE])),
]
MASKED = spaces.Dict(observation=BOX, action_mask=spaces.MultiBinary(3))


def read_table():
    text = (Path(__file__).parents[2] / "docs/algorithms.md").read_text()
    lines = text[text.index("| class | name |") :].split("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0].strip("`"): dict(zip(header, row, strict=True)) for row in rows}


TABLE = read_table()


def policy_of(row, backend, spec, **config):
    """The policy of the row's algorithm, or None if building that is refused."""
    name = row["name"].strip("`")
    options = {"backend": backend, "config": {"hidden_sizes": (2,), **config}}
    try:
        return make_algorithm(name, spec, **options).policy
    except ConfigError:
        return None


def test_the_table_has_every_algorithm():
    named = {recipe.algorithm.__name__: f"`{name}`" for name, recipe in ALGORITHMS.items()}
    assert {cls: row["name"] for cls, row in TABLE.items()} == named


@pytest.mark.parametrize("cls", TABLE)
def test_each_cell_is_true(backend, cls):
    if cls == "CMAES" and not importlib.util.find_spec("cma"):
        pytest.skip("needs cma")
    row = TABLE[cls]
    algo = row["name"].strip("`")

    def build(observations, actions, **config):
        env, of_tasks = with_tasks(algo, NoiseEnv(observations, actions))
        if of_tasks or trains_teams(algo):
            return policy_of(row, backend.name, env.spec, **config, **of_tasks)
        return policy_of(row, backend.name, EnvSpec(observations, actions), **config)

    def works(observations, actions, **config):
        if (policy := build(observations, actions, **config)) is None:
            return False
        # The env refuses what is not in its space. The NumPy twin spares TF a graph for each.
        env = NoiseEnv(observations, actions)
        env = with_tasks(algo, env)[0] if is_multi_task(algo) or trains_teams(algo) else env
        with LocalSampler(RL2Env(env) if cls.startswith("RL2") else env) as sampler:
            return len(sampler.obtain_steps(policy.to_backend("np"), 2)) == 2

    def obeys_a_mask():
        batch = {
            "observation": np.zeros((3, 2)),
            "action_mask": np.eye(3),
            "task_id": np.eye(3),
            "last_step": np.ones((3, 5)),
        }
        policy = build(MASKED, DISCRETE)
        if trains_teams(algo):
            whole = policy.observation_space.zeros(3)
            whole["first"] = {key: batch[key] for key in MASKED.spaces}
            return policy.get_actions(whole)[0]["first"].tolist() == [0, 1, 2]
        return bool(policy) and policy.get_actions(batch)[0].tolist() == [0, 1, 2]

    found = {name: {works(BOX, space) for space in column} for name, column in ACTIONS.items()}
    usual = DISCRETE if found["`Discrete`"] == {True} else BOX
    found["masks"] = {obeys_a_mask()}
    found["recurrence"] = {works(BOX, usual, recurrent=cell) for cell in ("gru", "lstm")}
    claims = {name: cell for name, cell in row.items() if name not in ("class", "name")}
    expected = {"all": OBSERVATIONS, "boxes": BOXES}[claims.pop("observations")]
    assert [space for space in OBSERVATIONS if works(space, usual)] == expected
    assert found == {name: {{"yes": True, "no": False}[cell]} for name, cell in claims.items()}
