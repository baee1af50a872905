"""The `demo` command: the first thing that a new user reads."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import sparsekt
from sparsekt.cli.options import Device, Json, Seed
from sparsekt.cli.terminal import as_text, echo, show

_TEXT = """\
A class of {students} that the model has never seen, and how well their answers are predicted (AUC; a guess gets 0.5):
  {untrained.auc:.3f}  on the first day, with no training (sparsekt init)
  {test.auc:.3f}  after learning from {learnt:,} answers of other classes (sparsekt update)
  {test.elo_auc:.3f}  for Elo ratings from the same answers, and {test.baseline_auc:.3f} for each question's average

The last answers of {who}, each with the chance that the model gave it beforehand:
{answers}

Their mastery now, on the concepts that they have practised most:
{mastery}

What to ask them next:
{advice}

Where to go from here:
  Teachers     open {report}
  Engineers    sparsekt serve {model} --store sqlite:///answers.db
  Researchers  sparsekt benchmark {others} --models elo,dkt,sparsekt-topk --out results
  Your own log sparsekt train answers.csv --out model.skt"""


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to keep its files.")] = Path("sparsekt-demo"),
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Start a model from nothing on a simulated school, update it, and report on one class."""
    echo("Simulating a school. A first run also compiles the kernels, which takes up to half a minute.", err=True)
    from sparsekt.report.demo import CLASS, MODEL, OTHERS, REPORT

    result = sparsekt.demo(out, seed=seed, device=device)
    rows, mastery = result.predictions, result.mastery
    who = rows.student.iloc[0]
    text = _TEXT.format(
        students=rows.student.nunique(),
        untrained=result.untrained,
        test=result.test,
        learnt=result.tracer.answers_seen,
        who=who,
        answers=as_text(rows.loc[rows.student == who, ["question", "concepts", "p_correct", "correct"]].tail(5)),
        mastery=as_text(mastery[mastery.student == who].nlargest(4, "answers").drop(columns="student")),
        advice=as_text(result.tracer.recommend(out / CLASS, who, count=3)),
        report=out / REPORT,
        model=shlex.quote(str(out / MODEL)),
        others=shlex.quote(str(out / OTHERS)),
    )
    scores = {"untrained": result.untrained.to_dict(), "test": result.test.to_dict()}
    show(as_json, {"out": str(out), "model": result.tracer.model.name, **scores}, text)
