"""The versions that pyproject.toml promises are the ones that tox and the workflow test."""

import configparser
import importlib.metadata
import os
import re
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.docs.helpers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
TOX = configparser.ConfigParser(interpolation=None)
TOX.read(ROOT / "tox.ini", "utf-8")
ENVIRONMENTS = TOX["tox"]["env_list"].split(", ")


def requirements(extras):
    lines = [*PROJECT["dependencies"], *(line for name in extras for line in EXTRAS[name])]
    return [Requirement(line) for line in lines]


def versions(requirements, operator):
    """(package, version) for each clause that has this operator."""
    return {
        (canonicalize_name(requirement.name), Version(clause.version))
        for requirement in requirements
        for clause in requirement.specifier
        if clause.operator == operator
    }


def pins(file):
    lines = (ROOT / file).read_text("utf-8").splitlines()
    return versions([Requirement(line) for line in lines if line and line[0] != "#"], "==")


DECLARED = requirements(EXTRAS.keys() - {"all", "dev"})
IN_LOWEST = requirements(TOX["testenv:lowest"]["extras"].split(", "))


def test_every_requirement_has_a_lower_bound():
    bounded = dict(versions(DECLARED, ">="))
    assert [each.name for each in DECLARED if canonicalize_name(each.name) not in bounded] == []


def test_the_lowest_constraints_are_the_lower_bounds_and_the_usual_test_tools():
    tools = TOX["testenv:lowest"]["deps"].split()
    pinned_tools = {(name, version) for name, version in pins("constraints.txt") if name in tools}
    assert pins("constraints-lowest.txt") == versions(IN_LOWEST, ">=") | pinned_tools


def test_a_bound_that_lowest_leaves_out_is_the_version_that_the_other_environments_test():
    assert versions(DECLARED, ">=") - versions(IN_LOWEST, ">=") <= pins("constraints.txt")


@pytest.mark.skipif(os.environ.get("TOX_ENV_NAME") != "lowest", reason="for tox -e lowest")
def test_lowest_has_installed_the_lower_bounds():
    for_this_machine = [each for each in IN_LOWEST if not each.marker or each.marker.evaluate()]
    bounds = dict(versions(for_this_machine, ">="))
    assert {name: Version(importlib.metadata.version(name)) for name in bounds} == bounds


def test_the_classifiers_name_the_pythons_that_are_tested():
    newer = {f"3.{name[3:]}" for name in ENVIRONMENTS if name.startswith("py3")}
    named = re.findall(r"Python :: (3\.\d+)", " ".join(PROJECT["classifiers"]))
    assert set(named) == {PROJECT["requires-python"].removeprefix(">="), *newer}


def test_the_workflow_runs_every_environment():
    workflow = yaml.safe_load((ROOT / ".github/workflows/test.yml").read_text("utf-8"))
    assert workflow["jobs"]["test"]["strategy"]["matrix"]["environment"] == ENVIRONMENTS
