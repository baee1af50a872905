import json

import pandas as pd
import pytest

from sparsekt.models.registry import DEFAULT_MODEL


@pytest.fixture
def files(trained, answers, tmp_path):
    trained(DEFAULT_MODEL).save(tmp_path / "model.skt")
    answers.to_csv(tmp_path / "answers.csv", index=False)
    return tmp_path / "model.skt", tmp_path / "answers.csv"


def test_each_command_gives_what_python_gives(command, files, trained, answers, tmp_path):
    tracer = trained(DEFAULT_MODEL)
    command("mastery", *files, "--over-time", "--out", tmp_path / "mastery.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "mastery.parquet"), tracer.mastery(answers, over_time=True), check_dtype=False
    )
    best = json.loads(command("recommend", *files, "--student", "s3", "--target", "0.5", "--json")[1])
    assert [row["question"] for row in best["recommendations"]] == tracer.recommend(
        answers, "s3", target=0.5
    ).question.tolist()
    causes = json.loads(command("explain", *files, "--student", "s3", "--question", "q2", "--json")[1])
    assert causes["p_correct"] == pytest.approx(tracer.student(answers, "s3").predict("q2")[0], abs=1e-6)
    assert command("report", *files, "--out", tmp_path / "report.html")[0] == 0
    assert command("relations", *files, "--out", tmp_path)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend", "--student", "nobody"], "no student 'nobody'"),
        (["recommend", "--student", "s1", "--target", "70"], "from 0 to 1"),
        (["recommend", "--student", "s1", "--concepts", "knots"], "no concept 'knots'"),
        (["explain", "--student", "s1"], "Give a question"),
        (["explain", "--student", "s1", "--question", "q1", "--at", "soon"], "not a time"),
        (["mastery", "--out", "mastery.doc"], "End its name"),
    ],
)
def test_mistakes_name_the_cause(command, files, arguments, message):
    code, _, error = command(arguments[0], *files, *arguments[1:])
    assert code == 2
    assert message in error


def test_a_report_never_replaces_its_inputs(command, files):
    for path in files:
        assert "is an input" in command("report", *files, "--out", path)[2]
