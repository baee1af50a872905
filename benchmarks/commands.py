"""CPU time and peak memory of every command, start-up included, beside its Python call; and of every endpoint.

    OMP_NUM_THREADS=1 python benchmarks/commands.py [--logs class,long] [--only predict,serve] [--keep FOLDER]

The logs are simulated, and read from CSV. Training is for one epoch, except on the class. A Python call is timed with
the log read and the model loaded, but for those that only read. Run it once before, so that the kernels are compiled.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import sparsekt

# students, answers, questions, concepts
LOGS = {
    "class": (34, 1500, 70, 7),
    "answers": (25_000, 1_000_000, 8000, 800),
    "questions": (4000, 300_000, 100_000, 1000),
    "long": (1000, 50_000, 240, 12),  # and one more student, with LONG answers
}
LONG, STUDENT, QUESTION = 25_000, "longest", "q1"
PERIODS = 5  # in a replay
POSTED = 20_000  # answers at most, in a request that brings a log
RECORDED = 20  # answers in a request to the store


def write_inputs(name, kept):
    """The log, its question bank, an experiment on it, and the period of a replay."""
    import pandas as pd

    from sparsekt.reading.write import write_table

    frame = sparsekt.simulate(*LOGS[name]).answers
    if name == "long":
        frame = pd.concat([frame, sparsekt.simulate(1, LONG, *LOGS[name][2:]).answers.assign(student="long")])
    longest = frame.student == frame.student.value_counts().idxmax()
    frame = frame.assign(student=frame.student.astype("str").mask(longest, STUDENT))
    (kept / "period.txt").write_text(f"{(frame.timestamp.max() - frame.timestamp.min()).days // PERIODS + 1}d")
    write_table(frame[["question", "concepts"]].drop_duplicates("question"), kept / "bank.csv")
    (kept / "paper.toml").write_text('folds = [0, 1]\n[logs.log]\npath = "log.csv"\n[models.elo]\n')
    write_table(frame, kept / "log.csv")


def jobs(kept, out, epochs):
    """By command: its arguments, and the Python call on a log and a tracer."""
    path, model, bank, paper = (kept / name for name in ("log.csv", "model.skt", "bank.csv", "paper.toml"))
    table, page, other, store = out / "out.parquet", out / "out.html", out / "other.skt", f"sqlite:///{kept}/store.db"
    both, to_table, student = (model, path), (model, path, "--out", table), ("--student", STUDENT)
    runs, quiet = ("--workers", "1", "--out"), {"workers": 1, "progress": False}
    classical, period = ["elo", "bkt", "best-lr"], (kept / "period.txt").read_text()
    return {
        "inspect": ([path], lambda *_: sparsekt.inspect(path)),
        "convert": ([path, "--out", table], lambda *_: sparsekt.convert(path, table)),
        "init": (["--questions", bank, "--out", other], lambda *_: sparsekt.init(questions=bank, out=other)),
        "train": (
            [path, "--out", model, "--epochs", str(epochs)],
            lambda log, _: sparsekt.train(log, epochs=epochs, progress=False),
        ),
        "update": ([*both, "--out", other], lambda log, tracer: tracer.update(log)),
        "evaluate": (both, lambda log, tracer: tracer.evaluate(log)),
        "evaluate --by concept": (both, lambda log, tracer: tracer.evaluate(log, by="concept")),
        "evaluate --update-every": ([period, *both], lambda log, tracer: tracer.evaluate(log, update_every=period)),
        "evaluate --observed 0.5": (both, lambda log, tracer: tracer.evaluate(log, observed=0.5)),
        "predict": (to_table, lambda log, tracer: tracer.predict(log)),
        "mastery": (to_table, lambda log, tracer: tracer.mastery(log)),
        "mastery --over-time": (to_table, lambda log, tracer: tracer.mastery(log, over_time=True)),
        "recommend": (to_table, lambda log, tracer: tracer.recommend(log)),
        "explain": (
            [*both, *student, "--question", QUESTION],
            lambda log, tracer: tracer.explain(log, STUDENT, QUESTION),
        ),
        "questions": (
            [*to_table, "--curves", out / "curves.parquet"],
            lambda log, tracer: (tracer.questions(log), tracer.learning_curves(log)),
        ),
        "report": ([*both, "--out", page], lambda log, tracer: sparsekt.write_report(tracer, log, page)),
        "relations": ([*both, "--out", out], lambda log, tracer: tracer.relations(log, out)),
        "case-study": (
            [*both, *student, "--out", out],
            lambda log, tracer: sparsekt.case_study(tracer, log, STUDENT, out),
        ),
        "ingest": ([path, "--store", store], lambda log, _: sparsekt.ingest(log, out / "store.db")),
        "forget": ([model, "--store", store], lambda *_: sparsekt.forget(model, store)),
        "benchmark": (
            [path, "--models", ",".join(classical), "--folds", "0", *runs, out / "a"],
            lambda log, _: sparsekt.benchmark(log, out / "b", models=classical, folds=[0], **quiet),
        ),
        "experiment": ([paper, *runs, out / "c"], lambda *_: sparsekt.experiment(paper, out / "d", **quiet)),
        "sweep": (
            [path, "--model", "elo", "--over", "slowing=0.02,0.1", *runs, out / "e"],
            lambda log, _: sparsekt.sweep(log, "elo", {"slowing": [0.02, 0.1]}, out / "f", **quiet),
        ),
        "tune": (
            [path, "--model", "elo", "--trials", "2", *runs, out / "g"],
            lambda log, _: sparsekt.tune(log, "elo", out / "h", trials=2, **quiet),
        ),
    }


def time_command(*arguments):
    """CPU seconds and peak gigabytes."""
    process = subprocess.Popen(
        [sys.executable, "-m", "sparsekt", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    print(f"{usage.ru_utime + usage.ru_stime:6.1f} s", *arguments, file=sys.stderr)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def time_calls(names, kept, out, epochs):
    def cpu_seconds():
        return time.process_time() + sum(os.times()[2:4])  # with that of the workers

    log, tracer, seconds = sparsekt.read_log(kept / "log.csv"), sparsekt.load(kept / "model.skt"), {}
    tracer.student().predict(QUESTION)  # loads the kernels
    for name in names:
        began = cpu_seconds()
        jobs(kept, out, epochs)[name][1](log, tracer)
        seconds[name] = cpu_seconds() - began
    return seconds


def time_requests(kept):
    """The server's CPU milliseconds for each. A request about a student is about the one with most answers."""
    import pandas as pd
    import psutil
    from live import CANDIDATES, serving

    rows = pd.read_csv(kept / "log.csv", engine="pyarrow", dtype="str")
    rows = rows.assign(correct=rows.correct == "1")[["student", "question", "correct", "timestamp"]]
    history = rows[rows.student == STUDENT].drop(columns="student").to_dict("records")
    asks = {"predict": {"candidates": [{"question": each} for each in CANDIDATES]}, "mastery": {}, "recommend": {}}
    asks["explain"] = {"question": QUESTION}
    analyses, stored, answers = ("questions", "learning-curves", "report"), f"/students/{STUDENT}", history[:RECORDED]
    requests = {f"POST /{name}": {"history": history} | fields for name, fields in asks.items()}
    requests |= {f"POST /{name}": {"answers": rows[:POSTED].to_dict("records")} for name in analyses}
    requests |= {f"POST /store/{name}": {} for name in analyses}
    requests |= {f"POST {stored}/{name}": fields for name, fields in asks.items()}
    requests |= {f"GET {stored}/answers": None, "GET /metrics": None}
    requests |= {"POST /students/{new}/answers": {"answers": answers}, "DELETE /students/{new}": None}

    def send(request, body, number):
        connection.request(*request.format(new=f"new{number}").split(), body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        assert reply.read() and reply.status == 200, request

    options, found = ("--store", f"sqlite:///{kept}/store.db"), {}
    with serving(sparsekt.load(kept / "model.skt"), 1, *options) as (pid, connect, _):
        server, connection = psutil.Process(pid), connect()
        for request, fields in requests.items():
            body, began = None if fields is None else json.dumps(fields), sum(server.cpu_times()[:2])
            send(request, body, 0)
            first = sum(server.cpu_times()[:2]) - began
            took, times = first, 1
            for times in count(1) if first < 3 else ():  # the first may load a kernel, or a student
                send(request, body, times)
                took = sum(server.cpu_times()[:2]) - began - first
                if took > 0.3 or times == 100:
                    break
            found[request.replace(STUDENT, "{id}").replace("{new}", "{id}")] = f"{1000 * took / times:,.1f}"
    return found


def apart(work, *arguments):
    """In a process of its own, as a command's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def measure(name, options):
    """The cells of one log's column: by command, and by request."""
    with tempfile.TemporaryDirectory() as scratch:
        out, epochs = Path(scratch), 200 if name == "class" else 1
        (kept := (options.keep or out) / name).mkdir(parents=True, exist_ok=True)
        if not (kept / "log.csv").exists():
            apart(write_inputs, name, kept)
        listed, only = jobs(kept, out, epochs), options.only and options.only.split(",")
        names = [each for each in listed if not only or each.split()[0] in only]
        for needed, file in ("train", "model.skt"), ("ingest", "store.db"):
            if needed not in names and not (kept / file).exists():
                time_command(needed, *listed[needed][0])
        if "ingest" in names:
            for file in kept.glob("store.db*"):
                file.unlink()
        commands = {each: time_command(*each.split(), *listed[each][0]) for each in names}
        calls = apart(time_calls, names, kept, out, epochs)
        cells = {each: "{0:.1f} / {2:.2f} ({1:.1f})".format(*commands[each], calls[each]) for each in names}
        return cells, apart(time_requests, kept) if not only or "serve" in only else {}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--logs", default=",".join(LOGS))
    parser.add_argument("--only", help="some of the commands; `serve` stands for the requests")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the logs and models for the next time")
    options = parser.parse_args()
    logs = options.logs.split(",")
    tables = zip(*(measure(name, options) for name in logs), strict=True)
    for title, columns in zip(("Command / call, s (GB)", "Request, ms"), tables, strict=True):
        print(f"\n| {title} | {' | '.join(logs)} |\n|---|{'--:|' * len(logs)}")
        for row in columns[0]:
            print(f"| `{row}` | {' | '.join(column[row] for column in columns)} |")


if __name__ == "__main__":
    main()
