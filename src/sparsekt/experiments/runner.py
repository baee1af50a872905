"""Performing runs on this machine's cores. Each gets its own process, so that a crash costs only that run."""

import json
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import cloudpickle
import torch

from sparsekt.errors import InputError
from sparsekt.experiments.runs import DONE, FAILED, Result, Run
from sparsekt.training.device import pick_device


def perform_all(runs: list[Run], workers: int | None, progress: bool) -> list[Result]:
    """Results in the order of `runs`. Those that finished earlier are reused."""
    if workers is not None and workers < 1:
        raise InputError(f"The number of workers must be 1 or more, not {workers}.")
    cores = torch.get_num_threads()
    # Threads change the rounding, so their number depends on all the runs, not on how many are left.
    workers = min(len(runs), workers or (cores if pick_device(runs[0].device).type == "cpu" else 1))
    processes: list[subprocess.Popen] = []

    def say(run: Run, news: str) -> None:
        if progress:
            sys.stderr.write(f"[{runs.index(run) + 1}/{len(runs)}] {run.label}: {news}\n")

    def perform(run: Run) -> Result:
        result = earlier = run.earlier_result()
        if result is None:
            say(run, "started")
            result = run.perform() if workers == 1 else _in_subprocess(run, max(1, cores // workers), processes)
        if result["status"] == DONE:
            say(
                run, f"validation AUC {result['valid_auc']:.4f}, " + ("reused" if earlier else f"{result['seconds']} s")
            )
        else:
            say(run, f"{result['status']}. {result['error']}")
        return result

    if workers == 1:
        return [perform(run) for run in runs]
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(perform, runs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for process in processes:
            process.kill()


def _in_subprocess(run: Run, threads: int, processes: list[subprocess.Popen]) -> Result:
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    # In its own session, so that Ctrl-C reaches only the parent, which ends it.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True) as process:
        assert process.stdin and process.stdout
        processes.append(process)
        with suppress(BrokenPipeError):
            cloudpickle.dump(run, process.stdin)  # it can carry a class that the process cannot import
            process.stdin.flush()
        reply = process.stdout.read()
    if process.returncode:
        return {"status": FAILED, "error": f"Its process ended with code {process.returncode}. Is memory short?"}
    return json.loads(reply.splitlines()[-1])


def _serve_one_run() -> None:
    def end_with_parent() -> None:
        os.read(0, 1)  # returns only when the parent's end of the pipe closes
        os._exit(1)

    run = pickle.load(sys.stdin.buffer)
    threading.Thread(target=end_with_parent, daemon=True).start()
    print(json.dumps(run.perform()), flush=True)
    os._exit(0)


if __name__ == "__main__":
    _serve_one_run()
