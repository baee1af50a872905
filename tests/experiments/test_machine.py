import json
import multiprocessing
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

import sparsekt
from sparsekt.errors import naming_flags
from sparsekt.experiments.runners import machine
from sparsekt.models.published.dkt import DKT

# In a module that only this process's `sys.path` leads to.
CHATTY = """
import os, sys, time
from sparsekt.errors import InputError, option
from sparsekt.models.published.dkt import DKT

class Chatty(DKT):
    def prepare(self, train):
        print("process", os.getpid(), flush=True)
        return train

class Crashing(DKT):
    def prepare(self, train):
        os._exit(7)

class Refusing(DKT):
    def prepare(self, train):
        raise InputError(f"Give {option('pass_mark')}.")

class Endless(DKT):
    def prepare(self, train):
        print("asleep", file=sys.stderr, flush=True)
        time.sleep(600)
"""


def test_workers_serve_many_runs_and_a_crash_costs_only_one(answers, tmp_path, monkeypatch, capfd):
    (tmp_path / "chatty.py").write_text(CHATTY)
    monkeypatch.syspath_prepend(tmp_path)
    from chatty import Chatty, Crashing, Refusing

    options = {"folds": [0], "workers": 2, "epochs": 1, "width": 8, "progress": False}
    start_method = multiprocessing.get_start_method(allow_none=True)
    with naming_flags():
        results = sparsekt.benchmark(answers, tmp_path / "a", models=[Crashing, Refusing, Chatty], **options)
    assert results.status.tolist() == ["failed", "failed", "done"]
    assert "code EXIT(7)" in results.error[0]
    assert "Give --pass-mark" in results.error[1]
    assert multiprocessing.get_start_method(allow_none=True) == start_method
    capfd.readouterr()

    sparsekt.benchmark(answers, tmp_path / "b", models=[Chatty], **options | {"folds": range(5)})
    printed = capfd.readouterr()
    assert not printed.out
    assert (printed.err.count("process"), len(set(printed.err.splitlines()))) == (5, 2)


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
@pytest.mark.parametrize("ctrl_c", [True, False])
def test_workers_end_with_their_parent(answers, tmp_path, ctrl_c):
    (tmp_path / "chatty.py").write_text(CHATTY)
    answers.to_csv(tmp_path / "class.csv", index=False)
    command = [
        "benchmark",
        "class.csv",
        "--out",
        "out",
        "--models",
        "chatty.py:Endless",
        "--folds",
        "0,1",
        "--workers",
        "2",
    ]
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-m", "sparsekt", *command], **options) as parent:
        for _ in range(2):
            assert any("asleep" in line for line in parent.stderr)
        os.killpg(parent.pid, signal.SIGINT) if ctrl_c else parent.kill()
        assert "Traceback" not in parent.communicate(timeout=60)[1]  # which waits for all that hold the pipe


def test_a_call_keeps_standard_output_and_records_the_warnings(answers, tmp_path):
    class Looking(DKT):
        def prepare(self, train):
            outputs.append(sys.stdout)
            return train

    outputs, log = [], sparsekt.read_log(answers)
    log = replace(log, source=replace(log.source, warnings=("A doubt.",)))
    sparsekt.benchmark({"a": log}, tmp_path, models=[Looking], folds=[0], epochs=1, width=8, progress=False)
    assert set(outputs) == {sys.stdout}
    assert json.loads((tmp_path / "runs/a/looking/fold0/result.json").read_text())["warnings"] == ["A doubt."]


@pytest.mark.parametrize(
    ("device", "workers", "cores", "expected"),
    [
        (None, None, 64, [0, 1] * 5),
        ("cuda", None, 3, [0, 1, 0]),
        ("cuda", 2, 64, [0, 1]),
        ("cuda:1", None, 64, [1] * 5),
    ],
)
def test_runs_spread_over_the_gpus(monkeypatch, device, workers, cores, expected):
    monkeypatch.setattr("sparsekt.training.device._tried", torch.device)
    monkeypatch.setattr(machine, "gpu_runs", lambda number: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    assert machine.devices_for(device, workers) == [f"{'cuda' if device else 'auto'}:{index}" for index in expected]
