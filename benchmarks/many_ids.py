"""Time and peak memory of `train --epochs 1` on a simulated log of POJ's shape: 2,748 ids of one kind.

python benchmarks/many_ids.py --models dkt,akt [--answers 1000000]
"""

import argparse
import tempfile
from pathlib import Path

from commands import apart, time_command

import sparsekt


def write_log(path, answers):
    sparsekt.simulate(answers // 50, answers, 2748, 100).answers.drop(columns="concepts").to_csv(path, index=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--answers", type=int, default=1_000_000)
    parser.add_argument("--models", default="sparsekt-adaptive")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log, model = Path(folder, "log.csv"), Path(folder, "model.skt")
        apart(write_log, log, options.answers)
        for name in options.models.split(","):
            print(name, time_command("train", log, "--out", model, "--model", name, "--epochs", "1"), flush=True)


if __name__ == "__main__":
    main()
