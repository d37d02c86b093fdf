"""The table of other libraries' names is true of this library, and the page shows it."""

import functools
import inspect
import re

import gymnasium
import pytest

import garage_lite
import garage_lite.envs  # It registers our ids.
from garage_lite.core.hints import FUNCTION_SETTINGS
from garage_lite.core.other_libraries import LIBRARIES
from garage_lite.experiment import LocalRunner
from garage_lite.multiagent.ranking.matches import Benchmark
from tests.docs.porting import PAGE, with_current_tables
from tests.surface import record

CLASSES = [row for library in LIBRARIES.values() for row in library.classes]
SETTINGS = [row for library in LIBRARIES.values() for row in library.settings]
SETTINGS_OF_TRAIN = {"her_ratio", "her_strategy", "share_trunk"}


@functools.cache
def public_text():
    """Every public name and signature. Those of the frameworks' classes are read as recorded."""
    current = record.to_lines(record.describe_library(record.PARTS[0]))
    return "\n".join([*current, *record.read()])


@functools.cache
def public_arguments():
    return set(re.findall(r"[(,] ?(\w+)(?=[=,)])", public_text())) | SETTINGS_OF_TRAIN


def test_the_page_is_up_to_date():
    page = PAGE.read_text("utf-8")
    assert page == with_current_tables(page), "Run: python -m tests.docs.porting"
    assert set(LIBRARIES) - set(re.findall(r"<!-- names of (\S+)", page)) == {"CleanRL"}


def test_our_settings_exist():
    assert {word for row in SETTINGS for word in row.ours.split()} - public_arguments() == set()


def test_our_classes_exist():
    paths = set(re.findall(r"garage_lite\.([\w.]+)", public_text()))
    assert {path for row in CLASSES for path in row.ours.split()} - paths == set()
    owners = {owner for row in SETTINGS for owner in row.of.split()}
    assert owners - {path.rpartition(".")[2] for path in paths} == set()


def test_the_names_in_notes_exist():
    quoted = {code for row in CLASSES + SETTINGS for code in re.findall(r"`(.*?)`", row.note)}
    words = set(re.findall(r"\w+", public_text())) | {"log_dir", *Benchmark._fields}
    assert {code for code in quoted if code.isidentifier()} - words == set()

    assert {code for code in quoted if re.search(r"-v\d$", code)} - set(gymnasium.registry) == set()


@pytest.mark.parametrize(
    ("title", "function"),
    [
        ("LocalRunner", LocalRunner),
        ("runner.setup", LocalRunner.setup),
        ("runner.train", LocalRunner.train),
        ("garage_lite.train", garage_lite.train),
    ],
)
def test_functions_take_the_settings_that_hints_send_there(title, function):
    assert set(FUNCTION_SETTINGS[title].split()) <= set(inspect.signature(function).parameters)


@pytest.mark.torch
def test_train_takes_the_settings_that_are_in_no_signature():
    of_goals = garage_lite.list_settings("dqn", "garage_lite/BitFlipping-v0")
    assert (
        SETTINGS_OF_TRAIN - {*of_goals, *garage_lite.list_settings("ppo", "CartPole-v1")} == set()
    )
