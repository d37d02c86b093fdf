import gymnasium
import numpy as np
import pytest

from garage_lite import EnvSpec, StepType, spaces
from garage_lite.core import ConfigError, EnvError, set_seed
from garage_lite.envs import GarageEnv, GymEnv, TfEnv, as_gym_env
from garage_lite.envs.wrappers import ClipReward, MaxAndSkip
from garage_lite.spaces._akro import gym_spaces
from garage_lite.testing import DummyDiscretePixelEnv
from tests.envs.helpers import Counter, Old, Still, Walk


def gym_wrapped(env):
    import gym  # After garage_lite, which keeps it quiet.

    return gym.Wrapper(env)


def gym_026(env):
    env.observation_space = gym_spaces.Box(0, 255, (2,), np.uint8)
    env.action_space = gym_spaces.Discrete(3)
    return gym_wrapped(env)


KINDS = {
    "gymnasium": lambda env: env,
    "gym 0.26": gym_026,
    "old": Old,
    "old in a gym wrapper": lambda env: gym_wrapped(Old(env)),
    "GymEnv": GymEnv,
    "GarageEnv": GarageEnv,
    "wrapper": lambda env: MaxAndSkip(Old(env), 1),
    "factory": lambda env: lambda: env,
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


@every_kind
@pytest.mark.parametrize("cut_off", [False, True])
def test_gym_env_gives_typed_steps(kind, cut_off):
    counter = Counter(length=3, cut_off=cut_off)
    env = GymEnv(kind(counter))
    observation, info = env.reset(seed=np.int64(5))
    assert observation.tolist() == [0, 0]
    assert isinstance(info, dict)
    assert counter.seeds == [5]
    first, mid, last = (env.step(1) for _ in range(3))
    assert (first.first, mid.mid, last.last, mid.last) == (True, True, True, False)
    assert (last.terminal, last.timeout) == (not cut_off, cut_off)
    assert (last.reward, last.env_info["n"], last.observation.tolist()) == (3.0, 3, [3, 3])
    assert type(last.reward) is float
    assert env.spec == EnvSpec(spaces.Box(0, 255, (2,), np.uint8), spaces.Discrete(3))


@every_kind
def test_garage_env_speaks_the_old_protocol(kind):
    env = GarageEnv(kind(Counter()), False, 2)
    assert env.reset().tolist() == [0, 0]
    assert env.step(0)[1:] == (1.0, False, {"n": 1})
    assert env.step(0)[1:] == (2.0, True, {"n": 2, "TimeLimit.truncated": True})
    assert env.spec.max_episode_length == 2
    assert TfEnv is GarageEnv


@pytest.mark.parametrize(
    "make",
    [
        lambda: GymEnv(Counter(length=1), max_episode_length=1),
        lambda: GymEnv(gymnasium.wrappers.TimeLimit(Counter(length=1), 1)),
        lambda: GymEnv(GarageEnv(Counter(length=1), max_episode_length=1)),
    ],
)
def test_terminal_and_out_of_time_is_terminal(make):
    env = make()
    env.reset()
    assert env.step(0).step_type is StepType.TERMINAL
    env.reset()
    assert env.step_values(0)[2:4] == (True, False)


@pytest.mark.parametrize("adapter", [GymEnv, GarageEnv])
def test_stepping_out_of_turn_is_an_error(adapter):
    env = adapter(Counter(length=1))
    with pytest.raises(EnvError, match="before reset"):
        env.step(0)
    env.reset()
    env.step(0)
    with pytest.raises(EnvError, match="after the episode ended"):
        env.step(0)


@pytest.mark.parametrize(("limit", "length"), [(None, 200), (np.inf, 200), (5, 5), (230, 230)])
def test_a_limit_replaces_that_of_an_id(limit, length):
    env = GymEnv("Pendulum-v1", max_episode_length=limit)
    env.reset(seed=0)
    timeouts = [env.step(np.zeros(1)).timeout for _ in range(length)]
    assert timeouts == [False] * (length - 1) + [True]
    assert env.spec.max_episode_length == length


def test_the_limit_of_an_inner_env_is_found():
    limited = gymnasium.wrappers.TimeLimit(Counter(), 10)
    assert GymEnv(gymnasium.Wrapper(limited)).spec.max_episode_length == 10
    assert GymEnv(GarageEnv(limited)).spec.max_episode_length == 10
    assert GymEnv(ClipReward(MaxAndSkip(limited, 4))).spec.max_episode_length == 3
    assert GymEnv(Counter()).spec.max_episode_length is None


def test_only_is_image_makes_an_image():
    assert not isinstance(GymEnv(DummyDiscretePixelEnv()).observation_space, spaces.Image)
    env = GarageEnv(DummyDiscretePixelEnv(), is_image=True)
    assert isinstance(as_gym_env(env).spec.observation_space, spaces.Image)
    with pytest.raises(ConfigError, match="is_image"):
        GymEnv("CartPole-v1", is_image=True)


def test_as_gym_env_leaves_a_gym_env_alone():
    env = as_gym_env("CartPole-v1")
    assert as_gym_env(env) is env
    assert isinstance(as_gym_env(Counter).env, Counter)


VECTOR = spaces.Box(-1, 1, (3,))


@pytest.mark.parametrize(
    ("space", "good", "bad", "message"),
    [
        (VECTOR, np.zeros(3), np.zeros(1), r"\(1,\).*\(3,\)"),
        (VECTOR, [0, 0, 0], 0.0, r"\(\).*\(3,\)"),
        (spaces.Discrete(3), 1, [1, 2], r"\(2,\).*\(\)"),
        (spaces.Discrete(3), 1, None, "None"),
        (spaces.Dict(a=VECTOR), {"a": np.zeros(3)}, {"a": np.zeros(1)}, r"\['a'\].*\(1,\).*\(3,\)"),
        (spaces.Dict(a=VECTOR), {"a": np.zeros(3)}, {}, r"no observation\['a'\]"),
        (spaces.Tuple([VECTOR]), (np.zeros(3),), (np.zeros(3),) * 2, "2 parts"),
    ],
)
def test_a_wrong_observation_shape_is_named(space, good, bad, message):
    env = GymEnv(Still(good, space))
    env.reset()
    env.step(0)
    env.env.observation = bad
    with pytest.raises(EnvError, match=f"step gave.*{message}"):
        env.step(0)
    with pytest.raises(EnvError, match=f"reset gave.*{message}"):
        env.reset()


@pytest.mark.parametrize("kind", [lambda env: env, Old])
def test_an_observation_that_looks_like_a_reset_result(kind):
    space = spaces.Tuple([spaces.Discrete(5), spaces.Dict(a=spaces.Discrete(5))])
    assert GymEnv(kind(Still((1, {"a": 2}), space))).reset() == ((1, {"a": 2}), {})


def test_a_discrete_action_may_be_an_array_of_length_one():
    env = GymEnv("CartPole-v1")
    env.reset(seed=0)
    assert env.step(np.array([1])).observation[1] > 0.1
    with pytest.raises(EnvError, match=r"shape \(2,\)"):
        env.step(np.array([1, 0]))


def test_actions_are_not_clipped():
    env = GymEnv(Still(0, spaces.Discrete(2), VECTOR))
    env.reset()
    env.step(np.full(3, 3.0))
    assert env.action.tolist() == [3, 3, 3]


def test_a_reward_is_one_number():
    env = GymEnv(Still(0, spaces.Discrete(2), reward=np.array([2.0])))
    env.reset()
    assert env.step(0).reward == 2.0
    env.env.reward = np.zeros(2)
    with pytest.raises(EnvError, match="not one number"):
        env.step(0)


def test_a_step_in_no_known_protocol_is_an_error():
    env = GymEnv(Counter())
    env.reset()
    env.env.step = lambda action: (0, 0, False)
    with pytest.raises(EnvError, match="3 values"):
        env.step(0)


def test_options_reach_the_env_or_are_refused():
    assert GymEnv(Counter()).reset(options={"a": 1})[1] == {"options": {"a": 1}}
    with pytest.raises(EnvError, match="no options"):
        GymEnv(Old(Counter())).reset(options={"a": 1})


def test_an_unseeded_env_follows_set_seed():
    def first_observation(seed):
        set_seed(seed)
        return GymEnv(Walk()).reset()[0]

    assert first_observation(1) == first_observation(1) != first_observation(2)


def test_a_seeded_env_keeps_its_seed():
    walk, twin = Walk(), Walk()
    walk.reset(seed=3)
    twin.reset(seed=3)
    set_seed(1)
    assert GymEnv(walk).reset()[0] == twin.reset()[0]


def test_attributes_come_from_inner_layers():
    counter = Counter(length=7)
    env = GymEnv(gymnasium.Wrapper(counter))
    assert (env.length, env.unwrapped) == (7, counter)
    assert not hasattr(env, "width")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GymEnv(3), "needs an env"),
        (lambda: GymEnv(lambda: None), "needs an env"),
        (lambda: GymEnv(gymnasium.make_vec("CartPole-v1", 2)), "vector env"),
        (lambda: GymEnv(Still("a", gymnasium.spaces.Text(3))), "not a supported space"),
        (lambda: GymEnv(Counter(), max_episode_length=0), "max_episode_length"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ConfigError, match=message):
        make()
