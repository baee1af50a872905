"""The GPU path against its targets: tests, start-up, speed and accuracy. Exits with 1 if anything falls short.

    python benchmarks/gpu.py data/assist2015

It needs the `dev` extra, and `make peers` with a PyTorch that has CUDA. `--only` picks some of the checks.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import speed
import torch
from harness import PYKT_SETTINGS

import sparsekt
from sparsekt.kernels.choice import SWITCH

SPARSEKT = sys.executable, "-m", "sparsekt"
STEPWISE = "gkt", "iekt", "lpkt", "dimkt"  # by default these stay on the CPU


def tests(options, folder):
    contract = ["tests/models/test_contract.py", "-k", f"not (learns and ({' or '.join(STEPWISE)}))"]
    kernels = [f"tests/kernels/test_{name}.py" for name in ("attention", "dense", "recurrent")]
    for version, suites in ("auto", [*kernels, "tests/training/test_stepper.py", *contract]), ("plain", contract):
        command = sys.executable, "-m", "pytest", "-q", "-n", "logical", "--device", options.device, *suites
        code = subprocess.run(command, env=os.environ | {SWITCH: version, "OMP_NUM_THREADS": "1"}).returncode
        yield f"the tests with {SWITCH}={version}: exit code {code}", code == 0


def caches(folder):
    return {name: str(folder / name) for name in ("TRITON_CACHE_DIR", "NUMBA_CACHE_DIR")}


def start(options, folder):
    command = *SPARSEKT, "train", options.log, "--out", folder / "start.skt", "--epochs", "1"
    environment = os.environ | caches(folder)
    for run, limit in ("a first", 20), ("a later", 8):
        began = time.perf_counter()
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
            seconds = [time.perf_counter() - began for line in process.stderr if line.startswith(b"Epoch")]
        yield f"{run} run ends its first epoch after {seconds[0]:.1f} s (at most {limit})", seconds[0] <= limit


def train(options, folder):
    """From the file to a tested model. After `start`, nothing is left to compile but the CPU's training."""

    def seconds(device, *more):
        began, command = time.perf_counter(), (*SPARSEKT, "train", options.log, "--out", folder / "train.skt")
        subprocess.run([*command, "--device", device, *more], env=os.environ | caches(folder), check=True)
        return time.perf_counter() - began

    seconds("cpu", "--epochs", "1")
    cpu, gpu = seconds("cpu"), seconds("auto")
    yield f"`train`: {gpu:.1f} s (at most the CPU's {cpu:.1f})", gpu <= cpu


def topk(options, folder):
    for at_once, least in (1, 15), (5, 30):
        ours, _, peer, _ = speed.compare("sparsekt-topk", options, at_once)
        yield (
            f"topK, {at_once} at once: {ours:.3f} s a fold, {peer / ours:.1f}× (at least {least})",
            peer >= least * ours,
        )


def baselines(options, folder):
    ratios = []
    for name in PYKT_SETTINGS:
        on_cpu = argparse.Namespace(**vars(options) | {"device": "cpu", "peer_device": options.device, "share": 0.1})
        ours, _, peer, _ = speed.compare(name, on_cpu if name in STEPWISE else options)
        if np.isfinite(peer):
            ratios.append(peer / ours)
            yield f"{name}: {ours:.3f} s, {peer / ours:.1f}× (at least 3)", peer >= 3 * ours
        else:
            print(f"      {name}: {ours:.3f} s; the peer does not run here")
    mean = statistics.geometric_mean(ratios)
    yield f"the geometric mean of {len(ratios)} baselines: {mean:.1f}× (at least 10)", mean >= 10


def folds(options, folder):
    seconds, auc = {}, {}
    for side, device in ("gpu", options.device), ("cpu", "cpu"):
        began, where = time.perf_counter(), ("--out", folder / side, "--device", device)
        subprocess.run([*SPARSEKT, "benchmark", options.log, "--models", "sparsekt-adaptive", *where], check=True)
        seconds[side], auc[side] = time.perf_counter() - began, pd.read_csv(folder / side / "results.csv").auc.mean()
    yield f"five folds: {seconds['gpu']:.1f} s (under 45), and {seconds['cpu']:.1f} s on the CPU", seconds["gpu"] < 45
    yield f"their AUC: {auc['gpu']:.4f}, and {auc['cpu']:.4f} on the CPU", abs(auc["gpu"] - auc["cpu"]) <= 0.001

    model = next(folder.glob("gpu/runs/*/*/fold0/model.skt"))
    here, there = (sparsekt.load(model, device).predict(options.log).p_correct for device in ("cpu", options.device))
    gap = (here - there).abs().quantile(0.999)
    yield f"one model's predictions on both: 99.9% within {gap:.1e} (at most 1e-4)", gap <= 1e-4


def main():
    checks = {check.__name__: check for check in (tests, start, train, topk, baselines, folds)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    speed.add_options(parser, device="cuda")
    parser.add_argument("--only", nargs="+", choices=checks, default=checks)
    options, passed = parser.parse_args(), True
    print(torch.cuda.get_device_name(options.device) if options.device != "cpu" else "A dry run", torch.__version__)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            for finding, holds in checks[name](options, Path(folder)):
                print("ok   " if holds else "SHORT", finding, flush=True)
                passed &= bool(holds)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
