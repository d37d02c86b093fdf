"""What the tools say to runs, envs and paths that they cannot work with."""

import functools
import json

import gymnasium
import pytest

import garage_lite
from garage_lite.core import ConfigError, EnvError, MissingExtraError, StorageError
from garage_lite.envs import GymEnv
from garage_lite.experiment import save_policy
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.spaces import Box, Discrete
from garage_lite.testing import NoiseEnv
from tests.algos.meta.helpers import POINT, TINY_PEARL


class Drawn(NoiseEnv):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, result=None):
        super().__init__(Box(-1, 1, (4,)), Discrete(2))
        self.result = result

    def render(self):
        if isinstance(self.result, Exception):
            raise self.result
        return self.result


@pytest.fixture
def run(tmp_path):
    save_policy(CategoricalMLPPolicy(GymEnv(Drawn()).spec), tmp_path / "policy.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"env": "CartPole-v1"}))
    return tmp_path


def film(run, **options):
    pytest.importorskip("PIL")
    return garage_lite.play(run, run / "film.gif", max_steps=2, **options)


@pytest.mark.parametrize(
    ("result", "error", "cause"),
    [
        (None, EnvError, r"render\(\) gives no picture"),
        (OSError("no canvas"), EnvError, r"cannot be drawn: no canvas\. It needs a render"),
        (
            gymnasium.error.DependencyNotInstalled("pygame is not installed"),
            MissingExtraError,
            "pygame",
        ),
        (
            gymnasium.error.DependencyNotInstalled("Box2D is not installed"),
            EnvError,
            "Box2D is not installed",
        ),
    ],
)
def test_an_env_that_cannot_be_drawn_says_why(run, result, error, cause):
    with pytest.raises(error, match=cause):
        film(run, env=Drawn(result))
    assert not (run / "film.gif").exists()


def test_a_vector_env_cannot_be_played(run):
    with pytest.raises(ConfigError, match="vector env cannot be played"):
        film(run, env=gymnasium.vector.SyncVectorEnv([Drawn]))


def test_a_task_needs_an_env_that_has_tasks(run):
    with pytest.raises(ConfigError, match="no set_task"):
        film(run, task=1)


def test_a_plot_needs_runs():
    with pytest.raises(ConfigError, match="nothing to plot"):
        garage_lite.plot([])


def test_an_export_names_the_path_that_it_cannot_write(run):
    with pytest.raises(StorageError, match=r"Cannot write .*policy\.onnx"):
        garage_lite.export(run, run / "config.json/policy.onnx")


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:.*is damaged")
def test_a_meta_policy_is_not_recorded_and_plays_without_what_cannot_be_read(tmp_path):
    import torch

    pytest.importorskip("minari")
    run = tmp_path / "run"
    config = {**TINY_PEARL, "optimizer": functools.partial(torch.optim.Adam)}
    garage_lite.train(
        "pearl", POINT, backend="torch", steps=1, seed=0, out=run, config=config, console=False
    )
    with pytest.raises(ConfigError, match="meta-policy, whose tasks a dataset could not tell"):
        garage_lite.record(run, tmp_path / "set")
    for snapshot in (run / "snapshots").iterdir():
        snapshot.write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="shown") as caught:
        assert len(film(run)) == 1
    said = " ".join(str(warning.message) for warning in caught)
    assert "The policy is shown without adapting" in said
    assert "New tasks are shown in place of the run's test tasks" in said
