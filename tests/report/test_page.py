import json
import re
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekt
from sparsekt.report import students
from sparsekt.report.labels import short_labels
from sparsekt.report.page import render

FORMAT_1 = Path(__file__).parents[1] / "released" / "format1"


def words(page, section="quality"):
    inner = re.search(rf'<(section|div) id="{section}".*?</\1>', page, re.S)[0]
    return " ".join(unescape(re.sub("<.*?>", " ", inner, flags=re.S)).split())


def data(page):
    return json.loads(re.search('id="data">(.*?)</script>', page, re.S)[1])


def test_the_figures_are_those_of_evaluate(trained, answers):
    scores, text = trained().evaluate(answers), words(render(trained(), answers))
    assert f"tested on {scores.scored:,} answers" in text
    assert f"This model {scores.auc:.3f} Elo ratings {scores.elo_auc:.3f}" in text


def test_chances_that_are_far_off_get_another_verdict(quick_train):
    answers = sparsekt.simulate(200, 12_000, 30, 5).answers
    tracer = quick_train(answers, "elo")
    honest = words(render(tracer, answers))
    assert "come true, to within" in honest
    assert "better than each question's average" in honest
    coins = np.random.default_rng(0).random(len(answers)) < 0.5
    misled = words(render(tracer, answers.assign(student="new " + answers.student, correct=coins)))
    assert "points off on average" in misled
    assert "no better than a guess" in misled
    assert "too few" in words(render(tracer, answers[:30].assign(student="new")))


def test_it_says_truly_why_there_are_no_figures(trained, quick_train, answers, tmp_path):
    first_answers = answers.drop_duplicates("student").assign(student=lambda rows: "new " + rows.student)
    trained("elo").save(tmp_path / "model.skt")
    leaky = sparsekt.read_log(answers)
    object.__setattr__(leaky.source, "refusal", "Sorted by outcome.")
    for tracer, log, reason in [
        (quick_train(answers, "elo", all_students=True), answers, "has learnt from every answer"),
        (trained("elo"), first_answers, "first answer is never used"),
        (sparsekt.load(tmp_path / "model.skt", seen=False), answers, "cannot tell which"),
        (trained("elo"), leaky, "gives answers away"),
    ]:
        page = render(tracer, log)
        assert reason in words(page)
        assert "AUC" not in page
    assert "Sorted by outcome." in words(page, "doubts")


def test_rare_questions_are_never_called_hardest_and_wrong_keys_never_recommended(quick_train):
    answers = sparsekt.simulate(200, 8000, 20, 2).answers
    answers.loc[answers.question == "q4", "correct"] ^= 1
    answers.loc[::8, "question"] = [f"rare{number}" for number in range(1000)]
    page = render(quick_train(answers, "elo"), answers)
    assert "rare" not in words(page, "hardest")
    assert re.search("1 answer key to check .* q4 ", words(page, "summary"))
    assert "q4" not in data(page)["questions"]


@pytest.mark.parametrize("model", ["trained", "untrained"])
@pytest.mark.parametrize("lacking", [["question"], ["concepts", "timestamp"]])
def test_any_model_and_either_kind_of_id(quick_train, answers, model, lacking):
    log = answers.drop(columns=lacking)
    tracer = quick_train(log, "dkt", epochs=1) if model == "trained" else sparsekt.init("elo")
    page = render(tracer, log)
    assert sorted(data(page)["students"]["id"]) == sorted(set(answers.student))
    assert all(data(page)["students"]["steps"])
    assert None not in data(page)["students"]["mastery"]
    assert ('<section id="questions">' in page) == ("question" in log)
    assert 'id="relations"' not in page


def test_a_model_without_averages_is_not_said_to_beat_them(answers):
    assert "question's average" not in words(render(sparsekt.init("elo"), answers))


def test_a_model_file_of_format_1_has_no_elo():
    answers = pd.read_csv(FORMAT_1 / "answers.csv")
    text = words(render(sparsekt.load(FORMAT_1 / "dkt.skt"), answers.assign(student="new")))
    assert "Each question's average" in text
    assert "Elo" not in text


def test_one_answer_and_none(trained, answers):
    log = answers[:2].assign(student=["ann", "bob"], correct=[1, None])
    page = render(trained(), log)
    assert "2 students · 1 answer ·" in page
    assert data(page)["students"]["answers"] == [1, 0]
    with pytest.raises(sparsekt.InputError, match="no answers"):
        render(trained(), log.assign(correct=None))


def test_a_large_log_keeps_those_who_need_help(trained, answers, monkeypatch):
    monkeypatch.setattr(students, "MAX_STUDENTS", 20)
    monkeypatch.setattr(students, "_BATCH_CELLS", 100)
    failing = {"s58", "s59", "s60"}
    answers.loc[answers.student.isin(failing), "correct"] = 0
    page = render(trained("elo"), answers)
    assert set(data(page)["students"]["id"][:3]) == failing
    assert "lists 20 of the 60 students: all" in words(page, "students")


def test_long_ids_do_not_swell_the_page(quick_train):
    answers = sparsekt.simulate(200, 6000, 100, 30, multi_concept_share=0).answers
    log = answers.assign(**{column: "<" * 900 + answers[column] for column in ("student", "question", "concepts")})
    page = render(quick_train(log, "elo"), log)
    assert len(set(data(page)["students"]["id"])) == 200
    assert len(json.dumps(data(page)["students"]).replace("<", r"\u003c")) < 200 * 3000
    assert len(page) < 2_000_000


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(["a", "b", "x" * 11, "y" * 30, "…"]), max_size=9).map("".join)))
def test_labels_are_short_and_distinct(ids):
    labels = short_labels(ids)
    assert len(set(labels.values())) == len(set(ids))
    assert all(label == text if len(text) <= 48 else len(label) <= 54 for text, label in labels.items())


def test_a_page_for_each_class(trained, answers, tmp_path):
    weak = answers.groupby("student").correct.transform("mean") < 0.5
    answers["correct"] = np.where(answers.question == "q1", weak, answers.correct)
    classes = ["7a", "7A", "../up", "..\\up", "<b>" + "x" * 300, None, "8B"]
    answers["class"] = [classes[int(student[1:]) % 7] for student in answers.student]
    index, *pages = sparsekt.write_report(trained("elo"), answers, tmp_path / "all" / "year.html", by="class")
    assert {index, *pages} == {path for path in tmp_path.rglob("*") if path.is_file()}
    assert {path.parent for path in pages} == {index.parent}
    assert len({path.name.lower() for path in pages}) == 7
    assert all(f'href="./{path.name}"' in index.read_text() for path in pages)
    assert "<b>x" not in index.read_text()
    assert "<li>q1 " in index.read_text()
    found = {frozenset(data(path.read_text())["students"]["id"]) for path in pages}
    assert found == {frozenset(rows.student) for _, rows in answers.groupby("class", dropna=False)}

    sparsekt.write_report(trained("elo"), answers, tmp_path / "one.html", where={"class": "8B"})
    one, same = (tmp_path / "one.html").read_text(), index.with_name("year-8B.html").read_text()
    assert "Learning report: class 8B" in one
    assert all(words(one, part) == words(same, part) for part in ("summary", "concepts", "quality"))
    with pytest.raises(sparsekt.InputError, match="Unknown column 'set'"):
        sparsekt.write_report(trained("elo"), answers, tmp_path / "no.html", by="set")


def test_scattered_rows_without_times_are_still_known_as_trained_on(quick_train, answers, tmp_path):
    log = answers.drop(columns="timestamp").assign(kind=np.random.default_rng(0).choice(["a", "b", "c"], len(answers)))
    tracer = quick_train(log, "elo", all_students=True)
    pages = sparsekt.write_report(tracer, log, tmp_path / "kinds", by="kind")[1:]
    pages += sparsekt.write_report(tracer, log, tmp_path / "a.html", where={"kind": "a"})
    assert ["has learnt from every answer" in page.read_text() for page in pages] == [True] * 4
