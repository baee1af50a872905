"""Time of a training epoch, or of windowed scoring, beside the peer's model of the same size.

    python benchmarks/speed.py data/assist2015 --models sparsekt-topk,sparsekt-soft
    python benchmarks/speed.py data/assist2017.csv.gz --models sparsekt-topk --task score
    python benchmarks/speed.py data/assist2015            # the 11 baselines
    OMP_NUM_THREADS=1 python benchmarks/speed.py data/assist2015 --models further --cpu-time --share 0.05

Our time is measured, batching included, and scaled up if `--share` is below 1. The peer's is its median batch
times its number of batches, without its data loading.
"""

import argparse
import math
import os
import resource
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
from harness import FURTHER_SETTINGS, PEER_PYTHON, PEER_SETTINGS, PYKT_SETTINGS, SPARSEKT_SETTINGS, ask_peer, padded

import sparsekt
from sparsekt.data.sequences import chunks, windows
from sparsekt.data.vocabulary import Vocabulary
from sparsekt.evaluation.protocols import Folds
from sparsekt.inference.building import build
from sparsekt.inference.networks import Networks
from sparsekt.inference.scoring import predict
from sparsekt.kernels.choice import SWITCH
from sparsekt.kernels.cpu.buffers import reusing_buffers
from sparsekt.models.registry import find_model
from sparsekt.training.loop import prepare, train_epoch
from sparsekt.training.optimizer import optimizer_for
from sparsekt.training.stepper import stepper_for


def with_questions_and_times(log):
    """Made-up ones, for the models that need them."""
    question = np.random.default_rng(0).integers(1000, size=len(log), dtype=np.int32)
    ids = np.arange(1000).astype(str).astype(object)
    return replace(log, question=question, question_ids=ids, columns={"timestamp": np.arange(len(log)) * 60.0})


def sample(history, share):
    students = len(history.offsets) - 1
    chosen = np.random.default_rng(0).permutation(students) < max(2, share * students)
    return history.subset(history.by_row(chosen))


def measure(name, options, together, plain):
    """Seconds and peak gigabytes on the host, ours and then the peer's. `plain` is ours alone, without the kernels."""
    if plain:
        os.environ[SWITCH] = "plain"
    kind, log = find_model(name), sparsekt.read_log(options.log)
    if (kind.needs_questions or name in FURTHER_SETTINGS) and not len(log.question_ids):
        log = with_questions_and_times(log)
    split = Folds(0).split(log)
    vocabulary = Vocabulary().with_answers(log, split.train)
    history = vocabulary.encode(log)
    settings = {} if options.our_size else PEER_SETTINGS.get(name, SPARSEKT_SETTINGS)
    model = build(kind, vocabulary.sizes, settings, train=history).members[0].train().to(options.device)

    training, optimizer = options.task == "train", optimizer_for(model, steps_per_epoch=100)
    history = prepare(model, history.subset(split.train if training else ~split.train & ~split.valid))

    clock = time.process_time if options.cpu_time else time.perf_counter

    def plan(part):
        return [chunks(part)] if training else list(windows(part, part.answered, model.context))

    def rows(part):
        return sum(sequences.lengths.sum() for sequences in plan(part))

    def seconds_for(part):
        stepper = stepper_for(optimizer, part)
        if training and options.device != "cpu":  # compiles and records; every epoch here has the same batches
            train_epoch(stepper, np.random.default_rng(0))
        together.wait()
        began = clock()
        if training:
            train_epoch(stepper, np.random.default_rng(0))
        else:
            predict(Networks([model.eval()]), part, part.answered)
        return (clock() - began) * rows(history) / rows(part)

    with reusing_buffers():  # as in training, where only the first batch needs fresh memory
        seconds_for(sample(history, 0.9 * model.settings.batch_size / len(chunks(history)) if training else 0.005))
        seconds = seconds_for(sample(history, options.share))
    ours = seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    if together.wait() or plain or name not in (*PEER_SETTINGS, "sparsekt-topk"):  # the peer runs alone
        return *ours, math.nan, math.nan

    data = padded(model, history, plan(history)[0][:4096])
    try:
        device, timing = options.peer_device or options.device, {"budget": options.budget, "clock": clock.__name__}
        batch_seconds, peak = ask_peer(options.peer_python, model, options.task, data, device, **timing)
    except subprocess.CalledProcessError:  # its traceback has been printed
        return *ours, math.nan, math.nan
    return *ours, batch_seconds * sum(map(len, plan(history))) / model.settings.batch_size, peak


def compare(name, options, at_once=1, plain=False):
    """As `measure`. Each run is a new process, with its own peak memory. Of several at once, the seconds a run."""
    context = get_context("spawn" if options.device == "cpu" else "forkserver")
    context.set_forkserver_preload(["sparsekt.api.train"])  # quicker, but it blurs the peak memory
    with context.Manager() as manager, ProcessPoolExecutor(at_once, context) as processes:
        together = manager.Barrier(at_once, timeout=600)
        ours, our_peak, peer, peer_peak = np.fmax.reduce(
            list(processes.map(measure, *zip(*[(name, options, together, plain)] * at_once, strict=True)))
        )
    return ours / at_once, our_peak, peer, peer_peak


def add_options(parser, device):
    parser.add_argument("log")
    parser.add_argument("--device", default=device)
    parser.add_argument("--peer-device", help="by default, the same")
    parser.add_argument("--task", choices=["train", "score"], default="train")
    parser.add_argument("--share", type=float, default=1.0, help="of the students, for our side")
    parser.add_argument("--budget", type=float, default=5.0, help="seconds for the peer; at least two batches")
    parser.add_argument("--cpu-time", action="store_true", help="in place of the wall clock, for a busy machine")
    parser.add_argument("--our-size", action="store_true", help="our default settings for both sides, not pyKT's")
    parser.add_argument("--peer-python", default=PEER_PYTHON)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_options(parser, device="cpu")
    parser.add_argument("--models", default=",".join(PYKT_SETTINGS), help="names, or `further`")
    parser.add_argument("--plain", action="store_true", help="also time our packed models in plain PyTorch")
    options = parser.parse_args()

    print("| Model | Ours, s | Plain, s | Peer, s | Ratio | Ours, GB | Peer, GB |\n|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for name in FURTHER_SETTINGS if options.models == "further" else options.models.split(","):
        ours, our_peak, peer, peer_peak = compare(name, options)
        ratios += [peer / ours] if math.isfinite(peer) else []
        plain = compare(name, options, plain=True)[0] if options.plain else math.nan
        seconds = f"{ours:.3g} | {plain:.3g} | {peer:.1f}"
        print(f"| {name} | {seconds} | {peer / ours:.1f}× | {our_peak:.2f} | {peer_peak:.2f} |", flush=True)
    if ratios:
        print(f"Geometric mean: {statistics.geometric_mean(ratios):.1f}×")


if __name__ == "__main__":
    main()
