import json

import numpy as np
import pytest

from garage_lite.bench import Range, sweep
from garage_lite.bench.space import Space
from garage_lite.core import ConfigError
from tests.bench.helpers import ALGO, ENV, TINY


def run(out, vary, **options):
    fixed = {"steps": 8, "config": TINY, "n_episodes": 1, "backend": "np", "console": False}
    return sweep(ALGO, ENV, vary, out, **fixed | options)


def test_a_grid_ranks_its_points_over_seeds(tmp_path):
    trials = run(tmp_path, {"goal": [2.5, 1.5]}, seeds=[1, 2])
    assert [(t.settings, t.score, len(t.results)) for t in trials] == [
        ({"goal": 1.5}, -1, 2),
        ({"goal": 2.5}, -4, 2),
    ]
    assert json.loads((tmp_path / "best.json").read_text()) == {**TINY, "goal": 1.5}
    with pytest.raises(ConfigError, match="with steps 8, but this one has 4"):
        run(tmp_path, {"goal": [0.0]}, steps=4)


def test_a_longer_random_search_keeps_its_first_trials(tmp_path):
    (first,) = run(tmp_path, {"goal": Range(-1.0, 1.0)}, search="random", n_trials=1)
    trials = run(tmp_path, {"goal": "-1.0..1.0"}, search="random", n_trials=2)
    assert first in trials
    assert len(list(tmp_path.glob("runs/*/*/*/result.json"))) == 2


def test_optuna_gives_up_poor_trials_and_goes_on(tmp_path):
    pytest.importorskip("optuna")
    options = {"vary": {"goal": Range(0.5, 9.0)}, "search": "optuna", "n_jobs": 1}
    first = run(tmp_path, n_trials=3, **options)
    journal = tmp_path / "optuna.log"
    journal.write_bytes(journal.read_bytes()[:-20])
    trials = run(tmp_path, n_trials=7, **options)
    assert len(trials) == 7
    assert all(trial in trials for trial in first)
    finished = [trial for trial in trials if trial.score is not None]
    for trial in finished:
        assert trial.score == pytest.approx(-((trial.settings["goal"] - 0.5) ** 2), abs=1e-4)
    pruned = [trial for trial in trials if trial.score is None]
    assert {(t.results[0].status, t.results[0].steps) for t in pruned} == {("pruned", 2)}
    assert min(t.settings["goal"] for t in pruned) > finished[0].settings["goal"]


def test_values_as_they_are_typed():
    axes = {"a": "1e-4, 1e-3", "b": "[[8], [8, 8]]", "c": "relu,tanh", "d-e": "true,false"}
    assert Space(axes).axes == {
        "a": [1e-4, 1e-3],
        "b": [[8], [8, 8]],
        "c": ["relu", "tanh"],
        "d_e": [True, False],
    }
    space, rng = Space({"lr": "log:1e-4..1", "n": "1..3"}), np.random.default_rng(0)
    draws = [space.draw(rng) for _ in range(400)]
    assert {draw["n"] for draw in draws} == {1, 2, 3}
    assert np.mean([draw["lr"] < 1e-2 for draw in draws]) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[true,false]", [True, False]),
        (" ( true, none ) ", [True, None]),
        ("[relu, tanh]", ["relu", "tanh"]),
        ("[100k,1m]", [100_000, 1_000_000]),
        ("[8],[8,8]", [[8], [8, 8]]),
        ("(8,8),", [(8, 8)]),
        ("[[true,false],none]", [[True, False], None]),
        ("{start: 1e-3, end: 0},1e-3", [{"start": 1e-3, "end": 0}, 1e-3]),
        ("'a,b',it's", ["a,b", "it's"]),
        ("../a,../b", ["../a", "../b"]),
    ],
)
def test_a_list_in_any_spelling(text, values):
    assert Space({"x": text}).axes == {"x": values}


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        ({}, {}, "needs settings to vary"),
        ({"goal": 1}, {}, "a list of values or a Range"),
        ({"goal": "[1,2"}, {}, "brackets in the values of goal do not match"),
        ({"goal": "1,,2"}, {}, "values of goal have a gap"),
        ({"a-b": [1], "a_b": [2]}, {}, "each setting once"),
        ({"goal": "0..1"}, {}, "A grid needs a list"),
        ({"goal": "log:0..1"}, {"search": "random"}, "0 < low < high"),
        ({"goal": [1]}, {"search": "bayes"}, "Unknown search"),
        ({"goal": [1]}, {"n_trials": 3}, "every point"),
    ],
)
def test_bad_sweeps(tmp_path, vary, options, message):
    with pytest.raises(ConfigError, match=message):
        run(tmp_path, vary, **options)


def test_a_point_that_is_drawn_twice_at_once_is_run_once(tmp_path):
    pytest.importorskip("optuna")
    (trial,) = run(tmp_path, {"goal": [1.5]}, search="optuna", n_trials=2, n_jobs=2)
    assert trial.score == -1


def test_the_best_is_that_of_the_folder_even_without_snapshots(tmp_path):
    config = {"batch_size": 2, "snapshot_mode": "none"}
    run(tmp_path, {"goal": [1.5]}, config=config)
    run(tmp_path, {"goal": [2.5]}, config=config)
    assert json.loads((tmp_path / "best.json").read_text())["goal"] == 1.5
    with pytest.raises(ConfigError, match="with steps 8"):
        run(tmp_path, {"goal": [1.5]}, config=config, steps=4)


@pytest.mark.parametrize("name", ["seed", "backend", "steps"])
def test_what_the_sweep_itself_decides_cannot_be_varied(tmp_path, name):
    with pytest.raises(ConfigError, match=f"cannot vary {name}"):
        run(tmp_path, {name: [5, 6]})


def test_a_narrow_range_has_many_values():
    rng = np.random.default_rng(0)
    assert len({Range(0.999, 0.9999).draw(rng) for _ in range(100)}) > 50
