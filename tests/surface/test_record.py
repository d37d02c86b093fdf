"""The comparison notices what would break a program, and nothing else."""

from typing import Annotated

import pytest
import typer

from tests.surface import record

LIBRARY = """
class Base:
    def close(self): ...

class Shared(Base):
    def reset(self, seed=None): ...

class Agent(Shared, dict):
    def __init__(self, spec, size=1, *, lr=0.1): ...
    def act(self, obs): ...
    def _plan(self): ...
    @property
    def steps(self): ...

class Second(Shared): ...
class Third(Shared): ...
Alias = Agent
EXPORTS = ["Agent", "Alias", "Base", "Second", "Third"]
"""


def described(source):
    scope = {"__name__": "lib.agents"}
    exec(source, scope)
    return record.describe({f"lib.{name}": scope[name] for name in scope["EXPORTS"]}, "lib")


def faults(before, after):
    return sorted(record.breaks(record.from_lines(record.to_lines(before)), after))


def test_each_member_is_listed_once_and_none_is_foreign():
    assert sorted(record.to_lines(described(LIBRARY))) == [
        "lib.Agent(spec, size=, *, lr=) < lib.agents.~Shared",
        "lib.Agent.act(obs)",
        "lib.Agent.steps",
        "lib.Alias = lib.Agent",
        "lib.Base",
        "lib.Base.close()",
        "lib.Second < lib.agents.~Shared",
        "lib.Third < lib.agents.~Shared",
        "lib.agents.~Shared < lib.Base",
        "lib.agents.~Shared.reset(seed=)",
    ]


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('"Alias", ', "", "lib.Alias is gone"),
        ("def act", "def _act", "lib.Agent.act is gone"),
        ("def act", "def _act", "lib.Alias.act is gone"),
        ("def steps", "def n_steps", "lib.Agent.steps is gone"),
        ("def reset", "def restart", "lib.Third.reset is gone"),
        ("Shared(Base)", "Shared", "lib.Agent is no longer a lib.Base"),
        ("def _plan(self)", "def close(self, now)", "lib.Agent.close: now is new and required"),
        ("def act", "@property\n    def act", "lib.Agent.act no longer takes (obs)"),
        ("lr=0.1", "rate=0.1", "lib.Agent: lr is gone"),
        ("*, lr=0.1", "**settings", "lib.Agent: lr is gone"),
        ("lr=0.1", "lr", "lib.Agent: lr is now required"),
        ("size=1", "name=None, size=1", "lib.Agent: size has moved"),
        ("size=1, *", "*, size=1", "lib.Agent: size has moved"),
        ("spec,", "spec, /,", "lib.Agent: spec is gone"),
    ],
)
def test_a_break_is_named(old, new, fault):
    assert fault in faults(described(LIBRARY), described(LIBRARY.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("lr=0.1", "name=None, lr=0.1"),
        ("size=1, *,", "size=1,"),
        ("obs)", "obs=None, deterministic=False)"),
        ("def _plan", "def plan"),
        ("Shared", "Common"),
        ("def close(self): ...", "def close(self): ...\n    def steps(self): ..."),
    ],
)
def test_additions_and_private_changes_break_nothing(old, new):
    assert faults(described(LIBRARY), described(LIBRARY.replace(old, new))) == []


def test_a_lost_command_or_flag_is_named():
    def train(env: str, seed: Annotated[int, typer.Option("--seed", "-s")] = 0): ...
    def shorter(env: str, seed: int = 0): ...

    def commands(**functions):
        app = typer.Typer()
        for name, function in functions.items():
            app.command(name)(function)
        return record.describe_command("lib", typer.main.get_command(app))

    assert faults(commands(train=train, fit=train), commands(train=shorter, run=train)) == [
        "lib fit is gone",
        "lib train: -s is gone",
    ]
