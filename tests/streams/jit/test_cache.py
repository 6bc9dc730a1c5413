import importlib
import secrets
import sys

import numpy as np
import pytest

SOURCES = {
    "constants": "SCALE = 2\nUNUSED = 1\n",
    "shapes": "from typing import NamedTuple\nclass Pair(NamedTuple):\n    first: int\n    second: int\n",
    "steps": "from streams.jit.kernels import step\n@step\ndef real(x):\n    return x.real + 1\n",
    "main": (
        "from streams.jit.kernels import kernel\n"
        "from . import constants\n"
        "from .steps import real\n"
        "@kernel\n"
        "def compute(pair):\n"
        "    'Words.'\n"
        "    return real(pair.first) * constants.SCALE\n"
    ),
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a kernel from freshly imported sources, and returns its result and whether it was cached."""
    package = tmp_path / f"kernels_{secrets.token_hex(4)}"
    package.mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(old="", new=""):
        for name, source in SOURCES.items():
            (package / f"{name}.py").write_text(source.replace(old, new))
            sys.modules.pop(f"{package.name}.{name}", None)
        sys.modules.pop(package.name, None)
        importlib.invalidate_caches()
        main, shapes = (importlib.import_module(f"{package.name}.{name}") for name in ("main", "shapes"))
        return main.compute(shapes.Pair(np.int64(10), np.int64(20))), bool(main.compute.stats.cache_hits)

    return run


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("SCALE = 2", "SCALE = 3", (33, False)),
        ("real + 1", "real + 2", (24, False)),
        ("first: int\n    second", "second: int\n    first", (42, False)),
        ("UNUSED = 1", "UNUSED = 5", (22, True)),
        ("    'Words.'\n", "    'Other words.'\n    # A comment.\n", (22, True)),
    ],
)
def test_a_kernel_is_compiled_again_exactly_when_something_it_uses_changes(run, old, new, expected):
    assert run() == (22, False)
    assert run(old, new) == expected
