"""What the commands say to arguments and files that they cannot use."""

import pytest
from typer.testing import CliRunner

from garage_lite.cli.app import app
from garage_lite.core import ConfigError


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train ppo", "Name an algorithm and an env, as in `garage-lite train ppo"),
        ("sweep ppo CartPole-v1 --vary lr", "--vary takes NAME=VALUES"),
        ("sweep ppo CartPole-v1 --vary lr=0.1 --vary lr=0.2", "once for each name"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(command, tmp_path, line, cause):
    with pytest.raises(ConfigError, match=cause):
        command(line)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lr: 0.1\n[a, b]: 2", "the key on line 2 is not a name"),
        ("<<: base", "<< takes a table, on line 1"),
        ("lr: \x07", "unacceptable character #x0007"),
    ],
)
def test_a_mistake_in_a_yaml_file_is_named(command, tmp_path, text, cause):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(ConfigError, match=f"settings.yaml.*{cause}"):
        command("train ppo CartPole-v1 --config settings.yaml")
