"""`eval`, `play`, `plot` and `export` on runs of garage's scripts."""

import json
import warnings

import gymnasium
import numpy as np
import pytest

from garage_lite import export, play, plot
from garage_lite.compat import Trainer, Wrapper
from garage_lite.compat.envs import GymEnv, normalize
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.sampler import LocalSampler
from garage_lite.core import StorageError
from garage_lite.envs.statistics import freeze_statistics
from garage_lite.experiment import stored_statistics
from garage_lite.recipes.scoring import score_run
from garage_lite.spaces import Box
from tests.compat.own_parts import Climbing, Constant, Corridor, config

Image = pytest.importorskip("PIL.Image")
ID = "CompatLever-v0"


class Lever(gymnasium.Env):
    """Pays the action that reaches it."""

    observation_space, action_space = Box(0, 255, (32, 32), np.uint8), Box(-2, 2, (1,))
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.full((32, 32), 100, np.uint8), {}

    def step(self, action):
        return np.full((32, 32), 100, np.uint8), float(action[0]), False, False, {}

    def render(self):
        return np.zeros((8, 8, 3), np.uint8) if self.render_mode == "rgb_array" else None


class Painted(Corridor):
    render_modes = ("rgb_array",)

    def render(self, mode):
        self._validate_render_mode(mode)
        return np.full((8, 8, 3), 40 * self.steps, np.uint8)


@pytest.fixture(autouse=True)
def lever():
    gymnasium.register(ID, Lever, max_episode_steps=4)
    yield
    del gymnasium.registry[ID]


def trained(folder, env, limit=None):
    """A run whose policy's mean action is always 0.75."""
    import torch

    from garage_lite.compat.torch.algos import VPG
    from garage_lite.compat.torch.optimizers import OptimizerWrapper
    from garage_lite.compat.torch.policies import GaussianMLPPolicy
    from garage_lite.compat.torch.value_functions import GaussianMLPValueFunction

    set_seed(0)
    policy = GaussianMLPPolicy(
        env.spec,
        (2,),
        output_w_init=torch.nn.init.zeros_,
        output_b_init=lambda bias: torch.nn.init.constant_(bias, 0.75),
    )
    algo = VPG(
        env.spec,
        policy,
        GaussianMLPValueFunction(env.spec, (2,)),
        LocalSampler(policy, env, max_episode_length=limit or env.spec.max_episode_length),
        policy_optimizer=OptimizerWrapper((torch.optim.SGD, {"lr": 1e-20}), policy),
    )
    trainer = Trainer(config(folder))
    trainer.setup(algo, env)
    trainer.train(1, batch_size=8)
    return folder


@pytest.mark.torch
def test_normalize_is_kept_or_else_named(tmp_path):
    run, film = trained(tmp_path, normalize(GymEnv(ID))), tmp_path / "film.gif"
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert play(run, film, allow_pickle=True) == [4 * 1.5]
        assert score_run(run, 1, allow_pickle=True) == [4 * 1.5]
    with pytest.raises(StorageError, match=r"--allow-pickle.*lack the run's wrappers: Normalized"):
        play(run, film)
    with pytest.warns(UserWarning, match="wrapped in NormalizedEnv, and this one is not"):
        assert play(run, film, env=ID) == [4 * 0.75]
    with pytest.warns(UserWarning, match="wrapped in NormalizedEnv, and this one is not"):
        assert score_run(run, 1, env=ID) == [4 * 0.75]
    pytest.importorskip("onnx")
    with pytest.warns(UserWarning, match="env, NormalizedEnv, are not exported"):
        export(run, tmp_path / "policy.onnx")


@pytest.mark.torch
def test_the_policy_file_has_the_statistics_of_observations(tmp_path):
    def make():
        return normalize(GymEnv(ID), normalize_obs=True, obs_alpha=0.5)

    statistics, env = stored_statistics(trained(tmp_path, make())), make()
    mean, var = statistics["0"]["mean"], statistics["0"]["var"]
    assert (mean > 90).all()
    freeze_statistics(env, statistics)
    for _ in range(2):
        np.testing.assert_allclose(env.reset()[0], (100 - mean) / np.sqrt(var), rtol=1e-5)


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:max_episode_length is 9")
@pytest.mark.parametrize(
    ("arguments", "samplers_limit", "length"),
    [({}, None, 4), ({"is_image": True}, 2, 2), ({"max_episode_length": 9}, None, 4)],
)
def test_a_plain_env_is_known_by_its_id(tmp_path, arguments, samplers_limit, length):
    run = trained(tmp_path, GymEnv(ID, **arguments), samplers_limit)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert play(run, tmp_path / "film.gif") == [length * 0.75]
        assert score_run(run, 1) == [length * 0.75]
    pytest.importorskip("matplotlib")
    assert plot([run]).axes[0].get_title() == ID


@pytest.mark.torch
def test_an_id_that_names_a_module_still_needs_trust(tmp_path):
    file = trained(tmp_path, GymEnv(ID)) / "config.json"
    file.write_text(file.read_text().replace(ID, f"a_strangers_module:{ID}"))
    for tool in (score_run, lambda run: play(run, tmp_path / "film.gif")):
        with pytest.raises(StorageError, match="could run code"):
            tool(tmp_path)


@pytest.mark.torch
def test_an_environment_is_drawn_in_the_mode_for_pictures(tmp_path):
    run = trained(tmp_path, Wrapper(Painted(length=3)))
    assert json.loads((run / "config.json").read_text())["env_wrapped_in"] == ["Wrapper"]
    for env in (None, Wrapper(Painted(length=3))):
        assert play(run, tmp_path / "film.gif", env=env, allow_pickle=True) == [3 * 0.75]
        with Image.open(tmp_path / "film.gif") as film:
            film.seek(3)
            assert np.asarray(film.convert("L")).mean() == pytest.approx(120, abs=8)


class Forgetful(Lever):
    """Its state leaves out the count that its rewards show."""

    count = 0

    def step(self, action):
        self.count += 1
        return super().step(action)[0], float(self.count), False, False, {}

    def get_state(self):
        return {}

    def set_state(self, state):
        pass


def start(folder, env):
    policy, trainer = Constant(), Trainer(config(folder))
    trainer.setup(Climbing(policy, LocalSampler(policy, env)), env)
    trainer.train(1, batch_size=4)
    return (folder / "debug.log").read_text()


@pytest.mark.parametrize("wrap", [lambda env: env, normalize], ids=["plain", "normalized"])
def test_the_rehearsal_steps_copies_of_a_users_env(tmp_path, wrap):
    log = start(tmp_path / "good", wrap(GymEnv(Lever(), max_episode_length=50)))
    assert "resume exactly" not in log
    with pytest.warns(UserWarning, match="will not resume exactly"):
        start(tmp_path / "bad", wrap(GymEnv(Forgetful(), max_episode_length=50)))


class Filming(Wrapper):
    def step(self, action):
        self.render("rgb_array")
        return super().step(action)


def test_the_rehearsal_draws_nothing(tmp_path):
    log = start(tmp_path, Filming(GymEnv(Lever(), max_episode_length=5)))
    assert "It is not known whether this run will resume exactly" in log
