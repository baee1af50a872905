import json
import subprocess
import sys

import pandas as pd
import pytest

QUICK = "--set", "width=16", "--epochs", "2"


@pytest.fixture
def log(answers, tmp_path):
    answers.to_csv(tmp_path / "answers.csv", index=False)
    return tmp_path / "answers.csv"


@pytest.fixture
def model(trained, tmp_path):
    trained().save(tmp_path / "model.skt")
    return tmp_path / "model.skt"


def test_train_evaluate_and_predict_agree(command, log, tmp_path):
    model, out = tmp_path / "new.skt", tmp_path / "predictions.parquet"
    code, printed, progress = command("train", log, "--out", model, "--model", "dkt", *QUICK, "--json")
    training = json.loads(printed)
    assert (code, training["model"], len(training["epoch_seconds"])) == (0, "dkt", 2)
    assert "on cpu" in progress or "on cuda" in progress
    assert progress.count("Epoch") == 2
    assert json.loads(command("evaluate", model, log, "--json")[1]) == training["test"]
    assert command("predict", model, log, "--out", out)[0] == 0
    rows = pd.read_parquet(out)
    assert rows.student.tolist() == pd.read_csv(log).student.tolist()
    assert rows.seen_in_training.sum() == training["test"]["seen_in_training"]


def test_train_shows_what_the_model_adds(command, log, tmp_path):
    assert "for each question's average" in command("train", log, "--out", tmp_path / "m.skt", *QUICK)[1]


def test_next_terms_export_is_read_like_the_last(command, answers, tmp_path):
    """Alone, the second file would be refused twice: for its header, and as its dates read both ways."""
    export = answers.rename(columns={"student": "Pupil No"}).assign(
        timestamp=answers.timestamp.dt.strftime("%d/%m/%Y %H:%M:%S")
    )
    export.to_csv(tmp_path / "last.csv", index=False)
    export.head(2).assign(timestamp=["01/03/2030 10:00:00", "02/02/2030 10:00:00"]).to_csv(
        tmp_path / "next.csv", index=False
    )
    command("train", tmp_path / "last.csv", "--out", tmp_path / "m.skt", "--column", "student=Pupil No", *QUICK)
    assert command("inspect", tmp_path / "next.csv")[0] == 2
    assert command("predict", tmp_path / "m.skt", tmp_path / "next.csv", "--out", tmp_path / "p.csv")[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "sparskt-topk"], "Did you mean 'sparsekt-topk'"),
        (["--model", "dkt", "--set", "k=7"], "Unknown setting of dkt 'k'. Choose from: averaging, batch_size"),
        (["--set", "seed=7"], "Unknown setting"),
        (["--set", "width"], "NAME=VALUE"),
        (["--set", "width=wide"], "width must be a whole number"),
        (["--set", "width=30"], "multiple of heads"),
        (["--set", "width=1000000"], "1 to 4,096"),
        (["--set", "dropout=1"], "dropout must be below 1"),
        (["--set", "learning_rate=nan"], "learning_rate must be a number"),
        (["--set", "learning_rate=1e6"], "diverged"),
        (["--model", "sparsekt-soft", "--set", "k=7"], "k must be above 0 and at most 1"),
        (["--model", "sparsekt-topk", "--set", "k=0.5"], "k must be a whole number"),
        (["--epochs", "0"], "epochs must be"),
        (["--fold", "5"], "fold must be 0 to 4"),
        (["--fold", "1", "--all-students"], "only one of"),
        (["--test-after", "2999-01-01"], "no answers after"),
        (["--test-after", "1999-01-01"], "before that date"),
        (["--device", "abacus"], "'abacus' is not available"),
    ],
)
def test_bad_options_name_the_cause(command, log, tmp_path, options, message):
    code, printed, error = command("train", log, "--out", tmp_path / "m.skt", *options)
    assert (code, printed) == (2, "")
    assert message in error
    assert list(tmp_path.iterdir()) == [log]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="correct"), "correct"),
        (lambda frame: frame.head(0), "no "),
        (lambda frame: frame.head(60), "too small to split"),
        (lambda frame: frame.assign(correct=1), "Every training answer"),
    ],
)
def test_unusable_logs_name_the_cause(command, answers, log, tmp_path, change, message):
    change(answers).to_csv(log, index=False)
    code, _, error = command("train", log, "--model", "dkt", "--out", tmp_path / "m.skt")
    assert code == 2
    assert message in error.splitlines()[-1]


def test_missing_files_are_named(command, log, model, tmp_path):
    for arguments in ("evaluate", model, "absent.csv"), ("evaluate", "absent.skt", log):
        code, _, error = command(*arguments)
        assert code == 2
        assert "absent." in error


def test_no_command_overwrites_its_input(command, log, model):
    before = log.read_bytes()
    for arguments in ("train", log), ("predict", model, log):
        assert "is an input" in command(*arguments, "--out", log)[2]
    assert log.read_bytes() == before


def test_demo(command, tmp_path):
    code, printed, _ = command("demo", "--out", tmp_path, "--json")
    untrained, test = (json.loads(printed)[name] for name in ("untrained", "test"))
    assert code == 0
    assert test["auc"] > max(untrained["auc"], test["baseline_auc"])
    assert test["seen_in_training"] == 0
    assert json.loads(command("evaluate", tmp_path / "demo.skt", tmp_path / "demo-answers.csv", "--json")[1]) == test


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sparsekt", "--help"], capture_output=True, text=True, check=True
    )
    assert "train" in imports.stdout
    assert not {"torch", "pandas", "numpy"} & {line.split()[-1] for line in imports.stderr.splitlines()}


@pytest.mark.parametrize(("name", "scored"), [("assist2015", 134_640), ("logs/assist2009.csv.gz", 52_437)])
def test_real_logs_score_the_published_answers(command, real_data, tmp_path, name, scored):
    options = *QUICK, "--json"
    test = json.loads(command("train", real_data / name, "--out", tmp_path / "m.skt", *options)[1])["test"]
    assert test["scored"] == scored
    assert test["baseline_auc"] < test["auc"] < 0.81
