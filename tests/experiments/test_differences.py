import numpy as np
import pandas as pd
import pytest

import sparsekt
from sparsekt.evaluation.bootstrap import resampled_aucs
from sparsekt.experiments.results.differences import holm, t_test
from sparsekt.metrics import auc


def test_a_resample_is_the_auc_of_the_students_drawn():
    rng = np.random.default_rng(1)
    answers = pd.DataFrame({"student": np.arange(300) // 10, "p_correct": rng.random(300).round(1)})
    answers["correct"] = (rng.random(300) < answers.p_correct).astype(np.int8)
    drawn = pd.concat(answers[answers.student == student] for student in np.random.default_rng(0).integers(30, size=30))
    expected = [auc(each.correct.to_numpy(), each.p_correct.to_numpy()) for each in (answers, drawn)]
    assert resampled_aucs(answers)[:2] == pytest.approx(expected)


def test_benchmark_gives_paired_intervals(answers, tmp_path):
    """Soft with k = 1 is simpleKT, so pairing must leave no doubt at all."""
    options = {"width": 16, "epochs": 2, "workers": 1, "sparsekt-soft:k": 1, "weight_decay": 0.1}
    models = ["dkt", "simplekt", "sparsekt-soft"]
    aucs = (
        sparsekt.benchmark(answers, tmp_path, models=models, folds=[0, 1], reference="simplekt", **options)
        .groupby("model")
        .auc.mean()
    )
    gaps = pd.read_csv(tmp_path / "differences.csv").set_index("model")
    assert gaps.loc["sparsekt-soft", ["difference", "low", "high"]].tolist() == [0, 0, 0]
    assert gaps.low["dkt"] < gaps.difference["dkt"] == pytest.approx(aucs["dkt"] - aucs["simplekt"])
    assert gaps.difference["dkt"] < gaps.high["dkt"]
    assert gaps.loc["sparsekt-soft", ["p_holm", "verdict"]].tolist() == [1, "tie"]


def test_equally_good_models_seldom_differ_on_the_six_test_students_of_a_class():
    rng, wins = np.random.default_rng(0), 0
    resamples = np.vstack([np.arange(6), rng.integers(6, size=(1000, 6))])
    for gap_by_student in rng.normal(size=(1000, 6)):
        low, high, p_value = t_test(gap_by_student[resamples].mean(1), students=6)
        assert (p_value < 0.05) == (low > 0 or high < 0)
        wins += p_value < 0.05
    assert 35 <= wins <= 65  # 50 are due; the normal law gives over 120


def test_holms_correction():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])
