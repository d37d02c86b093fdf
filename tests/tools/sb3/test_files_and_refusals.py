import base64
import io
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import garage_lite
from garage_lite import import_sb3, load_policy
from garage_lite.core import ConfigError, NonFiniteError, StorageError
from garage_lite.recipes.scoring import score_run
from tests.tools.sb3.helpers import (
    CHOICE,
    LOPSIDED,
    VECTOR,
    Noise,
    assert_same_actions,
    edit_data,
    read_zip,
    train_sb3,
    write_zip,
)

pytestmark = pytest.mark.torch


class Touch:
    """Makes a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def train_normalized(file, algorithm, env, policy="MlpPolicy", **options):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    normalized = VecNormalize(DummyVecEnv([lambda: env]))
    model = train_sb3(file, algorithm, normalized, policy, **options)
    normalized.save(statistics := file.with_name("vecnormalize.pkl"))
    return model, statistics


def replace_weights(file, weights):
    import torch

    torch.save(weights, stored := io.BytesIO())
    write_zip(file, {**read_zip(file), "policy.pth": stored.getvalue()})


def test_the_command_needs_no_sb3(file, run, tmp_path):
    def command(line, hidden="stable_baselines3"):
        script = f"import sys; sys.modules[{hidden!r}] = None; import garage_lite.cli"
        script += "; garage_lite.cli.main()"
        arguments = [sys.executable, "-c", script, *line.split()]
        return subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path)

    model, _ = train_normalized(file, "PPO", gymnasium.make("CartPole-v1"))
    line = "import model.zip --env CartPole-v1 --out run --vec-normalize vecnormalize.pkl"
    assert "torch is not installed" in command(line, hidden="torch").stderr
    done = command(f"{line} --allow-pickle")
    assert "garage-lite eval run" in done.stdout, done.stderr
    assert_same_actions(load_policy(run), model, None, model.get_env().normalize_obs)
    assert "Mean return" in command("eval run --episodes 1", hidden="torch").stdout


def test_no_pickle_in_the_data_is_opened(file, tmp_path):
    model = train_sb3(file, "PPO", Noise())
    touch = base64.b64encode(pickle.dumps(Touch(tmp_path / "ran"))).decode()

    def replace_pickles(data):
        for field in data.values():
            if isinstance(field, dict) and ":serialized:" in field:
                field[":serialized:"] = touch

    edit_data(file, replace_pickles)
    assert_same_actions(import_sb3(file, Noise(), allow_pickle=True), model)
    assert not (tmp_path / "ran").exists()


def test_no_code_among_the_weights_is_run(file, tmp_path):
    model = train_sb3(file, "PPO", Noise())
    replace_weights(file, {**model.policy.state_dict(), "extra": Touch(tmp_path / "ran")})
    with pytest.raises(StorageError, match="not a plain table of tensors"):
        import_sb3(file, Noise())
    assert not (tmp_path / "ran").exists()


def test_statistics_are_not_unpickled_unasked(file, tmp_path):
    train_sb3(file, "PPO", Noise())
    (tmp_path / "s.pkl").write_bytes(pickle.dumps(Touch(tmp_path / "ran")))
    with pytest.raises(StorageError, match="--allow-pickle"):
        import_sb3(file, Noise(), vec_normalize=tmp_path / "s.pkl")
    assert not (tmp_path / "ran").exists()


def test_forgotten_statistics_are_noticed(file):
    model, _ = train_normalized(file, "PPO", Noise())
    with pytest.raises(ConfigError, match=r"trained under VecNormalize.*--vec-normalize"):
        import_sb3(file, Noise())
    assert_same_actions(import_sb3(file, Noise(), vec_normalize=False), model)
    train_normalized(file, "DQN", Noise())
    with pytest.warns(UserWarning, match=r"vecnormalize\.pkl may hold statistics"):
        import_sb3(file, Noise())


def test_wrong_statistics_are_refused(file):
    _, statistics = train_normalized(file, "A2C", Noise(Box(0, 1, (2,))))
    train_sb3(file, "A2C", Noise())
    with pytest.raises(ConfigError, match=r"statistics of shape \(2,\)"):
        import_sb3(file, Noise(), vec_normalize=statistics, allow_pickle=True)
    with pytest.raises(StorageError, match=r"not what VecNormalize\.save writes"):
        import_sb3(file, Noise(), vec_normalize=file, allow_pickle=True)
    with pytest.raises(StorageError, match="Cannot read"):
        import_sb3(file, Noise(), vec_normalize=file.with_name("absent"), allow_pickle=True)


def test_a_model_as_people_pass_it_around(file, tmp_path):
    model = train_sb3(file, "DQN", Noise())
    shutil.unpack_archive(file, tmp_path / "unpacked")
    again = {f"model/{name}": data for name, data in read_zip(file).items()}
    write_zip(tmp_path / "again.zip", {**again, "__MACOSX/model/._data": b""})
    for name in ("model", "unpacked", "again.zip"):
        assert_same_actions(import_sb3(tmp_path / name, Noise()), model)


def test_files_that_are_no_models(file, run, tmp_path):
    train_sb3(file, "DQN", Noise())
    members = read_zip(file)
    (tmp_path / "cut.zip").write_bytes(file.read_bytes()[:5000])
    write_zip(tmp_path / "other.zip", {"notes.txt": "none"})
    write_zip(tmp_path / "list.zip", {**members, "data": "[1"})
    write_zip(tmp_path / "short.zip", {**members, "policy.pth": members["policy.pth"][:999]})
    write_zip(tmp_path / "bare.zip", {"data": members["data"]})
    for name, message in {
        "absent.zip": "Cannot read",
        "cut.zip": "is damaged",
        "other.zip": "holds no Stable-Baselines3 model",
        "list.zip": "is damaged",
        "short.zip": "is damaged",
        "bare.zip": "policy.pth",
    }.items():
        with pytest.raises(StorageError, match=message):
            import_sb3(tmp_path / name, Noise(), run)
    assert not run.exists()


def test_a_run_is_not_overwritten(file, run):
    train_sb3(file, "A2C", Noise())
    import_sb3(file, Noise(), run)
    before = (run / "policy.safetensors").read_bytes()
    train_sb3(file, "DQN", Noise())
    with pytest.raises(StorageError, match="holds a run already"):
        import_sb3(file, Noise(), run)
    assert (run / "policy.safetensors").read_bytes() == before


def test_an_env_that_has_no_name_must_be_given_to_score(file, run):
    train_sb3(file, "A2C", Noise())
    import_sb3(file, Noise, run)
    with pytest.raises(ConfigError, match="Name one with --env"):
        score_run(run, 1)
    assert len(score_run(run, 1, env=Noise)) == 1


def test_code_of_a_models_own_is_refused(file):
    import torch
    from stable_baselines3.common.policies import ActorCriticPolicy
    from stable_baselines3.common.torch_layers import FlattenExtractor

    class Doubling(FlattenExtractor):  # Its weights are those of the plain one.
        def forward(self, observations):
            return 2 * super().forward(observations)

    class OwnPolicy(ActorCriticPolicy):
        pass

    for options, cause in [
        ({"features_extractor_class": Doubling}, "features extractor, .*Doubling"),
        ({"policy": OwnPolicy}, f"policy is a class of {__name__}"),
        ({"activation_fn": torch.nn.GELU}, "activation_fn is .*GELU"),
        ({"activation_fn": torch.nn.PReLU}, "activation_fn is .*PReLU"),
        ({"activation_fn": lambda: torch.nn.LeakyReLU(0.2)}, "activation_fn is .*lambda"),
    ]:
        train_sb3(file, "A2C", Noise(), **options)
        with pytest.raises(ConfigError, match=cause):
            import_sb3(file, Noise())


def test_weights_that_were_added_removed_or_spoilt_are_refused(file):
    weights = train_sb3(file, "PPO", Noise(VECTOR, LOPSIDED)).policy.state_dict()
    bias = weights["action_net.bias"]
    for changed, error, cause in [
        (weights | {"action_net.scale": bias}, ConfigError, r"such as action_net\.scale"),
        (weights | {"action_net.bias": bias * np.nan}, NonFiniteError, "output_bias"),
        ({k: v for k, v in weights.items() if k != "log_std"}, ConfigError, "lacks .*log_std"),
    ]:
        replace_weights(file, changed)
        with pytest.raises(error, match=cause):
            import_sb3(file, Noise(VECTOR, LOPSIDED))


@pytest.mark.parametrize(
    ("trained_on", "given", "cause"),
    [
        ((VECTOR, CHOICE), (Box(-3, 3, (4,)), CHOICE), r"observes Box\(5\)"),
        ((VECTOR, CHOICE), (Discrete(5), CHOICE), r"observes Box\(5\)"),
        ((VECTOR, CHOICE), (Dict(a=VECTOR), CHOICE), r"observes Box\(5\)"),
        ((Box(0, 1, (2, 3)), CHOICE), (Box(0, 1, (3, 2)), CHOICE), r"observes Box\(2, 3\)"),
        ((Box(0, 255, (1, 4, 4), np.uint8), CHOICE), (Box(0, 1, (1, 4, 4)), CHOICE), "Image"),
        ((VECTOR, CHOICE), (VECTOR, Discrete(3)), r"actions are Discrete\(4\)"),
        ((VECTOR, CHOICE), (VECTOR, MultiBinary(4)), r"actions are Discrete\(4\)"),
        ((VECTOR, CHOICE), (VECTOR, Discrete(4, start=1)), "counts from 0"),
        ((VECTOR, MultiDiscrete([2, 3])), (VECTOR, MultiDiscrete([3, 2])), "actions are"),
        ((VECTOR, Box(-1, 1, (2,))), (VECTOR, LOPSIDED), "actions go from .*RescaleAction"),
    ],
)
def test_another_env_is_refused(file, run, trained_on, given, cause):
    train_sb3(file, "A2C", Noise(*trained_on))
    with pytest.raises(ConfigError, match=cause):
        import_sb3(file, Noise(*given), run)
    assert not run.exists()


def test_other_bounds_of_the_observations_are_warned_of(file):
    train_sb3(file, "A2C", Noise())
    with pytest.warns(UserWarning, match="other bounds"):
        import_sb3(file, Noise(Box(0, 100, (5,))))


def test_a_mask_that_the_model_did_not_obey_is_refused(file):
    env = Noise(Dict(observation=VECTOR, action_mask=MultiBinary(4)))
    train_sb3(file, "A2C", env, "MultiInputPolicy")
    with pytest.raises(ConfigError, match="action_mask"):
        import_sb3(file, env)


def test_whatever_opens_a_policy_says_that_a_model_needs_importing(file, run):
    train_sb3(file, "PPO", "CartPole-v1")
    for attempt in [
        lambda: load_policy(file),
        lambda: score_run(file),
        lambda: garage_lite.export(file, run / "policy.onnx"),
        lambda: garage_lite.train("ppo", "CartPole-v1", out=run, config={"init_from": file}),
    ]:
        with pytest.raises(StorageError, match=r"a Stable-Baselines3 model.*garage-lite import"):
            attempt()


def test_a_model_that_lacks_its_class_or_its_layers_is_refused(file):
    weights = train_sb3(file, "DQN", Noise()).policy.state_dict()
    first = "q_net.q_net.0.weight"
    replace_weights(file, {**weights, first: weights[first][:, :4].clone()})
    with pytest.raises(ConfigError, match="its first layer has 4 inputs, not 5"):
        import_sb3(file, Noise())
    replace_weights(file, {})
    with pytest.raises(ConfigError, match="lacks the weights of its policy"):
        import_sb3(file, Noise())
    edit_data(file, lambda data: data.pop("policy_class"))
    with pytest.raises(ConfigError, match="does not name its policy's class"):
        import_sb3(file, Noise())


def test_an_env_that_takes_whole_numbers_is_refused(file):
    train_sb3(file, "PPO", Noise(VECTOR, Box(-3, 3, (2,))))
    with pytest.raises(ConfigError, match="its actions are not whole numbers"):
        import_sb3(file, Noise(VECTOR, Box(-3, 3, (2,), np.int64)))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (Box(0, 1, (2, 2, 2)), "it flattens other, which a CNN policy here takes for an image"),
        (Box(0, 255, (1, 36, 36), np.uint8), "have their channels first, and others last"),
    ],
)
def test_images_that_one_cnn_policy_cannot_hold_are_refused(file, other, cause):
    camera = Box(0, 255, (36, 36, 1), np.uint8)
    # Stable-Baselines3 stores both layouts alike, but trains on just one at a time.
    trained_on = Dict(camera=camera, other=camera if other.dtype == np.uint8 else other)
    train_sb3(file, "PPO", Noise(trained_on), "MultiInputPolicy")
    env = Noise(Dict(camera=camera, other=other))
    with pytest.raises(ConfigError, match=cause):
        import_sb3(file, env)
