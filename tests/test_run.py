import runpy
import shutil
import subprocess
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent


class Checkout:
    """A copy of the launcher, whose installs and final command are recorded instead of run."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.installs = []  # the arguments of each pip install, after its options
        self.environments = 0
        self.pip_status = 0
        for name in ("run", "pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, folder)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(venv, "create", self.create)
        monkeypatch.setattr(subprocess, "call", self.pip)
        monkeypatch.setattr("os.execv", lambda _, command: setattr(self, "command", command))

    def create(self, path, **_):
        self.environments += 1
        venv.EnvBuilder(symlinks=True).create(path)

    def pip(self, command, **_):
        if "pip" in command:
            self.installs.append(command[command.index("constraints.txt") + 1 :])
        return self.pip_status

    def run(self, *arguments):
        runpy.run_path(str(self.folder / "run"))["main"](list(arguments))
        return [Path(self.command[0]).name, *self.command[1:]]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    return Checkout(tmp_path, monkeypatch)


def test_arguments_reach_nextclick_pytest_or_the_benchmarks_after_one_install(checkout):
    assert checkout.run("bench", "http") == ["python", "-m", "benchmarks", "http"]
    assert checkout.run("demo", "my log.csv") == ["nextclick", "demo", "my log.csv"]
    assert checkout.run("test", "-x") == ["python", "-m", "pytest", "-x"]
    assert len(checkout.installs) == 1


def test_the_demo_installs_no_tools(checkout):
    checkout.run("demo")
    assert checkout.installs == [["--editable", ".[stack]"]]


def test_each_action_adds_its_tools_once_to_the_same_environment(checkout):
    for _ in range(2):
        checkout.run("demo")
        checkout.run("test")
        with pytest.raises(SystemExit, match="0"):
            checkout.run("lint")
        checkout.run("bench")

    _, test, lint, bench = ({Requirement(a).name for a in own if a[0].isalpha()} for own in checkout.installs)
    assert checkout.environments == 1
    assert {"pytest", "playwright"} <= test
    assert lint == {"import-linter", "mypy", "ruff"}
    assert bench == {"implicit", "matplotlib", "quixstreams"}
    assert test.isdisjoint(lint | bench)


def test_failed_addition_is_made_again_and_keeps_the_environment(checkout):
    checkout.run("demo")
    checkout.pip_status = 1
    with pytest.raises(SystemExit, match="pip could not install"):
        checkout.run("test")
    checkout.pip_status = 0
    checkout.run("demo")
    checkout.run("test")
    assert (len(checkout.installs), checkout.environments) == (3, 1)


@pytest.mark.parametrize("name", ["pyproject.toml", "constraints.txt"])
def test_changed_dependencies_are_installed(checkout, name):
    checkout.run("demo")
    (checkout.folder / name).write_text("# changed")
    checkout.run("demo")
    assert len(checkout.installs) == 2


def test_failed_install_is_made_again(checkout):
    checkout.pip_status = 1
    with pytest.raises(SystemExit, match="pip could not install"):
        checkout.run("demo")
    checkout.pip_status = 0
    checkout.run("demo")
    assert len(checkout.installs) == 2


def test_constraints_pin_every_dependency_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for extra in project["optional-dependencies"].values() for line in extra]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]

    for wanted in map(Requirement, project["dependencies"] + extras):
        name = canonicalize_name(wanted.name)
        versions = [str(pin.specifier).removeprefix("==") for pin in pins if pin.name == name]
        assert versions, f"{name} is not pinned; refresh constraints.txt"
        assert all(version in wanted.specifier for version in versions), name
