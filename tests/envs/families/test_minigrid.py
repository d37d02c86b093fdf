import re

import gymnasium
import numpy as np
import pytest

import garage_lite
from garage_lite.core import ConfigError, EnvError
from garage_lite.envs import GymEnv
from garage_lite.envs.families import EncodeMiniGrid
from garage_lite.recipes import EnvMaker
from tests.docs.helpers import ROOT
from tests.envs.families.futures import check_state_continues
from tests.envs.families.killing import check_killed_run_resumes
from tests.envs.helpers import make

pytestmark = pytest.mark.families

RIGHT, FORWARD = 1, 2


def opened(env_id, **env_kwargs):
    return GymEnv(EnvMaker(env_id, env_kwargs=env_kwargs))


def test_a_killed_run_resumes(tmp_path):
    settings = {"n_envs": 2, "batch_size": 32, "minibatch_size": 32, "update_epochs": 1}
    env_id = "MiniGrid-DoorKey-5x5-v0"
    assert "success_rate" in check_killed_run_resumes(tmp_path, "ppo", env_id, steps=96, **settings)


def test_the_goal_is_a_success_but_lava_and_the_time_limit_are_not():
    env = GymEnv("MiniGrid-Empty-5x5-v0")
    env.reset(seed=0)
    steps = [env.step(action) for action in (FORWARD, FORWARD, RIGHT, FORWARD, FORWARD)]
    assert [step.env_info["is_success"] for step in steps] == [False] * 4 + [True]
    assert steps[-1].terminal

    env = opened("MiniGrid-Empty-5x5-v0", max_steps=1)
    env.reset(seed=0)
    step = env.step(FORWARD)
    assert (step.timeout, step.terminal, step.env_info["is_success"]) == (True, False, False)

    env = GymEnv("MiniGrid-DistShift1-v0")
    env.reset(seed=0)
    _, step = env.step(FORWARD), env.step(FORWARD)
    assert (step.terminal, step.env_info["is_success"]) == (True, False)


def test_cells_are_one_hot():
    grid = opened("MiniGrid-Empty-5x5-v0", obs_type="full").reset(seed=0)[0]["grid"]
    bits = {cell: np.flatnonzero(grid[cell]).tolist() for cell in [(0, 0), (1, 1), (3, 3)]}
    # A grey wall, the red agent facing east, and the green goal.
    assert bits == {(0, 0): [2, 16, 17], (1, 1): [10, 11, 17], (3, 3): [8, 12, 17]}


@pytest.mark.parametrize(
    ("obs_type", "key", "shape"),
    [
        ("view", "grid", (7, 7, 21)),
        ("full", "grid", (9, 7, 21)),
        ("pixels", "pixels", (56, 56, 3)),
        ("full-pixels", "pixels", (56, 72, 3)),
    ],
)
def test_each_view_fits_its_space(obs_type, key, shape):
    env = opened("MiniGrid-DistShift1-v0", obs_type=obs_type)
    observation, _ = env.reset(seed=0)
    assert observation.keys() == {key, "direction"}
    assert observation[key].shape == shape
    assert env.observation_space.contains(observation)


def test_missions_keep_the_order_of_their_objects():
    env = GymEnv("BabyAI-PutNextLocal-v0")
    env.reset(seed=0)

    def encoded(mission):
        env.unwrapped.mission = mission
        return env.step(RIGHT).observation["mission"]

    first = encoded("put the red ball next to the blue key")
    assert first.sum(axis=1).tolist() == [4, 5, *[0] * 7]
    assert (first != encoded("put the blue ball next to the red key")).sum() == 4
    task = "put a red box on your left next to the grey key in front of you"
    assert encoded(f"{task} and {task}, then {task} and {task}").any(axis=1).all()
    with pytest.raises(EnvError, match="unknown word 'dragon'"):
        encoded("go to the dragon")


@pytest.mark.parametrize("env_id", ["MiniGrid-LockedRoom-v0", "MiniGrid-Fetch-5x5-N2-v0"])
def test_a_mission_that_varies_is_observed(env_id):
    env = GymEnv(env_id)
    assert len({env.reset(seed=seed)[0]["mission"].tobytes() for seed in range(10)}) > 1


@pytest.mark.parametrize(
    ("wrapper", "shape"), [("ImgObsWrapper", (7, 7, 3)), ("FlatObsWrapper", (2835,))]
)
def test_minigrids_own_wrappers_get_its_own_observations(wrapper, shape):
    env = GymEnv(EnvMaker("MiniGrid-Empty-5x5-v0", env_wrappers=[f"minigrid.wrappers:{wrapper}"]))
    assert env.reset(seed=0)[0].shape == shape
    assert env.step(FORWARD).env_info["is_success"] is False


def test_wrappers_that_do_not_fit_the_observations_are_told_why():
    class OnlyImage(gymnasium.Wrapper):
        def __init__(self, env):
            super().__init__(env)
            self.observation_space = env.observation_space["image"]

    with pytest.raises(ConfigError, match=r"have the keys \['direction', 'grid'\]"):
        EnvMaker("MiniGrid-Empty-5x5-v0", env_wrappers=[OnlyImage])()
    with pytest.raises(ConfigError, match="Drop it with a last wrapper"):
        GymEnv(
            EnvMaker("MiniGrid-Empty-5x5-v0", env_wrappers=["minigrid.wrappers:FullyObsWrapper"])
        )


def test_the_manuals_policy_acts_on_the_manuals_wrapper(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/families.md").read_text("utf-8")
    wrapper, acting = re.findall(r"```py(?:thon)?\n(.*?)```", page, re.DOTALL)[:2]
    names = {"__name__": "page"}
    exec(wrapper, names)
    config = {"env_wrappers": [names["StepCost"]], "n_envs": 2, "batch_size": 64}
    garage_lite.train("ppo", "MiniGrid-DoorKey-5x5-v0", steps=64, config=config, out="runs/cost")
    exec(acting, names)
    assert names["action"] in names["env"].action_space


def test_an_unknown_view_is_refused():
    with pytest.raises(ConfigError, match="Did you mean 'pixels'"):
        opened("MiniGrid-Empty-5x5-v0", obs_type="pixel")


@pytest.mark.parametrize(
    "source",
    [
        "MiniGrid-Dynamic-Obstacles-8x8-v0",
        "BabyAI-BossLevel-v0",
        lambda: EncodeMiniGrid(make("minigrid:MiniGrid-DoorKey-5x5-v0"), "full"),
    ],
)
def test_a_state_continues(source):
    check_state_continues(source, 20)
