import io

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import garage_lite
from garage_lite import import_sb3, load_policy
from garage_lite.core import ConfigError
from garage_lite.recipes import prepare
from garage_lite.recipes.scoring import score_run
from tests.tools.sb3.helpers import (
    CHOICE,
    LOPSIDED,
    VECTOR,
    Noise,
    assert_same_actions,
    edit_data,
    observations_for,
    pictures,
    read_zip,
    train_sb3,
    write_zip,
)

pytestmark = [
    pytest.mark.torch,
    pytest.mark.filterwarnings("error:.*(other bounds|has no effect|may hold statistics)"),
    pytest.mark.filterwarnings("ignore:init_from. .* start fresh"),
]

PICTURES = "tests.tools.sb3.helpers:pictures"
LAST, FIRST = Box(0, 255, (36, 44, 3), np.uint8), Box(0, 255, (2, 44, 36), np.uint8)


def assert_ready_for_use(run, algo, env, model, normalize=lambda x: x, **config):
    """The stored policy, its export and a run that starts from it all act as the model does."""
    import onnxruntime

    policy = load_policy(run)
    observations = observations_for(policy)
    assert_same_actions(policy, model, observations, normalize)
    assert np.isfinite(score_run(run, 1, allow_pickle=":" in env)).all()

    few = observations[:100]
    expected = policy.get_actions(few, deterministic=True)[0]
    garage_lite.export(run, run / "policy.onnx")
    (exported,) = onnxruntime.InferenceSession(run / "policy.onnx").run(None, {"observation": few})
    np.testing.assert_allclose(exported, expected, rtol=1e-4, atol=1e-4)

    config |= {"init_from": run, "n_envs": 1, "batch_size": 16, "eval_episodes": 0}
    if algo in ("dqn", "sac", "td3"):
        config |= {"buffer_size": 64, "min_buffer_size": 8, "train_every": 8, "gradient_steps": 1}
    config |= {"compile": False, "check_resume": False, "snapshot_mode": "none"}
    runner, *plan = prepare(algo, env, steps=16, out=run / "next", config=config, console=False)
    started = runner.policy.get_actions(few, deterministic=True)[0]
    np.testing.assert_allclose(started, expected, atol=1e-5)
    runner.train(*plan)
    assert not np.array_equal(runner.policy.get_param_values(), policy.get_param_values())


@pytest.mark.parametrize(
    ("algorithm", "env"),
    [
        ("PPO", "CartPole-v1"),
        ("PPO", "Pendulum-v1"),
        ("A2C", "Acrobot-v1"),
        ("DQN", "CartPole-v1"),
        ("SAC", "Pendulum-v1"),
        ("TD3", "Pendulum-v1"),
    ],
)
def test_each_algorithm_imports_and_is_ready_for_use(file, run, algorithm, env):
    model = train_sb3(file, algorithm, env)
    import_sb3(file, env, run)
    assert f'"algo": "{algorithm.lower()}"' in (run / "config.json").read_text()
    assert_ready_for_use(run, algorithm.lower(), env, model)


@pytest.mark.parametrize(
    ("algorithm", "policy", "options"),
    [
        ("PPO", "CnnPolicy", {"net_arch": [16]}),  # Its tanh follows the CNN's ReLUs.
        ("DQN", "CnnPolicy", {}),
        ("A2C", "MlpPolicy", {}),
    ],
)
def test_a_model_of_images_is_ready_for_use(file, run, algorithm, policy, options):
    model = train_sb3(file, algorithm, pictures(), policy, **options)
    import_sb3(file, PICTURES, run)
    assert_ready_for_use(run, algorithm.lower(), PICTURES, model)


@pytest.mark.parametrize(
    ("algorithm", "observed", "actions", "options"),
    [
        ("PPO", VECTOR, LOPSIDED, {"net_arch": {"pi": [7, 9, 5], "vf": [3]}}),
        ("PPO", VECTOR, Box(-1, 1, (2, 3)), {"net_arch": []}),
        ("PPO", VECTOR, CHOICE, {"net_arch": [16] * 7}),  # Layer 10 comes after layer 2.
        ("PPO", Discrete(16), MultiDiscrete([3, 2, 4]), {}),
        ("A2C", MultiDiscrete([3, 5]), MultiBinary(3), {}),
        ("DQN", MultiBinary(6), CHOICE, {"net_arch": [32]}),
        ("DQN", Box(-1, 1, (3, 4), np.float64), CHOICE, {}),
        ("DQN", Box(0, 255, (2000,), np.uint8), CHOICE, {}),  # No image, so it is not scaled.
        ("SAC", VECTOR, LOPSIDED, {"net_arch": {"pi": [8], "qf": [4, 4]}, "n_critics": 3}),
        ("TD3", VECTOR, LOPSIDED, {"net_arch": [8]}),
        ("DDPG", VECTOR, LOPSIDED, {"net_arch": [8]}),
    ],
)
def test_spaces_and_architectures(file, algorithm, observed, actions, options):
    if actions is LOPSIDED and algorithm == "PPO":  # Its first actions lie around 0.
        actions = Box(np.float32([-0.2, 0.1]), np.float32([5, 0.3]))
    env = Noise(observed, actions)
    model = train_sb3(file, algorithm, env, **options)
    assert_same_actions(import_sb3(file, env), model)


@pytest.mark.parametrize("name", ["ELU", "LeakyReLU", "ReLU", "Sigmoid", "SiLU", "Softplus"])
def test_activations(file, name):
    import torch

    env = Noise(VECTOR, Box(-9, 9, (2,)))
    model = train_sb3(file, "A2C", env, activation_fn=getattr(torch.nn, name))
    assert_same_actions(import_sb3(file, env), model)


@pytest.mark.filterwarnings("ignore:.*as it is, from 0 to 255")
@pytest.mark.parametrize(
    ("algorithm", "observed", "options"),
    [
        ("A2C", FIRST, {"share_features_extractor": False}),
        ("A2C", LAST, {"features_extractor_kwargs": {"features_dim": 24}}),
        ("SAC", LAST, {"net_arch": [16]}),
        ("TD3", FIRST, {"net_arch": [16], "share_features_extractor": True}),
        ("A2C", Box(-1, 1, (2, 36, 44)), {"normalize_images": False}),
        ("A2C", LAST, {"normalize_images": False}),
    ],
)
def test_nature_cnns(file, algorithm, observed, options):
    env = Noise(observed, Box(-1e4, 1e4, (2,)) if algorithm == "A2C" else LOPSIDED)
    model = train_sb3(file, algorithm, env, "CnnPolicy", **options)
    policy = import_sb3(file, env)
    observations = observations_for(policy, 50)
    expected = model.predict(observations, deterministic=True)[0]
    actions = policy.get_actions(observations, deterministic=True)[0]
    assert (np.abs(actions - expected).max(0) < 1e-3 * expected.std(0)).all()


@pytest.mark.parametrize("extra", [[], [("camera", LAST)]], ids=["vectors", "with an image"])
def test_the_parts_of_a_dict_keep_their_places(file, extra):
    parts = [("z", VECTOR), ("lamps", MultiBinary(3)), *extra, ("a b", MultiDiscrete([2, 3]))]
    env = Noise(Dict([*parts, ("cell", Discrete(7)), ("grid", Box(0, 9, (2, 2)))]), LOPSIDED)
    model = train_sb3(file, "SAC", env, "MultiInputPolicy", net_arch=[16])
    policy = import_sb3(file, env)
    assert_same_actions(policy, model, observations_for(policy, 100))


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
def test_sampled_actions_have_the_same_spread(file, algorithm):
    import torch

    env = Noise(VECTOR, Box(-50, 50, (2,)))
    model = train_sb3(file, algorithm, env, net_arch=[16], log_std_init=-1)
    policy = import_sb3(file, env)
    observations = observations_for(policy, 20)
    if algorithm == "PPO":
        expected = model.policy.log_std
    else:
        expected = model.actor.get_action_dist_params(torch.as_tensor(observations))[1]
    log_std = policy.get_actions(observations)[1]["log_std"]
    np.testing.assert_allclose(log_std, expected.detach().expand(20, 2), atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*squashes its actions")
@pytest.mark.parametrize(
    ("algorithm", "options"),
    [("PPO", {}), ("PPO", {"squash_output": True, "full_std": False}), ("SAC", {"clip_mean": 0})],
)
def test_gsde_keeps_the_deterministic_actions(file, algorithm, options):
    model = train_sb3(file, algorithm, "Pendulum-v1", use_sde=True, **options)
    with pytest.warns(UserWarning, match="gSDE. Its deterministic actions are kept"):
        assert_same_actions(import_sb3(file, "Pendulum-v1"), model)


@pytest.mark.filterwarnings("ignore:.*gSDE")
def test_sac_with_gsde_clips_its_mean(file, run):
    model = train_sb3(file, "SAC", "Pendulum-v1", use_sde=True, clip_mean=0.2)
    policy = import_sb3(file, "Pendulum-v1", run)
    actions = model.predict(observations_for(policy), deterministic=True)[0]
    assert np.abs(actions).max() == pytest.approx(2 * np.tanh(0.2))
    assert_ready_for_use(run, "sac", "Pendulum-v1", model)


def normalized(env, **options):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    return VecNormalize(DummyVecEnv([lambda: env]), **options)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("PPO", {}),
        ("SAC", {"clip_obs": 1.5, "epsilon": 0.1}),
        ("A2C", {"clip_obs": np.inf}),
        ("A2C", {"norm_obs": False}),
    ],
)
def test_vec_normalize_goes_into_the_policy(file, run, algorithm, options):
    env, statistics = normalized(gymnasium.make("Pendulum-v1"), **options), file.with_name("s.pkl")
    model = train_sb3(file, algorithm, env)
    env.save(statistics)
    import_sb3(file, "Pendulum-v1", run, vec_normalize=statistics, allow_pickle=True)
    assert_ready_for_use(run, algorithm.lower(), "Pendulum-v1", model, env.normalize_obs)


def test_further_training_goes_on_from_the_statistics(file):
    env, statistics = normalized(Noise()), file.with_name("s.pkl")
    train_sb3(file, "PPO", env)
    env.save(statistics)
    policy = import_sb3(file, Noise(), vec_normalize=statistics, allow_pickle=True)
    batch = observations_for(policy, 10) + 5
    policy.update_obs_statistics(batch)
    env.obs_rms.update(batch)
    np.testing.assert_allclose(policy.obs_mean, env.obs_rms.mean, rtol=1e-4)
    np.testing.assert_allclose(policy.obs_std, np.sqrt(env.obs_rms.var), rtol=1e-4)


@pytest.mark.parametrize("reach", [1, 99])
def test_vec_normalize_of_some_keys(file, reach):
    noise = Noise(Dict(a=Box(-reach, reach, (2,)), b=Box(90, 99, (3,)), c=Discrete(3)), LOPSIDED)
    env, statistics = normalized(noise, norm_obs_keys=["b"]), file.with_name("s.pkl")
    model = train_sb3(file, "TD3", env, "MultiInputPolicy", net_arch=[8])
    env.save(statistics)
    options = {"vec_normalize": statistics, "allow_pickle": True}
    if reach > env.clip_obs:
        with pytest.raises(ConfigError, match="leaves a out"):
            import_sb3(file, noise, **options)
    else:
        assert_same_actions(import_sb3(file, noise, **options), model, None, env.normalize_obs)


def test_an_atari_model_sees_the_frames_that_it_was_trained_on(file, run):
    import ale_py
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    from garage_lite.envs.wrappers import make_atari

    gymnasium.register_envs(ale_py)
    game = "PongNoFrameskip-v4"
    trained_on, theirs = (
        VecFrameStack(make_atari_env(game, wrapper_kwargs={"noop_max": 0}), 3) for _ in range(2)
    )
    model = train_sb3(file, "DQN", trained_on, "CnnPolicy")
    with pytest.raises(ConfigError, match="'n_frames': 3"):
        import_sb3(file, game, run)
    policy = import_sb3(file, game, run, env_kwargs={"n_frames": 3})

    ours = make_atari(game, noop_max=0, n_frames=3)
    theirs.seed(0), theirs.reset(), ours.reset(seed=0)
    ours.step(2)  # As SB3's reset does after FIRE.
    frames = [(ours.step(2)[0], theirs.step([2])[0][0].copy()) for _ in range(40)][20:]
    own, other = np.array(frames).swapaxes(0, 1)
    np.testing.assert_array_equal(own, other)
    expected = model.q_net(model.policy.obs_to_tensor(own)[0]).detach()
    np.testing.assert_allclose(policy.qf.get_qval(own), expected, atol=1e-4)
    assert load_policy(run, "np").observation_space.shape == (84, 84, 3)


@pytest.mark.filterwarnings("ignore:.*env_wrappers")
def test_the_wrappers_that_a_refusal_names_stack_vectors_as_sb3_did(file, run):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    theirs = VecFrameStack(make_vec_env("Pendulum-v1"), 3)
    model = train_sb3(file, "PPO", theirs)
    with pytest.raises(ConfigError, match="VecFrameStack") as refusal:
        import_sb3(file, "Pendulum-v1", run)
    wrappers = str(refusal.value).split('"')[1]
    policy = import_sb3(file, "Pendulum-v1", run, env_wrappers=wrappers)

    ours = garage_lite.recipes.EnvMaker("Pendulum-v1", env_wrappers=wrappers)()
    theirs.seed(4)
    own, other = ours.reset(seed=4)[0], theirs.reset()
    for _ in range(5):
        own = ours.step(policy.get_action(own, deterministic=True)[0])[0]
        other = theirs.step(model.predict(other, deterministic=True)[0])[0]
        np.testing.assert_allclose(own, other[0], atol=1e-5)
    assert_ready_for_use(run, "ppo", "Pendulum-v1", model)


def test_the_wrapper_that_a_refusal_names_stacks_images_in_sb3s_order(file):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

    def env():
        return Noise(Box(0, 255, LAST.shape, np.uint8), Box(-99, 99, (1,)))

    theirs = VecFrameStack(DummyVecEnv([env]), 2)
    model = train_sb3(file, "A2C", theirs, "CnnPolicy")
    with pytest.raises(ConfigError, match="stacked frames") as refusal:
        import_sb3(file, env)
    wrappers = str(refusal.value).split('"')[1]
    policy = import_sb3(file, env, env_wrappers=wrappers)
    assert_same_actions(policy, model, observations_for(policy, 100))

    ours = garage_lite.recipes.EnvMaker(env, env_wrappers=wrappers)()
    theirs.seed(4), theirs.reset(), ours.reset(seed=4)
    np.testing.assert_array_equal(ours.step(np.zeros(1))[0], theirs.step(np.zeros((1, 1)))[0][0])


def test_a_mask_in_the_infos_is_not_put_into_the_observation(file, run):
    (taxi,) = [name for name in gymnasium.registry if name.startswith("Taxi-")]
    model = train_sb3(file, "DQN", taxi)
    import_sb3(file, taxi, run)
    assert_ready_for_use(run, "dqn", taxi, model)


def test_the_layout_of_older_versions(file):
    """They had shared layers, and old gym's spaces."""
    import torch

    model = train_sb3(file, "PPO", Noise())
    weights = model.policy.state_dict()
    names = {name: name.replace("policy_net.0", "shared_net.0") for name in weights}
    older = {names[name].replace("policy_net.2", "policy_net.0"): weights[name] for name in names}
    torch.save(older, stored := io.BytesIO(), _use_new_zipfile_serialization=False)
    write_zip(file, {**read_zip(file), "policy.pth": stored.getvalue()})

    def as_in_gym(data):
        data["observation_space"]["shape"] = data["observation_space"].pop("_shape")
        data["action_space"] = {":type:": "<class 'gym.spaces.discrete.Discrete'>", "n": 4}

    edit_data(file, as_in_gym)
    assert_same_actions(import_sb3(file, Noise()), model)
