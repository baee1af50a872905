"""Latency of a live student and of the server, and the server under sixteen clients on loopback.

python benchmarks/live.py [--seconds 60] [--workers 2]
"""

import argparse
import http.client
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

import sparsekt
from sparsekt.server.schema import MAX_BODY, MAX_HISTORY

CANDIDATES = [f"q{number}" for number in range(1, 21)]


def history(length, seed=0):
    rows = sparsekt.simulate(1, length, seed=seed).answers
    return rows.assign(timestamp=rows.timestamp.astype(str))[["question", "correct", "timestamp"]].to_dict("records")


def median_ms(work, times=300):
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return 1000 * np.median(seconds)


def live_student(tracer, length):
    student = tracer.student(history(length))
    student.predict(CANDIDATES)
    took = median_ms(lambda: (student.observe("q7", True), student.predict(CANDIDATES)))
    print(f"observe and predict 20, from {length:,} answers on: {took:.2f} ms")


def predict_rate(tracer, students, answers=400_000):
    log = sparsekt.read_log(sparsekt.simulate(students, answers).answers)
    rate = 1000 * answers / median_ms(lambda: tracer.predict(log), 3)
    print(f"predict, {answers // students:,} answers a student: {rate:,.0f} answers a second")


def post(connection, path, body):
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    return reply.status, json.loads(reply.read())


@contextmanager
def serving(tracer, workers, *others):
    with socket.create_server(("127.0.0.1", 0)) as free, tempfile.TemporaryDirectory() as folder:
        port = free.getsockname()[1]
        free.close()
        tracer.save(Path(folder, "model.skt"))
        options = Path(folder, "model.skt"), "--port", str(port), "--workers", str(workers), *others
        server = subprocess.Popen([sys.executable, "-m", "sparsekt", "serve", *options], stderr=subprocess.DEVNULL)
        began = time.perf_counter()
        try:
            for _ in range(1200):
                time.sleep(0.05)
                with suppress(ConnectionError):
                    post(http.client.HTTPConnection("127.0.0.1", port), "/mastery", "{}")
                    break
            ready = time.perf_counter() - began
            time.sleep(2 * (workers > 1))  # the other workers
            yield server.pid, lambda: http.client.HTTPConnection("127.0.0.1", port), ready
        finally:
            server.terminate()
            server.wait()


def megabytes(pid):
    """Of a process and its children."""
    listing = subprocess.run(["ps", "-o", "rss=", "-p", str(pid), "--ppid", str(pid)], capture_output=True, check=True)
    return sum(map(int, listing.stdout.split())) // 1024


def load(tracer, pid, connect, seconds):
    """One request in ten is malformed, and one in 500 is oversized. Each good one is checked against Python."""
    candidates, histories = (
        [{"question": question} for question in CANDIDATES],
        [history(200, seed) for seed in range(32)],
    )
    good = [
        (json.dumps({"history": each, "candidates": candidates}), tracer.student(each).predict(CANDIDATES))
        for each in histories
    ]
    malformed = [
        "{",
        '{"history": 3}',
        '{"candidates": [{}]}',
        '{"candidates": [{"question": "q1", "timestamp": NaN}]}',
    ]
    oversized = [" " * (MAX_BODY + 1), json.dumps({"history": histories[0][:1] * (MAX_HISTORY + 1), "candidates": []})]
    deadline = time.perf_counter() + seconds

    def client(seed):
        rng, connection, outcomes, latencies = np.random.default_rng(seed), connect(), Counter(), []
        while (began := time.perf_counter()) < deadline:
            if (draw := rng.random()) < 0.102:
                bodies = malformed if draw < 0.1 else oversized
                outcomes[post(connection, "/predict", bodies[rng.integers(len(bodies))])[0]] += 1
                continue
            body, expected = good[rng.integers(len(good))]
            status, reply = post(connection, "/predict", body)
            latencies.append(time.perf_counter() - began)
            outcomes[status if status != 200 or np.allclose(reply["p_correct"], expected, 0, 1e-5) else "wrong"] += 1
        return outcomes, latencies

    with ThreadPoolExecutor(16) as pool:
        results = pool.map(client, range(16))
        memory = [time.sleep(seconds / 6) or megabytes(pid) for _ in range(6)]
        outcomes, latencies = zip(*results, strict=True)
    outcomes = sum(outcomes, Counter())
    slowest = 1000 * np.quantile(np.concatenate(latencies), 0.99)
    print(f"16 clients: {outcomes.total() / seconds:.0f} requests a second, 99th percentile {slowest:.0f} ms")
    print(f"Outcomes: {dict(outcomes)}. Megabytes over time: {memory}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    tracer = sparsekt.train(sparsekt.simulate().answers, progress=False)
    for length in 10, 10_000:
        live_student(tracer, length)
    for students in 10_000, 20:
        predict_rate(tracer, students)
    with serving(tracer, options.workers) as (pid, connect, _):
        load(tracer, pid, connect, options.seconds)


if __name__ == "__main__":
    main()
