import pytest

from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv
from garage_lite.recipes import EnvMaker
from tests.envs.families.futures import check_state_continues
from tests.envs.families.killing import check_killed_run_resumes
from tests.envs.helpers import make

pytestmark = pytest.mark.families

PIXELS = {
    "type": "GrayscaleObservation",
    "observation_shape": (64, 32),
    "stack_size": 2,
    "weights": [0.3, 0.6, 0.1],
}


def maker(env_id="highway-fast-v0", **config):
    return EnvMaker(env_id, env_kwargs={"config": config})


def test_a_killed_run_resumes(tmp_path):
    settings = {"n_envs": 2, "batch_size": 8, "minibatch_size": 8, "update_epochs": 1}
    env_kwargs = {"config": {"vehicles_count": 4, "duration": 7}}
    check_killed_run_resumes(
        tmp_path, "ppo", "highway-fast-v0", steps=24, env_kwargs=env_kwargs, **settings
    )


@pytest.mark.parametrize(
    "source", ["intersection-v0", "parking-v0", lambda: make("highway_env:merge-v0")]
)
def test_a_state_continues(source):
    check_state_continues(source, 2)


def test_pixels_are_drawn_without_a_screen_and_their_state_continues(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = check_state_continues(maker(observation=PIXELS), 2)
    assert env.reset()[0].any()


@pytest.mark.parametrize("env_id", ["highway-fast-v0", "parking-parked-v0"])
def test_an_env_that_was_drawn_can_be_saved(env_id, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = GymEnv(EnvMaker(env_id, env_kwargs={"render_mode": "rgb_array"}))
    env.reset(seed=0)
    assert env.render().any()
    env.set_state(env.get_state())


def test_the_duration_is_a_timeout():
    env = GymEnv(maker(duration=1, vehicles_count=0))
    env.reset(seed=0)
    step = env.step(1)
    assert (step.timeout, step.terminal) == (True, False)


def test_a_misspelt_key_of_the_config_is_refused():
    with pytest.raises(ConfigError, match="Did you mean 'lanes_count'"):
        GymEnv(maker(lane_count=2))


def test_every_id_is_of_the_family():
    import gymnasium
    import highway_env  # noqa: F401

    from garage_lite.envs.families import find_family

    specs = [s for s in gymnasium.registry.values() if "highway_env" in str(s.entry_point)]
    assert {find_family(spec.id).extra for spec in specs} == {"highway"}
