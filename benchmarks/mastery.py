"""Whether mastery means what it says: against the simulator's truth, and after a right or a wrong answer.

python benchmarks/mastery.py data/logs/assist2009.csv.gz [--model assist2009.skt]
"""

import argparse
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import PEER_PYTHON

import sparsekt

# pyBKT predicts each row from the rows before it, so one more row for each student and skill gives the final state.
PYBKT = """
import sys, pandas as pd
from pyBKT.models import Model
answers = pd.read_csv(sys.argv[1])
model = Model(seed=0, num_fits=1, parallel=False)
model.fit(data=answers[answers.fit & (answers.order_id < 10**9)].copy(), forgets=True)
model.predict(data=answers).query("order_id >= 10**9").to_csv(sys.argv[1])
"""


def pybkt_mastery(answers, python):
    rows = answers.rename(columns={"student": "user_id", "concept": "skill_name"}).assign(order_id=range(len(answers)))
    last = rows.drop_duplicates(["user_id", "skill_name"]).eval("order_id = order_id + 10**9")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "answers.csv")
        pd.concat([rows, last])[["order_id", "user_id", "skill_name", "correct", "fit"]].to_csv(path, index=False)
        subprocess.run([python, "-c", PYBKT, path], check=True)
        return (
            pd.read_csv(path)
            .set_index(["user_id", "skill_name"])
            .correct_predictions.rename_axis(["student", "concept"])
        )


def against_the_truth(python):
    """On test students, and only the concepts that each has tried, as the other two need."""
    simulation = sparsekt.simulate(students=500, answers=50_000)
    tracer, key = sparsekt.train(simulation.answers, progress=False), ["student", "concept"]
    answers = tracer.predict(simulation.answers).rename(columns={"seen_in_training": "fit"})
    answers = answers.assign(concept=answers.concepts.str.split(";")).explode("concept")
    estimates = {
        "truth": simulation.mastery.set_index(key).mastery,
        "sparsekt": tracer.mastery(simulation.answers).set_index(key).mastery,
        "share of right answers": answers[~answers.fit].groupby(key).correct.mean(),
        "pyBKT": pybkt_mastery(answers, python),
    }
    print("Correlation with true mastery:", pd.DataFrame(estimates).dropna().corr().truth[1:].round(3).to_dict())


def right_against_wrong(tracer, log):
    """Each test student's history is ended, rightly and wrongly, where it does and at up to 9 earlier places."""
    rows = sparsekt.convert(log).query("fold == -1").drop(columns="fold")
    rng, ended = np.random.default_rng(0), []
    for student, own in rows.groupby("student"):
        ended += [
            own[: end + 1].assign(student=f"{student} {end}") for end in {len(own) - 1, *rng.integers(len(own), size=9)}
        ]
    log = sparsekt.read_log(pd.concat(ended))
    last, masteries = log.offsets[1:] - 1, []
    asked = sparsekt.convert(log).iloc[last]
    asked = asked.assign(concept=asked.concepts.str.split(";")).explode("concept")[["student", "concept"]]
    for outcome in 1, 0:
        correct = log.correct.copy()
        correct[last] = outcome
        masteries.append(tracer.mastery(replace(log, correct=correct)).pipe(asked.merge, how="left").mastery)
    higher = masteries[0] > masteries[1]
    at_end = asked.student.isin(f"{student} {count - 1}" for student, count in rows.student.value_counts().items())
    print(f"A right answer gives the higher mastery in {higher.mean():.2%} of {len(higher):,} cases")
    print(f"At the real ends alone: {higher[at_end.to_numpy()].mean():.2%} of {at_end.sum():,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", help="with concepts and a fold column")
    parser.add_argument("--model", help="trained on that log; by default one is trained now")
    parser.add_argument("--peer-python", default=PEER_PYTHON)
    options = parser.parse_args()
    log = sparsekt.read_log(options.log)
    right_against_wrong(sparsekt.load(options.model) if options.model else sparsekt.train(log), log)
    against_the_truth(options.peer_python)


if __name__ == "__main__":
    main()
