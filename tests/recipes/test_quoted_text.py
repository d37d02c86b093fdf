"""Which written values are texts, by the type of their setting."""

import dataclasses
from pathlib import Path

import pytest

from garage_lite.algos import PPO
from garage_lite.bench import load_suite
from garage_lite.bench.space import Space
from garage_lite.cli.values import reading_settings
from garage_lite.core import configurable
from garage_lite.recipes.registry import find_recipe
from garage_lite.recipes.setting_types import own_setting_types

MINE = f"{__name__}:make"


def make(
    env_spec,
    backend,
    lr=None,
    rate=0.1,
    tag: str = "",
    path: Path | None = None,
    mode="auto",
    free=None,
    tags: list[str] = (),
):
    raise NotImplementedError


@configurable
class Tagged(PPO):
    tag: str = dataclasses.field(default="")
    weight: float = 1.0


@pytest.fixture
def read(tmp_path):
    def run(syntax, text, algo=MINE):
        file, flags = tmp_path / f"a.{syntax}", [text] if syntax == "set" else []
        file.write_text(text, "utf-8")
        with reading_settings(None if flags else file, flags, algo) as settings:
            return settings

    return run


@pytest.mark.parametrize("text", ["1.10", "1e3", "100k", "true", "none", "no", "3,4", " a\xa0"])
@pytest.mark.parametrize(
    ("syntax", "template"),
    [
        ("yaml", 'tag: "{}"'),
        ("toml", 'tag = "{}"'),
        ("json", '{{"tag": "{}"}}'),
        ("set", "tag='{}'"),
    ],
)
def test_a_quoted_text_stays_as_it_is(read, syntax, template, text):
    assert read(syntax, template.format(text)) == {"tag": text}


@pytest.mark.parametrize(
    ("syntax", "text", "value"),
    [
        ("yaml", "tag: 1.10", "1.10"),
        ("set", "tag=1.10", "1.10"),
        ("yaml", "path: 2024", "2024"),
        ("toml", 'path = "none"', None),
        ("yaml", "init_from: 2024", "2024"),
        ("json", '{"init_from": "1m"}', "1m"),
        ("toml", 'init_from = "none"', None),
        ("yaml", "log_info: ['1', '2k']", ["1", "2k"]),
        ("yaml", "tags: ['1.10', 'true']", ["1.10", "true"]),
        ("yaml", "mode: '1'", "1"),
        ("yaml", "mode: 1", 1),
        ("yaml", "free: '100k'", "100k"),
        ("yaml", "free: 100k", 100_000),
        ("toml", 'free = "1.10"', "1.10"),
        ("yaml", "network: {'m:Net': {a: '1', b: 1}}", {"m:Net": {"a": "1", "b": 1}}),
        ("set", "free=[true,none,a]", [True, None, "a"]),
        # These have no use for a text, or the format has no other spelling.
        ("yaml", "lr: '1e-3'", 1e-3),
        ("yaml", "rate: '1e-3'", 1e-3),
        ("yaml", "hidden_sizes: '64,64'", (64, 64)),
        ("json", '{"steps": "100k"}', 100_000),
        ("toml", 'free = "100k"', 100_000),
        ("toml", 'max_grad_norm = "none"', None),
    ],
)
def test_the_type_of_the_setting_decides(read, syntax, text, value):
    assert list(read(syntax, text).values()) == [value]


@pytest.mark.parametrize("algo", [f"{__name__}:Tagged", None])
def test_the_fields_of_a_subclass(read, algo):
    settings = read("yaml", f"{{algo: '{__name__}:Tagged', tag: '1', weight: '1', lr: '1'}}", algo)
    assert (settings["tag"], settings["weight"], settings["lr"]) == ("1", 1, 1)


def test_texts_in_a_suite(tmp_path):
    (file := tmp_path / "suite.yaml").write_text(
        f"""
        description: "3,4"
        reference_source: 1707.06340
        envs: [CartPole-v1]
        backends: [np]
        seeds: "1"
        steps: "1k"
        settings: {{tag: "1e3", rate: "1e3"}}
        groups:
          - {{algorithms: ["{MINE}"], label: "1.10"}}
          - {{algorithms: ["{MINE}"], label: no}}
        """
    )
    suite = load_suite(file)
    assert (suite.description, suite.reference_source) == ("3,4", "1707.06340")
    assert [(job.label, job.steps) for job in suite.jobs] == [("1.10", 1000), ("no", 1000)]
    assert suite.jobs[0].settings == {"tag": "1e3", "rate": 1000}


def test_texts_in_a_sweep():
    space = Space({"tag": "1.1,1.10", "free": "1,'1'"}, own_setting_types(find_recipe(MINE)))
    assert space.axes == {"tag": ["1.1", "1.10"], "free": [1, "1"]}
    assert len({space.label(point) for point in space.grid()}) == 4
