"""Compiled code that one process saves and another loads."""

import importlib
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numba import config

from sparsekt.kernels.cpu.compiling import cached, compiled

# Two helpers of one name, each too long for LLVM to inline.
HELPERS = f"""
import math
from sparsekt.kernels.cpu.compiling import compiled
from toy.constants import FIRST

def giving(answer):
    @compiled
    def helper(x):
        {"; ".join(["x = math.sin(x) + math.cos(x)"] * 30)}
        return answer if x < 9 else x
    return helper

first, second = giving(FIRST), giving(2.0)
"""
ENTRIES = """
from sparsekt.kernels.cpu.compiling import cached
from toy.helpers import first, second

@cached
def one(x):
    return max(first(x), first(x + 1))

@cached
def two(x):
    return max(second(x), second(x + 1))
"""


def write_package(folder, first=1.0):
    (folder / "toy").mkdir(parents=True, exist_ok=True)
    for name, text in {"__init__": "", "constants": f"FIRST = {first}", "helpers": HELPERS, "entries": ENTRIES}.items():
        (folder / "toy" / f"{name}.py").write_text(text)
    return folder


def test_code_saved_by_different_processes_keeps_its_own_helpers(tmp_path):
    def call(*names):
        program = f"import toy.entries as e\nfor f in map(vars(e).get, {names}): print(f(0.0), len(f.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
        ).split()

    write_package(tmp_path)
    assert call("one") + call("two") == ["1.0", "0", "2.0", "0"]
    assert call("one", "two") == ["1.0", "1", "2.0", "1"]


@pytest.fixture
def call_afresh(tmp_path, monkeypatch):
    """Imports the package anew from a folder, and gives the result of `one` and whether it came from the cache."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def call(folder, after_import=lambda: None):
        monkeypatch.syspath_prepend(folder)
        try:
            one = importlib.import_module("toy.entries").one
            after_import()
            return one(0.0), bool(one.stats.cache_hits)
        finally:
            for name in [name for name in sys.modules if name.split(".")[0] == "toy"]:
                del sys.modules[name]

    return call


def test_the_key_is_the_content_of_all_the_sources_as_they_were_imported(tmp_path, call_afresh):
    here = write_package(tmp_path / "here")
    assert call_afresh(here, after_import=lambda: write_package(here, first=5.0)) == (1.0, False)
    assert call_afresh(here) == (5.0, False)
    assert call_afresh(write_package(tmp_path / "elsewhere")) == (1.0, True)


def test_a_damaged_entry_is_compiled_again(tmp_path, call_afresh):
    call_afresh(write_package(tmp_path))
    (entry,) = (tmp_path / "cache" / "sparsekt").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:2000] + bytes(500) + whole[2500:])
    assert [call_afresh(tmp_path), call_afresh(tmp_path)] == [(1.0, False), (1.0, True)]


def test_without_a_writable_folder_nothing_is_cached(tmp_path, call_afresh):
    (tmp_path / "cache").write_text("a file is in the way")
    assert call_afresh(write_package(tmp_path)) == (1.0, False)


def test_a_closure_is_refused():
    with pytest.raises(TypeError, match="top of its module"):
        cached(lambda: 1)


@compiled
def last_row(table):
    return table[-1]


@compiled
def first_cell(table):
    return table[0][0]


@compiled
def picked_cell(table, rows):
    return table[rows][0, 0]


@cached
def made_viewed_and_picked(size, rows):
    table = np.ones((size, 2))
    return last_row(table), first_cell(table) + picked_cell(table, rows)


def test_arrays_live_as_long_as_they_are_used_and_no_longer():
    rows = np.zeros(100_000, np.int64)
    made_viewed_and_picked(1, rows)
    tracemalloc.start()
    row, cells = made_viewed_and_picked(100_000, rows)
    held = tracemalloc.get_traced_memory()[0]
    assert (list(row), cells) == ([1, 1], 2)
    del row
    left = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert left < 100_000 < 1_600_000 < held < 1_700_000  # the table, for as long as its row is kept
