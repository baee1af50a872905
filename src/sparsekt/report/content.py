"""All that one page of the report says, as plain values for its template."""

from pathlib import Path

import numpy as np

from sparsekt.api.tracer import Tracer
from sparsekt.data.log import Log
from sparsekt.reading.tables.column import split_items
from sparsekt.report.labels import clipped, named
from sparsekt.report.material import MAX_CONCEPTS, concept_table, question_lists, relations
from sparsekt.report.quality import Quality
from sparsekt.report.students import ANSWERS_TO_JUDGE_CONCEPT, NEEDS, Standing, percent, student_records

_FIRST_STUDENTS, _FIRST_CONCEPTS = 8, 4  # named in the summary


def report_content(tracer: Tracer, log: Log, quality: Quality) -> dict[str, object]:
    """`script` holds what the page's script draws; the template writes the rest."""
    by_concept = tracer.vocabulary.reads_concepts  # else questions stand in
    noun, fewest_answers = ("concept", ANSWERS_TO_JUDGE_CONCEPT) if by_concept else ("question", 1)
    standing = Standing.of(tracer, log, fewest_answers)
    concepts, questions = concept_table(tracer, log, standing, noun), tracer.questions(log)
    shown = concepts[:MAX_CONCEPTS].assign(place=lambda rows: range(len(rows)), level=percent(concepts.mastery))

    def label_concepts(cell: str) -> str:
        items = split_items(cell) if by_concept else []
        known = [concepts.label.get(item) or named(noun, *tracer.name_concepts([item], log)) for item in items]
        return clipped(", ".join(known), 150)

    script = student_records(tracer, log, standing, concepts.index, len(shown), questions, label_concepts) | {
        "concepts": concepts[["label", "name", "new"]].to_dict("list"),
        "mapped": len(shown),
        "needs": NEEDS,
        "noun": noun,
        "dated": bool(log.source.reading.dated),
        "zone": log.source.reading.time_zone or "UTC",
    }
    students, source = standing.students, log.source
    first = students[students.need == 0][:_FIRST_STUDENTS]
    weakest = standing.cells.groupby("student").concept.first().map(concepts.label).astype(object)
    answered = log.correct[log.answered]
    return {
        "script": script,
        "name": Path(source.name).name,
        "model": tracer.predictor.name,
        "noun": noun,
        "student_count": len(students),
        "answer_count": len(answered),
        "right_share": float(answered.mean()),
        "doubts": [
            text.replace(source.name, Path(source.name).name) for text in (source.refusal, *source.warnings) if text
        ],
        "needs": dict(zip(NEEDS, np.bincount(students.need, minlength=len(NEEDS)).tolist(), strict=True)),
        "first_students": first.assign(
            level=percent(first.mastery), weakest=weakest.reindex(first.index, fill_value="")
        ).to_dict("records"),
        "fewest_answers": fewest_answers,
        "concept_count": len(concepts),
        "concepts": shown.to_dict("records"),
        "first_concepts": shown[shown.weak > 0].nlargest(_FIRST_CONCEPTS, "weak").to_dict("records"),
        "questions": question_lists(questions) if len(log.question_ids) else None,
        "label_concepts": label_concepts,
        "quality": quality,
        "relations": relations(tracer, log, shown),
    }
