"""Time and peak memory of one training epoch and of `predict`, as commands, on simulated logs.

python benchmarks/scale.py --answers 1000000,10000000
python benchmarks/scale.py --poj --models dkt,akt      # POJ's shape: a million answers, 2,748 ids of one kind
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import sparsekt


def write_log(path, answers, poj):
    from sparsekt.data.write import write_table

    frame = sparsekt.simulate(answers // 50, answers, 2748 if poj else 10_000, 100).answers
    write_table(frame.drop(columns="concepts") if poj else frame, path)


def measure(*arguments):
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "sparsekt", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 2**20:.2f} GB"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--answers", default="1000000")
    parser.add_argument("--models", default="sparsekt-adaptive")
    parser.add_argument("--poj", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log, model, out = (Path(folder, name) for name in ("log.csv", "model.skt", "out.parquet"))
        for answers in map(int, options.answers.split(",")):
            with ProcessPoolExecutor(1) as process:  # a child's peak memory starts at its parent's
                process.submit(write_log, log, answers, options.poj).result()
            for name in options.models.split(","):
                figures = f"train {measure('train', log, '--out', model, '--model', name, '--epochs', '1')}"
                if not options.poj:
                    figures += f"; predict {measure('predict', model, log, '--out', out)}"
                print(f"{name}, {answers:,} answers: {figures}", flush=True)


if __name__ == "__main__":
    main()
