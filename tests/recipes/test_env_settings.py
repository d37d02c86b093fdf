"""`env_kwargs`, `env_wrappers` and "module:function"."""

import functools
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import garage_lite
from garage_lite.cli.values import parse_assignments
from garage_lite.core import ConfigError
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.recipes import AtariMaker, EnvMaker
from garage_lite.recipes.config_files import read_config
from garage_lite.recipes.environment import open_env
from garage_lite.recipes.scoring import score_run
from tests.recipes import named_envs
from tests.recipes.helpers import TINY, are_equal, config_of

HERE = "tests.recipes.named_envs"
ID, PADDED = f"{HERE}:Paying-v0", f"{HERE}:Padded"
RESIZE = "gymnasium.wrappers:ReshapeObservation"

pytestmark = pytest.mark.torch


@pytest.fixture
def train(tmp_path):
    def run(env, out="run", algo="ppo", **config):
        config = TINY | {"update_epochs": 1} | config
        return garage_lite.train(
            algo, env, seed=1, out=tmp_path / out, console=False, config=config
        )

    return run


def returns(runner, **options):
    return score_run(runner.folder, 2, allow_pickle=True, **options).tolist()


def width(runner):
    return runner.policy.env_spec.observation_space.flat_dim


@pytest.mark.parametrize(
    "env",
    [ID, f"{HERE}:Paying", f"{HERE}:make", named_envs.make, [ID, f"{HERE}:make"]],
    ids=["id", "id without version", "function by name", "function", "list"],
)
def test_arguments_and_wrappers_reach_training_and_eval(train, env):
    runner = train(env, env_kwargs={"pay": 2}, env_wrappers=[PADDED, {PADDED: {"n": 3}}])
    assert width(runner) == 6
    assert returns(runner) == [6, 6]


def test_an_env_object_takes_wrappers_and_refuses_arguments(train):
    assert width(train(named_envs.Paying(), env_wrappers=[named_envs.Padded])) == 3
    with pytest.raises(ConfigError, match="made already"):
        train(named_envs.Paying(), "other", env_kwargs={"pay": 2})


def test_workers_and_resume_make_it_again_with_no_pickle(train):
    settings = {"env_kwargs": {"pay": 2}, "env_wrappers": [named_envs.Padded], "n_envs": 2}
    whole = train(f"{HERE}:make", "whole", lr=1e-3, **settings)
    half = train(f"{HERE}:make", "half", lr=1e-3, steps=32, **settings)
    contents = RunFolder(half.folder).read_snapshot()
    sampler = contents.objects[contents.fields["blueprint"]["sampler"]["$object"]]
    stored = contents.decoder(allow_pickle=False).decode(sampler["arguments"]["env"])
    assert stored.unwrapped.pay == 2
    assert are_equal(garage_lite.resume(half.folder, steps=64, console=False).policy, whole.policy)
    shared = train(f"{HERE}:make", "shared", sampler="multiprocessing", n_workers=1, **settings)
    assert (shared.folder / "progress.csv").read_text().count(",6.0,") >= 2


@pytest.mark.parametrize(
    "extra", ["1", "none", "1k", (3, 4), (3,), {1: "a"}, math.inf, [1, {"b": "true"}]], ids=repr
)
def test_config_json_gives_the_env_the_same_values_again(train, extra):
    first = train(ID, env_kwargs={"extra": extra}, steps=32)
    config = read_config(first.folder / "config.json")
    named_envs.MADE.clear()
    out = first.folder.with_name("again")
    again = garage_lite.train("ppo", config["env"], config=config, out=out, console=False)
    assert {repr(each["extra"]) for each in named_envs.MADE} == {repr(extra)}
    assert are_equal(again.policy, first.policy)


def test_an_argument_that_is_no_plain_value_is_not_repeated_as_another(train):
    runner = train(ID, env_kwargs={"pay": 2, "extra": np.float32})
    assert returns(runner) == [6, 6]
    with pytest.raises(ConfigError, match="given in Python"):
        garage_lite.train("ppo", ID, config=read_config(runner.folder / "config.json"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"env_kwargs": {"pay": 2, "extra": "1"}}'),
        ("a.json", """{"env_kwargs": "{'pay': 2, 'extra': '1'}"}"""),
        ("a.yaml", "env-kwargs:\n  pay: 2\n  extra: '1'"),
        ("a.yaml", "env_kwargs: {pay: 2}\nenv_kwargs.extra: '1'"),
        ("a.toml", '[env_kwargs]\npay = 2\nextra = "1"'),
        (None, ["env_kwargs={'pay': 2, 'extra': '1'}"]),
        (None, ['env_kwargs={pay: 2, extra: "1"}']),
        (None, ["env_kwargs={'pay': 1, 'extra': '1'}", "env_kwargs.pay=2"]),
    ],
)
def test_ways_to_write_arguments(tmp_path, name, text):
    if name:
        (tmp_path / name).write_text(text)
    config = read_config(tmp_path / name) if name else parse_assignments(text)
    garage_lite.recipes.prepare("ppo", ID, out=tmp_path / "run", config=config).runner.close()
    assert named_envs.MADE[-1] == {"pay": 2, "extra": "1"}


def test_a_list_from_a_file_serves_as_a_tuple():
    wrappers = [{RESIZE: {"shape": [1, 2]}}]
    assert EnvMaker(ID, env_wrappers=wrappers)().reset()[0].shape == (1, 2)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (ID, {"env_kwargs": {"pai": 1}}, "unexpected keyword argument 'pai'"),
        (f"{HERE}:make", {"env_kwargs": {"pai": 1}}, "unexpected keyword argument 'pai'"),
        (f"{HERE}:tasks", {}, "'pays'"),
        (ID, {"env_kwargs": "{pay:2}"}, "must be a dict"),
        (ID, {"env_kwargs": [1]}, "must be a dict"),
        (ID, {"env_kwargs": {"pay": 1}, "env_kwargs.pay.x": 1}, "must lie in a dict"),
        (f"{HERE}:mkae", {}, f"Did you mean '{HERE}:make'"),
        (f"{HERE}:Payin-v0", {}, "Did you mean 'Paying-v0'"),
        (f"{HERE}:nothing", {}, "must return an env"),
        (f"{HERE}:MADE", {}, "class or a function"),
        ("no_such_module:make", {}, "Cannot import 'no_such_module'"),
        ("./envs.py:make", {}, "not with a path"),
        (ID, {"env_wrappers": ["no_such_module:Wrapper"]}, "Cannot import 'no_such_module'"),
        (ID, {"env_wrappers": [f"{HERE}:Paded"]}, f"Did you mean '{PADDED}'"),
        (ID, {"env_wrappers": ["gymnasium.wrappers.ClipAction"]}, "list of 'module:Class'"),
        (ID, {"env_wrappers": [{PADDED: {"m": 1}}]}, "unexpected keyword argument 'm'"),
        (ID, {"env_wrappers": [{PADDED: None, "n": 1}]}, "list of 'module:Class'"),
        (ID, {"env_wrappers": ["gymnasium.wrappers.vector:ClipAction"]}, "this is one env"),
        (f"{HERE}:vector", {"env_wrappers": [PADDED]}, "this is a vector env"),
        (f"{HERE}:vector", {"max_episode_length": 2}, "vector env"),
        (f"{HERE}:split", {"env_kwargs": {"pays": [1, 2]}}, "meta-learning"),
        (ID, {"env_wrapper": PADDED}, r"Write env_wrappers=\["),
        (ID, {"env_kwargs": {"max_episode_steps": 3}, "max_episode_length": 2}, "only one"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(train, env, settings, message):
    with pytest.raises(ConfigError, match=message):
        train(env, **settings)


def test_a_config_that_describes_its_wrapper_repeats(train, tmp_path):
    config = config_of(train("Taxi-v4", steps=32))
    assert config["env_wrapper"].endswith("ObserveActionMask")
    del config["env_kwargs"], config["env_wrappers"]  # As version 0.1 wrote it.
    again = garage_lite.train("ppo", "Taxi-v4", config=config, out=tmp_path / "b", console=False)
    assert config.items() <= config_of(again).items()


def test_a_function_may_give_a_vector_env(train):
    wrappers = ["gymnasium.wrappers.vector:ClipAction"]
    runner = train(f"{HERE}:vector", env_kwargs={"pay": 2}, env_wrappers=wrappers, n_envs=2)
    assert returns(runner) == [6, 6]


def test_a_function_may_give_tasks_with_their_split(train):
    settings = {"env_kwargs": {"pays": [5, 1, 1]}, "env_wrappers": [PADDED], "algo": "maml-ppo"}
    settings |= {"meta_batch_size": 2, "rollouts_per_meta_task": 2, "n_envs": 2}
    runner = train(f"{HERE}:split", **settings)
    assert width(runner) == 3
    assert returns(runner) == [15, 15]
    with pytest.raises(ConfigError, match="its own split"):
        train(f"{HERE}:split", "other", test_tasks=1, **settings)


def test_an_atari_id_keeps_its_preprocessing():
    pytest.importorskip("ale_py")
    opened = open_env("ALE/Pong-v5", env_kwargs={"n_frames": 2, "size": 40})
    assert sorted(opened.spec.observation_space.shape) == [2, 40, 40]
    assert AtariMaker("ALE/Pong-v5").clone().arguments() == {"env_id": "ALE/Pong-v5"}


def test_eval_and_play_take_other_arguments_and_keep_the_wrappers(train):
    runner = train(ID, env_kwargs={"pay": 2}, env_wrappers=[PADDED])
    assert returns(runner, env_kwargs={"pay": 3}) == [9, 9]
    assert returns(runner, env=f"{HERE}:make") == [3, 3]
    with pytest.raises(ConfigError, match="The policy was built for"):
        returns(runner, env_wrappers=[])
    pytest.importorskip("PIL")
    film = runner.folder / "film.gif"
    assert garage_lite.play(runner.folder, film, allow_pickle=True) == [6]
    assert garage_lite.play(runner.folder, film, env_kwargs={"pay": 4}, allow_pickle=True) == [12]


def test_eval_and_play_use_the_statistics_of_training_and_give_true_returns(train):
    pytest.importorskip("PIL")
    names = ("TimeAwareObservation", "NormalizeObservation", "NormalizeReward")
    wrappers = [f"gymnasium.wrappers:{name}" for name in names] + [f"{HERE}:Watched"]
    folder = train(ID, env_wrappers=wrappers, max_episode_length=9).folder
    for opening in (score_run, functools.partial(garage_lite.play, out=folder / "film.gif")):
        named_envs.SEEN.clear()
        assert list(opening(folder, n_episodes=1, allow_pickle=True)) == [3]
        # Training saw the times 0 to 3 about equally often. A new wrapper would start with 0.
        assert named_envs.SEEN[0][-1] == pytest.approx(-1.5 / np.std([0, 1, 2, 3]), rel=0.05)


def test_eval_makes_the_env_as_its_run_had_it(train):
    folder = train(f"{HERE}:Masked", env_kwargs={"has_mask": False}).folder
    with pytest.warns(UserWarning, match="does not see"):
        score_run(folder, 1, env_kwargs={"has_mask": True}, allow_pickle=True)


def test_export_says_that_it_leaves_the_wrappers_out(train):
    pytest.importorskip("onnx")
    folder = train(ID, env_wrappers=[PADDED]).folder
    with pytest.warns(UserWarning, match="Padded.*not exported"):
        garage_lite.export(folder, folder / "policy.onnx")


def test_init_from_takes_over_what_needs_no_trust(train):
    wrappers = [{RESIZE: {"shape": [1, 2]}}]
    first = train(ID, env_kwargs={"pay": 2}, env_wrappers=wrappers)
    config = config_of(train(ID, "second", init_from=first.folder))
    assert (config["env_kwargs"], config["env_wrappers"]) == ({"pay": 2}, wrappers)
    assert not config_of(train(ID, "third", init_from=first.folder, env_kwargs=None))["env_kwargs"]


def test_a_run_of_one_env_makes_it_once(train):
    named_envs.MADE.clear()
    train(f"{HERE}:make", check_resume=False)
    assert len(named_envs.MADE) == 1


@pytest.mark.parametrize(
    ("shape", "is_image"),
    [((2, 36, 36, 3), True), ((2, 3, 36, 36), True), ((2, 7, 7, 3), False), ((36,) * 4, False)],
)
def test_stacks_of_colour_frames_are_pixels(shape, is_image):
    env = named_envs.Paying()
    env.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
    assert open_env(env).is_image is is_image


def test_a_mask_of_binary_actions_is_observed():
    assert open_env(named_envs.Masked).wrapper == "ObserveActionMask"


def test_the_command_finds_a_module_in_its_folder_and_eval_asks_for_trust(tmp_path):
    (tmp_path / "lab.py").write_text(f"from {HERE} import make\nopen('imported', 'w').close()")

    def command(line, *more):
        script = "import sys; sys.path.remove(''); from garage_lite.cli import main; main()"
        arguments = [sys.executable, "-c", script, *line.split(), *more]
        variables = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
        return subprocess.run(
            arguments, capture_output=True, text=True, cwd=tmp_path, env=variables
        )

    (tmp_path / "tiny.json").write_text(json.dumps(TINY))
    command("train ppo lab:make --config tiny.json --out a --set", "env_kwargs={'pay': 2}")
    (tmp_path / "imported").unlink()
    assert "--allow-pickle" in command("eval a").stderr
    assert not (tmp_path / "imported").exists()
    assert "Success rate 1.00" in command("eval a --allow-pickle").stdout
    scores = json.loads(command("eval a --env lab:make --json --env-kwargs", "{'pay': 1}").stdout)
    assert (scores["mean_return"], scores["success_rate"]) == (3, 0)
