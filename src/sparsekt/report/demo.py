"""A first class, on a simulated school: predicted from nothing, then by a model that has learnt from other classes."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sparsekt.api.tracer import Tracer
from sparsekt.api.train import init
from sparsekt.data.simulate import simulate
from sparsekt.evaluation.scores import Evaluation
from sparsekt.files import PathLike
from sparsekt.reading.read import read_log
from sparsekt.reading.write import write_table
from sparsekt.report.page import write_report

CLASS, OTHERS, MODEL, REPORT = "demo-answers.csv", "demo-other-classes.csv", "demo.skt", "demo-report.html"
_CLASSES, _CLASS_SIZE, _ANSWERS_EACH, _QUESTIONS = 6, 30, 80, 120


@dataclass(frozen=True)
class Demo:
    """What `demo` made. The scores and frames are of the one class that the model never learnt from.

    Attributes:
        tracer: The model, after its update with the other classes.
        untrained: The scores of the model from `init`.
        test: Those of `tracer`.
        predictions: From `Tracer.predict`.
        mastery: From `Tracer.mastery`.
    """

    tracer: Tracer
    untrained: Evaluation
    test: Evaluation
    predictions: pd.DataFrame
    mastery: pd.DataFrame


def demo(out: PathLike = "sparsekt-demo", *, seed: int = 0, device: str | None = None) -> Demo:
    """Simulate a school, start a model from nothing, update it with five classes, and report on the sixth.

    Args:
        out: The folder for the two logs, the model, and the class's predictions, mastery and report.
        seed: Of the simulation.
        device: Such as `"cpu"` or `"cuda"`. By default the CPU, with a GPU for large jobs.
    """
    students = _CLASSES * _CLASS_SIZE
    school = simulate(students, students * _ANSWERS_EACH, _QUESTIONS, seed=seed).answers
    in_class = school.student.isin(school.student.unique()[:_CLASS_SIZE])
    write_table(school[in_class], Path(out, CLASS))
    write_table(school[~in_class], Path(out, OTHERS))
    log = read_log(Path(out, CLASS))

    untrained = init(device=device)
    tracer = untrained.update(Path(out, OTHERS), out=Path(out, MODEL))
    result = Demo(tracer, untrained.evaluate(log), tracer.evaluate(log), tracer.predict(log), tracer.mastery(log))
    write_table(result.predictions, Path(out, "demo-predictions.csv"))
    write_table(result.mastery, Path(out, "demo-mastery.csv"))
    write_report(tracer, log, Path(out, REPORT))
    return result
