import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from streams.jit import linking
from streams.jit.kernels import kernel, step, vector_kernel

OUT_OF_BOUNDS = """
from typing import NamedTuple
import numpy as np
from streams.jit.by_reference import by_address
from streams.jit.kernels import kernel, step

class Table(NamedTuple):
    values: np.ndarray

@step
def read(table, at):
    return table.values[at]

@step
def read_next(table, at):
    return read(table, at + 1)

@kernel
def run(table, at):
    return read_next(by_address(table), at)

print(run(Table(np.arange(8)[:4]), 3))
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.parametrize("largest_inlined", [0, 10**6], ids=["called", "inlined"])
@pytest.mark.parametrize("decorate", [kernel, vector_kernel, numba.njit])
def test_a_step_can_be_reached_directly_through_steps_and_through_kernels(
    monkeypatch, decorate, largest_inlined
):
    monkeypatch.setattr(linking, "_LARGEST_INLINED", largest_inlined)
    first = step(lambda values: max(values[0], 1))
    doubled = step(lambda values: 2 * first(values))
    nested = kernel(lambda values: 10 * doubled(values))
    through_kernel = step(lambda values: nested(values) + doubled(values))
    total = decorate(lambda values: first(values) + doubled(values) + through_kernel(values))
    assert total(np.array([3])) == 3 + 6 + 66


def test_a_kernel_does_not_take_reordered_sums_from_its_first_caller():
    exact = kernel(lambda a, b: (a + b) - b)
    assert vector_kernel(lambda a, b: exact(a, b))(1.0, 1e30) == exact(1.0, 1e30) == 0


def test_bounds_checks_catch_a_read_in_a_step_although_the_unchecked_kernel_is_cached(tmp_path):
    (script := tmp_path / "script.py").write_text(OUT_OF_BOUNDS)

    def run(checked):
        variables = os.environ | {"NUMBA_BOUNDSCHECK": checked}
        return subprocess.run([sys.executable, script], env=variables, capture_output=True, text=True)

    assert run("0").stdout == "4\n"
    assert "IndexError" in run("1").stderr
