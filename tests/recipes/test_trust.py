"""Opening a run imports and calls nothing that the run names, unless the user trusts it."""

import json
import shutil
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import garage_lite
from garage_lite.cli.app import app
from garage_lite.core import StorageError
from garage_lite.envs import GymEnv
from garage_lite.experiment import save_policy
from garage_lite.experiment.files import container
from garage_lite.experiment.files.encoding import Encoder
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.recipes.scoring import score_run
from garage_lite.recipes.trust import refuse_named_code
from tests.recipes.helpers import TINY

MODULE = """
import gymnasium
def make(**_):
    return gymnasium.make("CartPole-v1")
def wrap(env):
    return env
"""


@pytest.fixture(autouse=True)
def _unimported_module(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("theirs", None)


@pytest.fixture
def run(tmp_path):
    def write(**config):
        (folder := tmp_path / "run").mkdir()
        policy = CategoricalMLPPolicy(GymEnv("CartPole-v1").spec)
        save_policy(policy, folder / "policy.safetensors")
        (folder / "config.json").write_text(json.dumps({"env": "CartPole-v1", **config}))
        return folder

    return write


def rewrite(file, kind, change):
    contents, encoder = container.read(file, kind), Encoder()
    encoder.objects = contents.objects
    encoder.arrays = {name: np.array(array) for name, array in contents.arrays.items()}
    change(contents)
    container.write(file, kind, contents.fields, encoder)


@pytest.mark.parametrize(
    "config",
    [
        {"env": "theirs:make"},
        {"env": "theirs:CartPole-v1"},
        {"env": "gymnasium:make", "env_kwargs": {"id": "CartPole-v1"}},
        {"env": "gymnasium.envs.registration:importlib.import_module"},
        {"env": "gymnasium.utils.play:CartPole-v1"},
        {"env": "garage_lite.envs:MultiTaskEnv", "env_kwargs": {"envs": ["theirs:CartPole-v1"]}},
        {"env_kwargs": {"config": {"vehicle": "theirs.make"}}},
        {"env_kwargs": "{'vehicle': 'theirs\\x2emake'}"},
        {"env_kwargs": {"folder": "/somewhere/else"}},
        {"env_wrappers": ["theirs:wrap"]},
        {"env_wrappers": "[{'theirs:wrap': {}}]"},
        {"env_wrappers": ["garage_lite.envs:dump_env"]},
        {"env_wrappers": [{"gymnasium.wrappers:RecordVideo": {"video_folder": "films"}}]},
    ],
    ids=str,
)
def test_eval_and_play_refuse_a_config_that_names_code(run, config):
    folder = run(**config)
    for opening in (score_run, lambda path: garage_lite.play(path, "film.gif")):
        with pytest.raises(StorageError, match="--allow-pickle"):
            opening(folder)
    garage_lite.load_policy(folder)
    assert "theirs" not in sys.modules


@pytest.mark.parametrize(
    "config",
    [
        {"env": "gymnasium:CartPole-v1", "env_kwargs": {"sutton_barto_reward": False}},
        {"env": "gymnasium.envs.classic_control:CartPoleEnv"},
        {"env_wrappers": ["gymnasium.wrappers:FlattenObservation"]},
        {"env_wrappers": [{"garage_lite.envs.wrappers:MaxAndSkip": {"skip": 2}}]},
    ],
    ids=str,
)
def test_known_packages_need_no_trust(run, config):
    assert score_run(run(**config), 1)[0] >= 8


def test_trust_or_naming_the_env_oneself_opens_it(run):
    folder = run(env="theirs:make", env_wrappers=["theirs:wrap"])
    with pytest.raises(StorageError, match="theirs:wrap"):
        score_run(folder, 1, env="CartPole-v1")
    own = score_run(folder, 1, env="CartPole-v1", env_wrappers=[])
    assert "theirs" not in sys.modules
    assert score_run(folder, 1, allow_pickle=True) == own


def test_arrays_do_not_go_to_a_package_that_may_unpickle_them():
    refuse_named_code("run", ["garage_lite/PointNavigation-v0", np.zeros(2)])
    with pytest.raises(StorageError, match="arrays"):
        refuse_named_code("run", ["Meta-World/MT1", np.zeros(2)])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Its config.json does not name its env, which therefore comes from its snapshot."""
    out = tmp_path_factory.mktemp("trained")
    garage_lite.train("ppo", ["CartPole-v1"], config=TINY, out=out, seed=1, console=False)
    return out


@pytest.mark.torch
@pytest.mark.parametrize(
    "entry",
    [
        {"class": "garage_lite.envs.GymEnv", "arguments": {"env_or_id": "theirs:CartPole-v1"}},
        {"class": "garage_lite.recipes.EnvMaker", "arguments": {"env": "theirs:make"}},
        {"class": "garage_lite.recipes.AtariMaker", "arguments": {"env_id": "theirs:Pong-v4"}},
        {
            "class": "garage_lite.recipes.EnvMaker",
            "arguments": {"env": "CartPole-v1", "env_wrappers": [{"$dict": [["theirs:wrap", {}]]}]},
        },
        {"class": "garage_lite.sampler.MultiprocessingSampler", "arguments": {"env": "Taxi-v4"}},
    ],
    ids=lambda entry: entry["class"],
)
def test_eval_refuses_a_snapshot_that_names_code(trained, tmp_path, entry):
    def change(contents):
        contents.objects.append(entry)
        contents.fields["blueprint"]["eval_env"] = {"$object": len(contents.objects) - 1}

    folder = shutil.copytree(trained, tmp_path / "run")
    assert len(score_run(folder, 1)) == 1
    rewrite(next(folder.glob("snapshots/*")), "snapshot", change)
    with pytest.raises(StorageError, match="could run code"):
        score_run(folder, 1)
    assert "theirs" not in sys.modules


@pytest.mark.torch
def test_init_from_imports_nothing(run):
    def name_a_network(contents):
        contents.objects[contents.fields["policy"]["$object"]]["arguments"]["network"] = (
            "theirs:make"
        )

    folder = run(env_wrappers=["theirs:wrap"])
    rewrite(folder / "policy.safetensors", "policy", name_a_network)
    config = TINY | {"init_from": folder, "baseline": "linear"}
    with pytest.raises(StorageError, match="give env_wrappers yourself"):
        garage_lite.train("ppo", "CartPole-v1", config=config)
    garage_lite.train("ppo", "CartPole-v1", config=config | {"env_wrappers": []}, console=False)
    assert "theirs" not in sys.modules


@pytest.mark.parametrize("command", [["tournament", "run", "random"], ["versus", "run"]])
@pytest.mark.parametrize(
    "config",
    [
        {"game": "theirs:TicTacToe-v0"},
        {"game": "TicTacToe-v0", "env_kwargs": {"rules": "theirs:make"}},
    ],
    ids=str,
)
def test_games_follow_the_same_rule(run, command, config):
    run(**config)
    assert "--allow-pickle" in str(CliRunner().invoke(app, command).exception)
    assert "theirs" not in sys.modules
