import json

import numpy as np
import pytest

import sparsekt
from sparsekt.metrics import auc


@pytest.fixture
def new_class(answers):
    number = answers.student.str[1:].astype(int)
    school = np.select([number == 1, number == 2, number % 2 == 0], ["tiny", None, "even"], "odd")
    return answers.assign(student="new " + answers.student, School=school).sample(frac=1, random_state=0)


def test_by_a_column(trained, new_class):
    scores = trained("elo").evaluate(new_class, by="school")
    groups = scores.groups.set_index("group")
    even = scores.answers[scores.answers.student.isin(new_class.student[new_class.School == "even"])]
    assert groups.auc["even"] == auc(even.correct.to_numpy(), even.p_correct.to_numpy())
    assert groups.low["even"] < groups.auc["even"] < groups.high["even"] < groups.low["even"] + 0.15
    assert groups.too_small.to_dict() == {"": True, "even": False, "odd": False, "tiny": True}
    assert groups.scored.sum() == scores.scored and np.isnan(groups.low["tiny"])


def test_by_concept_history_and_seen_question(trained, new_class):
    new_class["question"] = new_class.question.replace({"q1": "fresh"})
    scores = {by: trained("elo").evaluate(new_class, by=by) for by in ("concept", "history", "seen")}
    counts, rows = {by: each.groups.set_index("group").scored for by, each in scores.items()}, scores["seen"].answers
    assert counts["concept"]["angles"] == rows.concepts.str.contains("angles").sum()
    assert counts["history"]["5–9"] == rows.position.between(5, 9).sum()
    assert counts["seen"]["unseen"] == (rows.question == "fresh").sum() > 0
    with pytest.raises(sparsekt.InputError, match="Did you mean 'history'"):
        trained("elo").evaluate(new_class, by="histroy")
    log = sparsekt.read_log(new_class)
    with pytest.raises(sparsekt.InputError, match="not a subset"):
        trained("elo").evaluate(log.subset(log.answered), by="school")


def test_the_command(command, trained, new_class, tmp_path):
    trained("elo").save(tmp_path / "model.skt")
    new_class.to_csv(tmp_path / "log.csv", index=False)
    arguments = "evaluate", tmp_path / "model.skt", tmp_path / "log.csv", "--by", "School"
    assert command(*arguments)[1].splitlines()[-1].split()[-4:] == ["too", "small", "to", "judge"]
    assert [group["low"] for group in json.loads(command(*arguments, "--json")[1])["groups"]][-1] is None
