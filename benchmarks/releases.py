"""Wall-clock time of the everyday calls. It uses only public names, so it also runs on an earlier release:

python benchmarks/releases.py; PYTHONPATH=OLDER_CHECKOUT/src python benchmarks/releases.py
"""

import statistics
import time

import numpy as np
import pandas as pd

import sparsekt


def random_log(students, each, questions, concepts):
    """Not from the simulator, which differs between releases."""
    random = np.random.default_rng(0)
    student, question = np.repeat(np.arange(students), each), random.integers(questions, size=students * each)
    logit = random.normal(size=students)[student] + random.normal(size=questions)[question]
    correct = (random.logistic(size=len(student)) < logit).astype(int)
    columns = {"student": student, "question": question, "concepts": question % concepts, "correct": correct}
    return sparsekt.read_log(pd.DataFrame(columns))


def report(name, work, times):
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    print(f"| {name} | {1000 * statistics.median(seconds):.3f} ms |", flush=True)


def main():
    log, larger = random_log(2000, 150, 200_000, 1000), random_log(20_000, 50, 1000, 1000)
    tracer = sparsekt.train(log, epochs=1, test=False, progress=False, device="cpu")
    ids = list(log.question_ids[:20])
    student = tracer.student([{"question": each, "correct": True} for each in ids * 5])
    report("`observe`, then `predict` of 20", lambda: (student.observe(ids[0], True), student.predict(ids)), 300)
    report("`recommend`", student.recommend, 9)
    report("`predict`, 300,000 answers", lambda: tracer.predict(log), 3)
    tracer.mastery(random_log(10, 50, 1000, 1000))  # loads the kernels
    report(f"`mastery` of {len(larger.student_ids):,} students", lambda: print(len(tracer.mastery(larger))), 1)


if __name__ == "__main__":
    main()
