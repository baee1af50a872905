"""What every registered model must do."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch

import sparsekt
from sparsekt.data.batch import make_batch
from sparsekt.data.log import TEST
from sparsekt.data.sequences import chunks
from sparsekt.evaluation.protocols import assign_folds
from sparsekt.metrics import auc
from sparsekt.models.registry import MODELS, NETWORKS

pytestmark = pytest.mark.parametrize("model", MODELS)
SMALLER = {"dtransformer": {"skills": 2}}  # for the two longest tests


@pytest.fixture
def long_history():
    """Two students, of whom the first goes past the window."""
    frames = (sparsekt.simulate(1, length, 30, 5, seed=length).answers for length in (230, 40))
    return pd.concat([frame.assign(student=name) for frame, name in zip(frames, "ab", strict=True)], ignore_index=True)


@pytest.fixture
def network(model):
    if model not in NETWORKS:
        pytest.skip("not a network")


def chances(tracer, frame):
    return tracer.predict(frame).p_correct.to_numpy()


def test_it_passes_the_audit(model, device):
    """Later answers never move earlier predictions, with tied and extreme scores too; coin flips score 0.5."""
    checks = sparsekt.audit(
        model, device=device, **{"width": 16} if model in NETWORKS else {}, **SMALLER.get(model, {})
    )
    assert checks.passed.all(), checks.finding.tolist()


def test_earlier_answers_do_move_them(model, trained, long_history):
    flipped = long_history.assign(correct=1 - long_history.correct)
    assert np.abs(chances(trained(model), long_history) - chances(trained(model), flipped))[1:].mean() > 1e-4


def test_predictions_do_not_depend_on_who_shares_the_batch(model, trained, long_history, answers):
    together = chances(trained(model), pd.concat([answers, long_history]))[len(answers) :]
    apart = [chances(trained(model), student) for _, student in long_history.groupby("student")]
    np.testing.assert_allclose(np.concatenate(apart), together, rtol=0, atol=1e-6)


def test_an_unanswered_row_is_predicted_as_the_next_question(model, trained, long_history):
    tracer, rows = trained(model), [0, 5, 6, 7, 150, 210, 211, 229]
    blanked = long_history.astype({"correct": "Int8"})
    blanked.loc[rows, "correct"] = pd.NA
    got, history = chances(tracer, blanked), long_history.drop(rows)
    np.testing.assert_allclose(np.delete(got, rows), chances(tracer, history), rtol=0, atol=1e-5)
    each = [pd.concat([history.loc[:row], long_history.loc[[row]]]).assign(student=row) for row in rows]
    expected = tracer.predict(pd.concat(each)).groupby("student").p_correct.last()
    np.testing.assert_allclose(got[rows], expected, rtol=0, atol=1e-5)


def test_a_prediction_sees_exactly_its_context(model, trained, long_history):
    tracer = trained(model)
    window = long_history.loc[229 - (tracer.model.context or 229) : 229]
    assert chances(tracer, window)[-1] == pytest.approx(chances(tracer, long_history)[229], abs=1e-5)


def test_the_fused_path_equals_the_plain_one(model, network, trained, long_history):
    plain = copy.deepcopy(trained(model))
    plain.model.double()
    np.testing.assert_allclose(chances(trained(model), long_history), chances(plain, long_history), rtol=0, atol=1e-5)


def test_the_fused_gradients_equal_the_plain_ones(model, network, trained, long_history):
    def gradients(dtype):
        network = copy.deepcopy(trained(model).model).to(dtype)
        history = network.annotate(trained(model).encode(long_history.tail(80))[1])
        network.loss(make_batch(history, chunks(history)).to(network.device)).backward()
        return torch.cat([weight.grad.flatten().double() for weight in network.parameters() if weight.grad is not None])

    fused, plain = gradients(torch.float32), gradients(torch.float64)
    assert (fused - plain).norm() < 1e-3 * plain.norm()


def test_test_students_change_nothing_in_the_model(model, trained, quick_train, answers, tmp_path):
    log = sparsekt.read_log(answers)
    test = answers.student.isin(log.student_ids[assign_folds(log) == TEST])
    answers.loc[test, "correct"] = np.random.default_rng(0).integers(2, size=test.sum(), dtype=np.int8)
    answers.loc[test, ["question", "concepts"]] = "a question of their own", "and a concept"
    quick_train(answers, model, out=tmp_path / "scrambled.skt")
    trained(model).save(tmp_path / "plain.skt")
    for ending in "skt", "skt.seen":
        assert (tmp_path / f"scrambled.{ending}").read_bytes() == (tmp_path / f"plain.{ending}").read_bytes()


def test_save_and_load(model, trained, long_history, device, tmp_path):
    trained(model).save(tmp_path / "model.skt")
    pd.testing.assert_frame_equal(
        sparsekt.load(tmp_path / "model.skt", device).predict(long_history), trained(model).predict(long_history)
    )


def test_unseen_ids_get_sensible_predictions(model, quick_train, answers):
    tracer = quick_train(answers, model, epochs=8)
    new_questions = answers.assign(student="x" + answers.student, question="new " + answers.question)
    for frame in (
        new_questions,
        new_questions.assign(concepts="new " + answers.concepts),
        new_questions.drop(columns="timestamp"),
    ):
        predicted = chances(tracer, frame)
        assert predicted.mean() == pytest.approx(answers.correct.mean(), abs=0.2)
        assert predicted.std() > 0
    assert tracer.evaluate(new_questions).unknown == {"questions": 30, "concepts": 0}


@pytest.mark.parametrize("lacking", ["question", "concepts"])
def test_one_kind_of_id(model, quick_train, answers, lacking):
    log = answers.drop(columns=[lacking, "timestamp"])
    if MODELS[model].needs_questions:
        with pytest.raises(sparsekt.InputError, match=f"{model} needs both.* no {lacking}"):
            quick_train(log, model)
    else:
        assert np.isfinite(chances(quick_train(log, model, epochs=1), log)).all()


def test_one_sequence_a_step(model, network, quick_train, answers):
    assert quick_train(answers.groupby("student").head(3).head(45), model, batch_size=1).training.test.scored == 6


def test_it_learns_the_simulator(model, quick_train):
    """Better than the averages of the ids that it reads, and no better than the truth allows."""
    simulation = sparsekt.simulate(students=300, answers=12_000, questions=30, concepts=5)
    log = simulation.answers if MODELS[model].needs_questions else simulation.answers.drop(columns="question")
    test = quick_train(log, model, epochs=8, **SMALLER.get(model, {})).training.test
    assert test.baseline_auc + 0.02 < test.auc < auc(simulation.answers.correct.to_numpy(), simulation.p_correct) + 0.02
