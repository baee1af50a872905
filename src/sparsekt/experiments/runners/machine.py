"""Performing runs on this machine's cores or GPUs. Each worker is a process, so that a crash costs only its run."""

import multiprocessing
import re
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

import loky
import torch
from loky.process_executor import TerminatedWorkerError

from sparsekt.errors import at_command_line
from sparsekt.experiments.runners.worker import start_worker
from sparsekt.experiments.runs import RUNS_PER_GPU, Result, Run, failure
from sparsekt.training.device import AUTO, gpu_runs, placement


def devices_for(device: str | None, workers: int | None) -> list[str]:
    """A device for each worker. Workers are spread over all GPUs, unless one is named by its number."""
    place, cores = placement(device), torch.get_num_threads()
    on_gpus = place.home.type == "cuda" or (place.spare is not None and gpu_runs(place.spare))
    if not on_gpus:
        return [str(place.home)] * (workers or (cores if place.home.type == "cpu" else 1))
    kind, _, number = (device or AUTO).partition(":")
    gpus = [int(number)] if number else list(range(torch.cuda.device_count()))
    return [f"{kind}:{gpus[worker % len(gpus)]}" for worker in range(workers or min(cores, RUNS_PER_GPU * len(gpus)))]


class Machine:
    """Runs go to worker processes or, if there would be only one, are performed in this process."""

    def __init__(self, device: str | None, workers: int | None, runs: int) -> None:
        if multiprocessing.current_process().daemon:  # as in a Pool, whose processes may not start others
            workers = 1
        # Threads change the rounding, so their number depends on all the runs, not on how many are left.
        devices = devices_for(device, workers)[:runs]
        self.workers = [_Worker(each, max(1, torch.get_num_threads() // len(devices))) for each in devices]

    def perform(self, runs: list[Run], start: Callable[[Run], None]) -> Iterator[tuple[Run, Result]]:
        """Yield each run with its result as it ends. `start` is called just before a run begins."""
        if len(self.workers) == 1:
            for run in runs:
                start(run)
                yield run, run.perform()
            return
        waiting, idle = runs[::-1], self.workers[::-1]
        under_way: dict[Future[Result], tuple[_Worker, Run]] = {}
        while waiting or under_way:
            while waiting and idle:
                start(run := waiting.pop())
                worker = idle.pop()
                under_way[worker.submit(run)] = worker, run
            for ended in wait(under_way, return_when=FIRST_COMPLETED).done:
                worker, run = under_way.pop(ended)
                yield run, worker.collect(ended)
                idle.append(worker)

    def close(self) -> None:
        for worker in self.workers:
            worker.stop()


class _Worker:
    """A pool of one process, as a crash breaks a whole pool. It serves many runs: importing PyTorch takes seconds."""

    def __init__(self, device: str, threads: int) -> None:
        self.device, self.threads = device, threads
        self.pool: loky.ProcessPoolExecutor | None = None

    def submit(self, run: Run) -> Future[Result]:
        if self.pool is None:
            self.lifeline = multiprocessing.Pipe(duplex=False)
            self.pool = loky.ProcessPoolExecutor(
                1, initializer=start_worker, initargs=self.lifeline[:1], env={"OMP_NUM_THREADS": str(self.threads)}
            )
        try:
            return self.pool.submit(replace(run, device=self.device).perform, at_command_line())
        except loky.BrokenProcessPool:  # its process died while idle
            self.stop()
            return self.submit(run)

    def collect(self, ended: Future[Result]) -> Result:
        error = ended.exception()
        if error is None:
            return ended.result()
        self.stop()
        if isinstance(error, TerminatedWorkerError):
            code = re.search(r"exit codes of the workers are \{(.*)\}", str(error))
            return failure(f"Its process ended{f' with code {code[1]}' if code else ''}. Is memory short?")
        # loky's own errors, as for a model that cannot be pickled, have the other side's traceback as their cause.
        return failure(str(error.__cause__).strip('"\n').splitlines()[-1] if error.__cause__ else repr(error))

    def stop(self) -> None:
        if self.pool is not None:
            self.pool.shutdown(kill_workers=True)
            self.pool = None
            for end in self.lifeline:
                end.close()
