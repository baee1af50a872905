"""The whole path, on a simulated class."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sparsekt.data.read import read_log
from sparsekt.data.simulate import simulate
from sparsekt.data.write import write_table
from sparsekt.files import PathLike
from sparsekt.tracing.tracer import Tracer
from sparsekt.tracing.train import train


@dataclass(frozen=True)
class Demo:
    tracer: Tracer
    predictions: pd.DataFrame


def demo(out: PathLike | None = None, *, seed: int = 0, device: str | None = None) -> Demo:
    """Simulate a class, train on it and predict. The folder `out` gets the log, the model and the predictions."""
    answers = simulate(seed=seed).answers
    log = read_log(answers)
    tracer = train(log, out=None if out is None else Path(out, "demo.skt"), seed=seed, device=device)
    predictions = tracer.predict(log)
    if out is not None:
        write_table(answers, Path(out, "demo-answers.csv"))
        write_table(predictions, Path(out, "demo-predictions.csv"))
    return Demo(tracer, predictions)
