"""CPU time and peak memory of the commands on simulated answers in daily Parquet files, reading included.

OMP_NUM_THREADS=1 python benchmarks/scale.py large --answers 10000000 100000000
"""

import argparse
from pathlib import Path

from commands import apart, time_command
from reading import write_days


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="in which to keep the files for another run")
    parser.add_argument("--answers", type=int, nargs="+", default=[10_000_000, 100_000_000])
    options = parser.parse_args()
    print("| Answers | Command | CPU seconds | Peak GB |\n|--:|---|--:|--:|")
    for answers in options.answers:
        log, model, out = (options.folder / f"{answers}{ending}" for ending in ("", ".skt", ".parquet"))
        apart(write_days, log, answers)
        commands = {
            "train": (log, "--out", model, "--epochs", "1"),
            "predict": (model, log, "--out", out),
            "evaluate": (model, log),
            "update": (model, log, "--out", options.folder / "updated.skt"),
        }
        for name, arguments in commands.items():
            seconds, peak = time_command(name, *arguments)
            print(f"| {answers:,} | `{name}` | {seconds:.0f} | {peak:.1f} |", flush=True)


if __name__ == "__main__":
    main()
