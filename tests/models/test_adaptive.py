import numpy as np
import pandas as pd
import pytest

import sparsekt
from sparsekt.data.batch import make_batch
from sparsekt.data.history import History
from sparsekt.data.sequences import chunks
from sparsekt.data.vocabulary import Vocabulary
from sparsekt.inference.building import build
from sparsekt.models.adaptive import columns, recall
from sparsekt.models.adaptive.effects import PRIOR
from sparsekt.models.adaptive.network import SparseKTAdaptive
from sparsekt.models.base import Model
from sparsekt.training.loop import prepare


def prepared(frame):
    log = sparsekt.read_log(frame)
    vocabulary = Vocabulary().with_answers(log, log.correct >= 0)
    history = vocabulary.encode(log)
    model = build(SparseKTAdaptive, vocabulary.sizes, {}, train=history).members[0].train()
    return model, prepare(model, history)


def test_a_training_students_difficulties_leave_out_their_own_answers(answers):
    own = answers.student == "s7"
    flipped = answers.assign(correct=answers.correct.mask(own, 1 - answers.correct))
    before, after = (
        prepared(frame)[1].features[..., columns.CONCEPT : columns.AFTER_RESULT] for frame in (answers, flipped)
    )
    np.testing.assert_array_equal(before[own], after[own])
    assert (before[~own] != after[~own]).any()


def test_difficulty_allows_for_who_answered():
    """Two equal questions, one given only to strong students and one only to weak."""
    rng = np.random.default_rng(0)
    student, step = np.divmod(np.arange(30_000), 30)
    question = np.where(step < 29, step, 30 + student % 2)
    correct = rng.logistic(size=30_000) < np.where(student % 2, 1.0, -1.0)
    model, _ = prepared(pd.DataFrame({"student": student, "question": question, "concepts": "c", "correct": correct}))
    effects = model.difficulty.question[1:, 0]
    assert effects.max() - effects.min() < 0.7  # the plain shares differ by 2 in log-odds


def test_tallies_by_hand():
    rows = np.zeros(5, np.int32)
    sets, correct = np.array([[1]], np.int32), np.array([0, 1, 1, -1, -1], np.int8)
    history = History(np.array([0, 5]), rows, rows - 1, rows, sets, sets, correct)
    given = np.zeros((5, 6), np.float32), history.pause()
    features = recall.recall(history, *given, recall.Tallies()) / columns.SCALE
    _, right, wrong, streak, _, _, *results, ability = features[3, columns.SAME_CONCEPT :][:10]
    assert [right, wrong, streak] == pytest.approx(np.log1p([2, 1, 2]) / 2, abs=0.03)
    assert results == [1, 1, -1]
    assert ability == pytest.approx((2 - 1.5) / (0.75 + PRIOR), abs=0.03)
    np.testing.assert_array_equal(features[3], features[4])
    assert not features[0, columns.SAME_CONCEPT : columns.OWN_ANSWER].any()


def test_the_time_that_an_answer_took_does_not_reach_its_prediction(learned):
    simulation, tracer = learned
    student = tracer.student(simulation.answers, "s1")
    last = simulation.answers.timestamp[simulation.answers.student == "s1"].max()
    after = {gap: student.predict("q1", at=last + pd.Timedelta(seconds=gap))[0] for gap in (0, 3, 9000, 2e4, 22e3, 3e6)}
    assert after[0] == after[3] == after[9000] != after[3e6]
    assert after[2e4] == after[22e3]


def test_answers_long_before_the_window_still_count(learned):
    since = [{"concepts": "decimals", "correct": index % 2} for index in range(400)]
    right, wrong = (learned[1].student([{"concepts": "angles", "correct": early}] * 10 + since) for early in (1, 0))
    assert right.predict({"concepts": "angles"}) > wrong.predict({"concepts": "angles"}) + 0.2


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f,
        lambda f: f.drop(columns="timestamp"),
        lambda f: f.drop(columns="question"),
        lambda f: f.assign(question="new " + f.question),
    ],
    ids=["as trained", "no times", "no questions", "new questions"],
)
def test_it_stays_calibrated_with_less_to_go_on(learned, change):
    simulation, tracer = learned
    unseen = ~tracer.predict(simulation.answers).seen_in_training
    scores = tracer.evaluate(change(simulation.answers[unseen]))
    assert scores.calibration_error < 0.035
    assert scores.auc > scores.baseline_auc + 0.05


def test_a_small_class_does_no_worse_than_question_averages():
    classes = (sparsekt.simulate(30, 1200, 40, 5, seed=seed).answers for seed in range(3))
    for test in (sparsekt.train(answers, progress=False).training.test for answers in classes):
        assert test.auc >= test.baseline_auc


def test_an_ensemble_averages_its_members(quick_train, answers, tmp_path):
    members = [quick_train(answers, "sparsekt-adaptive", seed=seed).predict(answers).p_correct for seed in (0, 1)]
    quick_train(answers, "sparsekt-adaptive", ensemble=2, out=tmp_path / "model.skt")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.skt", "model.skt.seen"]
    np.testing.assert_allclose(
        sparsekt.load(tmp_path / "model.skt").predict(answers).p_correct, sum(members) / 2, atol=1e-6
    )


def test_the_prior_on_a_readout_gives_way_to_more_answers(answers):
    def cost_of_the_prior(frame):
        model, history = prepared(frame)
        batch = make_batch(history, chunks(history))
        model.eval().readout.weight.data.fill_(0.1)
        return (model.loss(batch) - Model.loss(model, batch)).item()

    twice = pd.concat([answers, answers.assign(student="other " + answers.student)])
    assert cost_of_the_prior(answers) == pytest.approx(2 * cost_of_the_prior(twice), rel=1e-3)
    assert cost_of_the_prior(answers) > 0
