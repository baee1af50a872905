"""`init`, `update` and the replay of a log."""

import json
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import sparsekt
from sparsekt.evaluation.protocols import AllStudents
from sparsekt.inference import networks

BOTH = pytest.mark.parametrize("model", ["sparsekt-adaptive", "elo"])


@pytest.fixture(scope="module")
def school():
    """Three groups of students on one course: the first to train on, the next to update with, the last to test."""
    answers = sparsekt.simulate(180, 7200, 40, 5).answers
    group = answers.student.str[1:].astype(int) % 3
    return [answers[group == each].reset_index(drop=True) for each in range(3)]


@pytest.fixture(scope="module")
def tracers(school):
    return {name: sparsekt.init(name).update(school[0]) for name in ("sparsekt-adaptive", "elo")}


@pytest.fixture
def tracer(tracers):
    return tracers["sparsekt-adaptive"]


def chances(tracer, log):
    return tracer.predict(log).p_correct.to_numpy()


def one_answer_each(question, concepts, count, correct=0, name="x"):
    students = [f"{name}{number}" for number in range(count)]
    frame = {"student": students, "question": question, "concepts": concepts, "correct": correct}
    return pd.DataFrame(frame | {"timestamp": pd.Timestamp("2026-03-01")})


@pytest.mark.parametrize("lacking", [[], ["question"], ["concepts"], ["timestamp"]], ids=str)
def test_a_model_that_has_seen_nothing_predicts_from_each_students_history(school, lacking):
    log = school[2].drop(columns=lacking)
    scores = sparsekt.init().evaluate(log)
    assert scores.auc > max(scores.elo_auc - 0.005, 0.6)


@pytest.mark.parametrize("kind", ["question", "concepts"])
def test_it_keeps_unknown_ids_apart_live_as_in_bulk(kind):
    history = [{kind: name, "correct": int(name == "easy")} for name in ["easy", "hard"] * 6]
    tracer = sparsekt.init()
    easy, hard = tracer.student(history).predict([{kind: "easy"}, {kind: "hard"}])
    assert easy > hard + 0.3
    log = pd.DataFrame([*history, {kind: "easy"}, {kind: "hard"}]).assign(student="s")
    np.testing.assert_allclose(chances(tracer, log)[-2:], [easy, hard], atol=1e-5)


@pytest.mark.parametrize("students", [1, 2, 5, 8])
def test_a_class_of_any_size_trains(school, students):
    log = school[0][school[0].student.isin(school[0].student.unique()[:students])]
    trained = sparsekt.train(log, all_students=True, progress=False)
    assert trained.evaluate(school[2]).auc > sparsekt.init().evaluate(school[2]).auc - 0.01


@BOTH
def test_updates_help_and_leave_the_old_model_alone(model, tracers, school):
    old, before = tracers[model], chances(tracers[model], school[2])
    losses = [each.evaluate(school[2]).log_loss for each in (sparsekt.init(model), old, old.update(school[1]))]
    assert losses == sorted(losses, reverse=True)
    np.testing.assert_array_equal(chances(old, school[2]), before)


@BOTH
def test_the_whole_log_or_its_new_rows_or_both_twice_give_one_model(model, school):
    log = school[0]
    late = log.timestamp > log.timestamp.quantile(0.7)
    old = sparsekt.init(model).update(log[~late])
    whole = old.update(log)
    for other in old.update(log[late]), whole.update(log), whole.update(log[late]):
        np.testing.assert_allclose(chances(other, school[2]), chances(whole, school[2]), atol=1e-6)
        assert other.answers_seen == len(log)


@pytest.mark.parametrize("question", ["brand new", "q1"])
@pytest.mark.parametrize("count", [200, 2000], ids=["statistics alone", "with training"])
def test_many_wrong_answers_move_their_question_and_little_else(tracer, school, question, count):
    updated = tracer.update(one_answer_each(question, "place value", count))
    asked = {"question": question, "concepts": "place value"}
    assert tracer.student().predict(asked) > 0.2 > 0.1 > updated.student().predict(asked)
    others = school[2][school[2].question != question]
    assert updated.evaluate(others).log_loss < tracer.evaluate(others).log_loss + 0.01


def test_drift_outlasts_the_next_training(tracer, school):
    easy = tracer.update(one_answer_each("q1", "place value", 1500, correct=1))
    hard = easy.update(one_answer_each("q1", "place value", 300, name="y"))
    later = hard.update(school[1][school[1].question != "q1"])
    assert later.model.untrained == 0 < hard.model.untrained
    assert easy.student().predict("q1") > 0.9 > 0.3 > later.student().predict("q1")


@BOTH
@pytest.mark.parametrize("spoil", ["inverted", "random", "all wrong"])
def test_spoilt_answers_are_refused_and_the_file_is_kept(model, spoil, tracers, school, tmp_path):
    log, out = school[1], tmp_path / "model.skt"
    outcomes = {"inverted": 1 - log.correct, "random": np.random.default_rng(0).integers(2, size=len(log))}
    tracers[model].save(out)
    before = out.read_bytes()
    with pytest.raises(sparsekt.InputError, match=r"contradict the model.*correct column"):
        tracers[model].update(log.assign(correct=outcomes.get(spoil, 0)), out=out)
    assert out.read_bytes() == before


def test_a_weaker_cohort_is_not_refused(tracer, school):
    log = school[1]
    weaker = log.assign(correct=log.correct * (np.random.default_rng(0).random(len(log)) < 0.6))
    assert tracer.update(weaker).answers_seen == tracer.answers_seen + len(log)


def test_ids_that_are_reused_for_other_questions_are_learnt(tracer, school):
    ids = school[0].question.unique()
    reused = dict(zip(ids, np.random.default_rng(0).permutation(ids), strict=True))
    new, test = (log.assign(question=log.question.map(reused)) for log in school[1:])
    assert tracer.update(new).evaluate(test).auc > tracer.evaluate(test).auc + 0.02


@pytest.mark.parametrize("learning_rate", [0.3, 1e6])
def test_training_that_goes_wrong_is_dropped(school, learning_rate):
    start = sparsekt.init(learning_rate=learning_rate)
    assert start.update(school[0]).evaluate(school[2]).log_loss < start.evaluate(school[2]).log_loss - 0.02


def test_small_updates_seldom_train(tracer, school, monkeypatch):
    lessons = []
    monkeypatch.setattr(networks, "tune", lambda model, lesson, seed: lessons.append(len(lesson.history)))
    for _, answers in school[1].groupby("student"):
        tracer = tracer.update(answers)
    assert 0 < sum(lessons) < 10 * len(school[1])


def test_an_updated_model_saves_and_serves_live(tracer, school, tmp_path):
    renamed = school[1].assign(question="new " + school[1].question, concepts="new " + school[1].concepts.str[:4])
    updated = tracer.update(renamed, out=tmp_path / "model.skt")
    expected = chances(updated, renamed)
    np.testing.assert_array_equal(chances(sparsekt.load(tmp_path / "model.skt"), renamed), expected)
    *history, last = renamed[renamed.student == renamed.student.iloc[-1]].drop(columns="student").to_dict("records")
    live = updated.student(history).predict(last["question"], at=last["timestamp"])
    assert live == pytest.approx(expected[-1], abs=1e-5)


@pytest.mark.parametrize("when", ["train", "update"])
def test_a_bank_gives_unanswered_questions_a_difficulty(when, school):
    course = sparsekt.simulate(180, 7200, 40, 5).students.course
    bank, hidden = course.bank.assign(level=course.difficulty.round(1), noise=np.arange(40) % 3), slice(30, None)
    log = pd.concat(school)
    log = log[~log.question.isin(bank.question[hidden])]
    tracer = sparsekt.train(log, questions=bank if when == "train" else None, epochs=1, progress=False)
    if when == "update":  # with no new answers
        tracer = sparsekt.init().update(log).update(log, questions=bank)
    predicted = tracer.student().predict(bank.question[hidden].tolist())
    assert np.corrcoef(predicted, bank.level[hidden])[0, 1] < -0.8


def test_without_answers_a_banks_numbers_say_nothing():
    bank = pd.DataFrame({"question": list("abcdefghij"), "concepts": "c", "level": range(10)})
    assert np.ptp(sparsekt.init(questions=bank).student().predict(bank.question.tolist())) == 0


@pytest.mark.parametrize("settings", [{"model": "dkt"}, {"model": "sparsekt-adaptive", "basic_statistics": True}])
def test_a_model_that_cannot_update_says_so(quick_train, school, settings):
    with pytest.raises(sparsekt.InputError, match="cannot learn from new answers"):
        quick_train(school[0], **settings).update(school[1])


def test_a_replay_learns_from_earlier_periods_only(school):
    log = school[0]
    late = log.timestamp >= pd.Timestamp("2025-09-25")  # weeks start on Thursdays, as 1970 did
    changed = log.assign(correct=log.correct.mask(late & (log.student != "s3") & (log.index % 3 == 0), 1))
    first, second = (sparsekt.init().evaluate(each, update_every="1w") for each in (log, changed))
    assert first.auc > sparsekt.init().evaluate(log).auc + 0.01
    own, times = first.answers.student == "s3", log.timestamp[log.student == "s3"].iloc[1:]
    moved = (first.answers.p_correct != second.answers.p_correct)[own]
    np.testing.assert_array_equal(moved, times >= pd.Timestamp("2025-10-02"))


def test_the_commands(command, school, tmp_path):
    model, first, second = tmp_path / "model.skt", tmp_path / "first.csv", tmp_path / "second.csv"
    school[0].to_csv(first, index=False)
    school[1].to_csv(second, index=False)
    assert command("init", "--out", model)[0] == 0
    counts = [json.loads(command("update", model, first, "--out", model, "--json")[1])["new"] for _ in range(2)]
    assert counts == [{"answers": len(school[0]), "questions": 40, "concepts": 5}, dict.fromkeys(counts[0], 0)]
    before = model.read_bytes()
    scores = json.loads(command("evaluate", model, second, "--update-every", "2w", "--json")[1])
    assert scores["auc"] > scores["baseline_auc"] + 0.03
    assert model.read_bytes() == before


@pytest.mark.parametrize(("model", "ensemble"), [("elo", 1), ("sparsekt-adaptive", 2)])
def test_deployment_learns_from_validation_students_without_scoring_on_them(model, ensemble, quick_train):
    """Coin flips, each on a question of its own: only a model that has learnt an answer can predict it."""
    student, random = np.repeat(np.arange(40), 30), np.random.default_rng(0)
    question = random.permutation(len(student))
    frame = pd.DataFrame({"student": student, "question": question, "correct": random.integers(2, size=len(student))})
    tracer = quick_train(frame, model, all_students=True, ensemble=ensemble)
    fresh = tracer.predict(frame.assign(student=frame.student + 100, correct=None))
    assert fresh.groupby(student).p_correct.std().min() > 0
    assert (tracer.training.valid_auc or 0.5) < 0.65


@BOTH
@pytest.mark.parametrize("case", ["in parts", "sampled validation", "validation all right"])
def test_deployment_learns_every_answer_that_it_counts_as_seen(model, case, quick_train, monkeypatch):
    """Each question is answered once, so the model's effect for it says whether that answer was learnt."""
    student = np.repeat(np.arange(40), 12)
    correct = np.random.default_rng(0).integers(2, size=len(student))
    frame = pd.DataFrame({"student": student, "question": np.arange(len(student)), "correct": correct})
    if case == "in parts":
        monkeypatch.setattr("sparsekt.data.log.PART_ROWS", 120)
    elif case == "sampled validation":
        monkeypatch.setattr(import_module("sparsekt.api.train"), "_MOST_VALIDATED", 20)
    else:
        log = sparsekt.read_log(frame)
        validating = log.question_ids[log.question[AllStudents().split(log).valid]]
        frame.loc[frame.question.astype(str).isin(validating), "correct"] = 1
    tracer = quick_train(frame, model, all_students=True)
    assert tracer.answers_seen == len(frame)
    unknown, *asked = tracer.student().predict(["brand new", *frame.question.astype(str)])
    assert (np.abs(np.array(asked) - unknown) > 1e-4).all()
