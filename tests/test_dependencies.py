"""The ranges in pyproject.toml. `.ci/oldest` runs the tests on their lower ends."""

import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
RANGES = {wanted.name: wanted.specifier for wanted in map(Requirement, PROJECT["dependencies"])}


def test_every_dependency_has_a_lower_bound():
    assert [name for name, versions in RANGES.items() if "0" in versions] == []


def test_no_msgspec_is_allowed_whose_decode_error_is_no_value_error():
    assert list(RANGES["msgspec"].filter(["0.19.0", "0.20.0"])) == []


@pytest.mark.parametrize("name", ["numba", "llvmlite", "faust-streaming", "aiokafka"])
def test_a_library_whose_private_api_is_used_is_capped(name):
    assert f"{Version(version(name)).major}.999" not in RANGES[name]
