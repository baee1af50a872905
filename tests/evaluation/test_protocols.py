import numpy as np
import pandas as pd
import pytest

import sparsekt
from sparsekt.data.log import TEST
from sparsekt.evaluation.protocols import TOO_SHORT, AllStudents, Folds, LastShare, Splitting, StableFolds, assign_folds
from sparsekt.evaluation.replay import Replay


def log_of(lengths, **columns):
    student = np.repeat(np.arange(len(lengths)), lengths)
    return sparsekt.read_log(
        pd.DataFrame({"student": student, "question": np.arange(len(student)), "correct": 1, **columns})
    )


def test_the_split_of_19093_students_is_pykts():
    folds = assign_folds(log_of([3] * 19_093))
    assert np.bincount(folds + 1).tolist() == [3818, *[3055] * 5]
    assert folds[[6256, 13800, 15864, 16894, 859, 12252]].tolist() == [TEST] * 3 + [0] * 3


def test_short_students_take_no_part_in_the_split():
    lengths = np.random.default_rng(0).integers(1, 6, 200)
    folds = assign_folds(log_of(lengths))
    assert (folds[lengths < 3] == TOO_SHORT).all()
    np.testing.assert_array_equal(folds[lengths >= 3], assign_folds(log_of(lengths[lengths >= 3])))


@pytest.mark.parametrize("students", [6, 7, 31, 500])
def test_no_student_is_on_both_sides(students):
    log = log_of([4] * students)
    for split in AllStudents().split(log), *(Folds(fold).split(log) for fold in range(5)):
        train, valid = (set(np.flatnonzero(rows) // 4) for rows in split[:2])
        assert train and valid and not train & valid


def test_a_fold_column_is_obeyed():
    log = log_of([3] * 6, fold=np.repeat([2, 2, 0, -1, 4, 4], 3))
    train, valid, _ = Folds(2).split(log)
    assert (train[::3].tolist(), valid[::3].tolist()) == ([0, 0, 1, 0, 1, 1], [1, 1, 0, 0, 0, 0])
    with pytest.raises(sparsekt.InputError, match="some students in fold 1"):
        Folds(1).split(log)


@pytest.mark.parametrize("parts", [["train", "train", "valid", "test"], ["train", "train", "train", "test"]])
def test_a_split_column_by_student_is_obeyed(answers, parts):
    answers["split"] = np.array(parts)[answers.student.str[1:].astype(int) % 4]
    tracer = sparsekt.train(answers, "elo", progress=False)
    assert set(tracer.training.test.answers.student) == set(answers.student[answers.split == "test"])
    assert (tracer.predict(answers).seen_in_training == (answers.split != "test")).all()
    assert tracer.evaluate(answers).auc == tracer.training.test.auc


def test_a_split_column_by_row_keeps_test_answers_out_of_training(answers, quick_train):
    left = answers.groupby("student").cumcount(ascending=False)
    answers["split"] = np.select([left < 3, left < 6], ["test", "valid"], "train")
    flipped = answers.assign(correct=answers.correct ^ (answers.split == "test"))
    one, other = (quick_train(log, "dkt") for log in (answers, flipped))
    assert one.training.test.scored == (answers.split == "test").sum()
    np.testing.assert_equal(one.predictor.arrays(), other.predictor.arrays())
    with pytest.raises(sparsekt.InputError, match="says what validates"):
        quick_train(answers, "dkt", fold=1)


def test_a_replay_goes_day_by_day():
    log = log_of([3, 2], timestamp=1e9 - 1e9 % 86_400 + np.array([10, 86_399, 86_400, 50, 300_000]))
    periods = Replay.every("1d").periods(log, np.ones(5, bool))
    assert [np.flatnonzero(rows).tolist() for rows in periods] == [[0, 1, 3], [2], [4]]
    with pytest.raises(sparsekt.InputError, match="such as 30min"):
        Replay.every("daily")


def students_in(log, rows):
    return set(log.subset(rows).student_ids)


@pytest.mark.parametrize("stable", [False, True])
def test_cross_validation_tests_every_student_once(stable):
    log = log_of([4] * 200)
    splits = [Splitting(cross_validate=7, stable_split=stable).protocol(log, fold).split(log) for fold in range(7)]
    assert (sum(split.test for split in splits) == 1).all()
    assert all((np.sum(split, 0) == 1).all() for split in splits)


def test_a_stable_split_stays_put_when_a_student_goes():
    log = log_of([4] * 1000)
    fewer = log.subset(np.arange(len(log)) // 4 != 17)
    for before, after in zip(StableFolds(2).split(log), StableFolds(2).split(fewer), strict=True):
        assert students_in(log, before) - {"17"} == students_in(fewer, after)
    assert np.mean(StableFolds(2).split(log), 1) == pytest.approx([0.64, 0.16, 0.2], abs=0.04)


def test_the_last_share_of_each_student_tests():
    log = log_of([10, 3, 2, 20, 5, 5, 5])
    split = LastShare(0.2).split(log)
    assert np.flatnonzero(split.test).tolist() == [8, 9, 12, 31, 32, 33, 34, 39, 44, 49]
    assert np.sum(split, 0).tolist() == [1] * 13 + [0] * 2 + [1] * 35
