import json
import os
import subprocess
import sys
import textwrap

import pytest

from garage_lite.cli.values import parse_assignments

OTHER_FRAMEWORK = {"torch": "tensorflow", "tf": "torch"}


@pytest.fixture
def command(tmp_path):
    def run(*arguments, hide=()):
        script = f"import sys; sys.modules.update(dict.fromkeys({list(hide)}))\n"
        script += "from garage_lite.cli import main; main()"
        return subprocess.run(
            [sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=tmp_path
        )

    return run


def test_train_resume_and_eval(command, tmp_path, backend_name):
    (tmp_path / "settings.toml").write_text("lr = 0.5\nupdate-epochs = 2\ncompile = false")
    trained = command(
        *f"train ppo CartPole-v1 --backend {backend_name} --steps 512 --seed 1 --out a".split(),
        *["--set", "lr=1e-3", "--set", "hidden_sizes=8,8", "--config", "settings.toml"],
    )
    assert trained.returncode == 0, trained.stderr
    assert "512/512 steps" in trained.stdout
    assert "\x1b" not in trained.stdout
    config = json.loads((tmp_path / "a/config.json").read_text())
    assert (config["lr"], config["update_epochs"], config["hidden_sizes"]) == (1e-3, 2, [8, 8])

    assert "1,024 steps" in command("resume", "a", "--steps", "1k").stdout

    scored = command("eval", "a", "--episodes", "3", "--json", hide=["torch", "tensorflow"])
    result = json.loads(scored.stdout)
    assert len(result["returns"]) == 3
    assert result["mean_return"] == pytest.approx(sum(result["returns"]) / 3)


LEAKY_ENV = """
from gymnasium.envs.classic_control import CartPoleEnv


class Leaky(CartPoleEnv):
    def step(self, action):
        self.wind = getattr(self, "wind", 0) + 1
        self.force_mag = 10 + self.wind % 7
        return super().step(action)

    def __getstate__(self):
        return {**vars(self), "wind": 0}
"""


@pytest.mark.torch
@pytest.mark.parametrize(
    ("env", "code", "verdict"),
    [("CartPole-v1", 0, "resumes exactly"), ("leaky:Leaky", 1, "attribute Leaky.wind")],
)
def test_check_resume(command, tmp_path, env, code, verdict):
    (tmp_path / "leaky.py").write_text(LEAKY_ENV)
    checked = command("check-resume", "ppo", env, "--set", "batch_size=64", "--set", "n_envs=2")
    assert checked.returncode == code, checked.stderr
    assert verdict in checked.stdout


@pytest.mark.both
@pytest.mark.parametrize("backend", ["torch", "tf"])
def test_a_run_never_loads_the_other_framework(tmp_path, backend):
    script = f"""
        import sys, garage_lite
        garage_lite.train("ppo", "CartPole-v1", backend="{backend}", steps=256, out="a")
        garage_lite.resume("a", steps=512)
        garage_lite.load_policy("a").get_action([0, 0, 0, 0])
        sys.exit("{OTHER_FRAMEWORK[backend]}" in sys.modules)
    """
    result = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=tmp_path)
    assert result.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "hide", "words"),
    [
        ("train pop CartPole-v1", [], ["'ppo'"]),
        ("train ppo CartPol-v1", [], ["'CartPole-v1'"]),
        ("train dqn Pendulum-v1", [], ["Discrete", "ppo"]),
        ("train ppo CartPole-v1 --backend troch", [], ["'torch'"]),
        ("train ppo CartPole-v1 --backend tf", ["tensorflow"], ["pip install", "[tf]"]),
        ("train ppo CartPole-v1 --backend torch", ["torch"], ["pip install", "[torch]"]),
        ("train ppo ALE/Pong-v5", ["ale_py"], ["pip install", "[atari]"]),
        ("train ppo CartPole-v1 --set lr", [], ["NAME=VALUE"]),
        ("train ppo CartPole-v1 --config absent.toml", [], ["absent.toml"]),
        ("resume absent", [], ["no snapshot"]),
        ("eval absent", [], ["no policy"]),
        ("check-env CartPol-v1", [], ["'CartPole-v1'"]),
    ],
)
def test_bad_input_is_one_message_and_leaves_nothing(command, tmp_path, arguments, hide, words):
    result = command(*arguments.split(), hide=hide)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert all(word in result.stderr for word in words), result.stderr
    assert os.listdir(tmp_path) == []


def test_check_env_finds_an_env_in_the_working_folder(command, tmp_path):
    (tmp_path / "my_envs.py").write_text(
        textwrap.dedent("""
            import gymnasium
            from garage_lite.spaces import Discrete
            from garage_lite.testing import NoiseEnv
            gymnasium.register("Bad-v0", lambda: NoiseEnv(Discrete(2), Discrete(2), nan_at=3))
        """)
    )
    result = command("check-env", "my_envs:Bad-v0")
    assert (result.returncode, result.stderr) == (1, "")
    assert "At step 3, the reward is nan" in result.stdout
    assert command("check-env", "CartPole-v1").returncode == 0


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 1e-3),
        ("100_000", 100_000),
        ("1.5M", 1_500_000),
        ("64,64", (64, 64)),
        ("[64, 64]", [64, 64]),
        ("False", False),
        ("true", True),
        ("none", None),
        ("cuda:0", "cuda:0"),
        ("{'start': 1e-3, 'end': 0}", {"start": 1e-3, "end": 0}),
    ],
)
def test_values_are_read_as_people_type_them(text, value):
    assert parse_assignments([f"some-name={text}"]) == {"some_name": value}
