"""Suites and sweeps over an env's arguments."""

import json

import pytest

from garage_lite.bench import load_suite, run_suite, sweep, write_report
from garage_lite.core import ConfigError
from tests.bench.helpers import ALGO, TINY

ENV = "tests.recipes.named_envs:narrow"
SUITE = {"algorithms": [ALGO], "backends": ["np"], "seeds": [1], "steps": 4, "episodes": 1}


def test_one_id_with_other_arguments_is_another_env(tmp_path):
    suite = SUITE | {"envs": [ENV, {ENV: {"pay": 2}}], "settings": TINY}
    results = run_suite(suite, tmp_path, n_jobs=1, console=False)
    assert [(r.job.env, r.score, r.success) for r in results] == [
        (ENV, 3, 0),
        (f"{ENV}[pay=2]", 6, 1),
    ]
    assert json.loads((tmp_path / results[1].job.path / "result.json").read_text())["success"] == 1
    assert f"{ENV}[pay=2]" in write_report(tmp_path)


def test_arguments_of_an_entry_go_over_those_of_the_settings(tmp_path):
    (file := tmp_path / "suite.yaml").write_text(
        "algorithms: ppo\nseeds: 1\nsettings: {env_kwargs: {a: 1}, env_kwargs.b: easy}\n"
        "envs: [A-v0, {A-v0: {a: '1'}}, B-v0]"
    )
    jobs = load_suite(file, envs="A-v0").jobs
    assert [job.env for job in jobs] == ["A-v0[a=1 b=easy]", "A-v0[a='1' b=easy]"]
    assert jobs[1].settings == {"env_kwargs": {"a": "1", "b": "easy"}}


def test_a_wrong_argument_shows_before_any_run(tmp_path):
    with pytest.raises(ConfigError, match="'pai'"):
        run_suite(SUITE | {"envs": [ENV, {ENV: {"pai": 2}}]}, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_sweep_varies_one_argument(tmp_path):
    options = {"steps": 4, "config": TINY, "n_episodes": 1, "backend": "np", "console": False}
    trials = sweep(ALGO, ENV, {"env_kwargs.pay": "1,2"}, tmp_path, n_jobs=1, **options)
    assert [trial.score for trial in trials] == [6, 3]
    assert json.loads((tmp_path / "best.json").read_text())["env_kwargs"] == {"pay": 2}
    trials = sweep(ALGO, ENV, {"env_kwargs.pay": "1,2"}, tmp_path, by="success", **options)
    assert [trial.score for trial in trials] == [1, 0]
