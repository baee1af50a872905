"""A live student: answers in, predictions and advice out."""

from __future__ import annotations

import copy
import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sparsekt.api.advice import Excluded, Offered, Prerequisites, policy_for
from sparsekt.api.items import Candidates, Concepts, Id, Moment, read_answer, read_candidate, read_candidates, seconds
from sparsekt.errors import unknown_name
from sparsekt.inference.live import Item, LiveHistory
from sparsekt.inference.model_file import TrainedModel
from sparsekt.inference.timeline import Timeline
from sparsekt.insights import mastery, recommend
from sparsekt.insights.explain import explanation
from sparsekt.models.classical.levels import Floats, Levels


class Student:
    """One student, followed answer by answer. Get one from `Tracer.student`.

    It gives the numbers that `Tracer.predict` gives for the same history. Threads may share one, and it can be
    copied, to try out an answer, or pickled with its model. Wherever a method takes `at`, that is the moment of
    asking: answers after it are left out.

    Example:
        >>> student = sparsekt.train(sparsekt.simulate(30, 900).answers, "elo", progress=False).student()
        >>> before = student.predict("q17")
        >>> student.observe("q17", correct=True, timestamp="2025-09-01T10:15")
        >>> bool(student.predict("q17") > before)
        True
    """

    def __init__(self, model: TrainedModel, timeline: Timeline | None = None) -> None:
        self._model, self._timeline, self._lock = model, timeline or Timeline(), threading.RLock()
        self._live: LiveHistory | None = None  # the timeline's first answers; made again once one of those changes
        self._levels = Levels()  # the same, for mastery

    def __repr__(self) -> str:
        return f"<Student with {len(self._timeline.answers):,} answers>"

    def __reduce__(self) -> tuple:
        return Student, (self._model, self._timeline)

    def __copy__(self) -> Student:
        """It shares only the model."""
        with self._lock:
            twin = Student(self._model, self._timeline.first(len(self._timeline.answers)))
            twin._live = copy.deepcopy(self._live, {id(self._model.inputs): self._model.inputs})
            twin._levels = copy.deepcopy(self._levels)
        return twin

    def __deepcopy__(self, _: dict) -> Student:
        return copy.copy(self)

    def observe(
        self,
        question: Id | None = None,
        correct: bool | None = None,
        *,
        concepts: Concepts | None = None,
        timestamp: Moment | None = None,
        started: Moment | None = None,
        duration: float | None = None,
        columns: Mapping[str, object] | None = None,
    ) -> None:
        """Add an answer. It is the latest, unless its time says otherwise.

        Args:
            question: Its id. A new one is fine.
            correct: Whether the answer was right.
            concepts: Those that the question tests. By default, those that it had in training.
            timestamp: When it was answered.
            started: When the question was shown.
            duration: The seconds that the answer took.
            columns: The values of any further columns that the model reads, by name.

        Raises:
            InputError: If a value cannot be read, or there is neither a question nor a concept.
        """
        accepted = [column.name for column in self._model.inputs.accepted]
        for name in (columns or {}).keys() - accepted:
            raise unknown_name("column", name, accepted)
        record: dict[str, object] = {"question": question, "correct": correct, "concepts": concepts}
        record |= {"timestamp": timestamp, "started": started, "duration": duration}
        answer = read_answer(self._model, record | dict(columns or {}))
        with self._lock:
            self._timeline.last_moment = max(self._timeline.moments[-1:], default=-math.inf)  # for one without a time
            self.observe_items([answer])

    def observe_items(self, answers: Iterable[Item]) -> None:
        """`observe`, for answers that have been read already."""
        with self._lock:
            for answer in answers:
                place = self._timeline.add(answer, self._model.vocabulary)
                if self._live and place < self._live.count:
                    self._live, self._levels = None, Levels()

    def predict(self, candidates: Candidates, at: Moment | None = None) -> NDArray[np.float64]:
        """The chance of a right answer to each candidate, were it the next question.

        Args:
            candidates: Ids of questions; or dicts, or a frame's rows, with `question`, `concepts` and `timestamp`.
            at: The moment of asking, for candidates without a timestamp.
        """
        return self.predict_items(read_candidates(self._model, candidates, self._seconds(at)))

    def predict_items(self, candidates: Sequence[Item]) -> NDArray[np.float64]:
        """`predict`, for candidates that have been read already."""
        chances, by_answers = np.empty(len(candidates)), defaultdict(list)
        with self._lock:
            for index, candidate in enumerate(candidates):
                by_answers[self._timeline.until(candidate.time)].append(index)
            earlier = None  # one pass through the history serves all candidates that precede its end
            for count, indices in sorted(by_answers.items()):
                live = earlier = self._after(count, earlier)
                chances[indices] = live.predict_items(self._model.predictor, [candidates[i] for i in indices])
        return chances

    def mastery(self, at: Moment | None = None) -> pd.DataFrame:
        """The chance that the student would now answer a typical question on each concept right.

        Args:
            at: The moment to which old evidence fades. By default, that of the last answer.

        Returns:
            A row for each `concept` that the model knows or the student has met: `mastery`, its 90% interval from
            `low` to `high`, the `answers` on it so far, and a `status`: untried, learning, mastered or due for review.
        """
        time = self._seconds(at)
        with self._lock:
            live = self._after(self._timeline.until(time))
            concepts = [*self._model.vocabulary.concept_labels, *live.new_concepts]
            _, readings = self._read_levels(live, np.arange(1, len(concepts) + 1), time)
        return pd.DataFrame({"concept": pd.Series(concepts, dtype="str").array} | mastery.columns(readings), copy=False)

    def recommend(
        self,
        target: float = 0.7,
        count: int = 5,
        *,
        concepts: Concepts | None = None,
        unanswered: bool = False,
        candidates: Offered | None = None,
        exclude: Excluded | None = None,
        prerequisites: Prerequisites | None = None,
        at: Moment | None = None,
    ) -> pd.DataFrame:
        """What to ask next, the best first. A model without questions gives concepts.

        It stays on a concept until that is mastered or the student is stuck, brings back what is due for review, and
        repeats none of the last ten questions while there are others.

        Args:
            target: The chance of success to aim for, among a concept's questions.
            count: How many to give, at most.
            concepts: Only questions on these.
            unanswered: Only questions that the student has never answered.
            candidates: Choose among these, in place of the model's questions: what `predict` takes, or the `Path` of a
                question bank. New ones are fine.
            exclude: Questions never to give, such as retired ones.
            prerequisites: What must be mastered before each concept, as in `{"area": ["lengths"]}`; or a path or a
                frame with the columns `concept` and `prerequisites`.
            at: The moment of asking. By default, that of the last answer.

        Returns:
            A row for each `question`, with its `concepts`, the model's `p_correct`, and the `reason` for it.

        Raises:
            InputError: If a concept is unknown, or the prerequisites go round in a circle.
        """
        model, time = self._model, self._seconds(at)
        with self._lock:
            live = self._after(self._timeline.until(time))
            policy = policy_for(
                model,
                live.new_concepts,
                live.new_questions,
                target=target,
                count=count,
                concepts=concepts,
                unanswered=unanswered,
                candidates=candidates,
                exclude=exclude,
                prerequisites=prerequisites,
                at=time,
            )
            answers = self._timeline.answers[0 if unanswered else max(live.count - recommend.RECALLED, 0) : live.count]
            by_concept = not model.vocabulary.reads_concepts  # then a question may come under either name
            asked = policy.catalogue.entries(
                each.question or (each.concepts[0] if by_concept else None) for each in answers
            )
            shortlist = policy.shortlist(*self._read_levels(live, policy.keys, time), asked)
            return recommend.table(policy.picks(shortlist, live.predict(model.predictor, policy.rows([shortlist]))))

    def explain(
        self, question: Id | None = None, *, concepts: Concepts | None = None, at: Moment | None = None
    ) -> pd.DataFrame:
        """The earlier answers behind one prediction, the most telling first.

        Returns:
            A row for each answer that attention kept or, without attention, for each of the last 199. `weight` is its
            share of the attention, and `change` how far the prediction would move had that answer alone gone the
            other way. The prediction itself is in the frame's `attrs["p_correct"]`.
        """
        record = {"question": question, "concepts": concepts}
        return self.explain_item(read_candidate(self._model, record, self._seconds(at)))

    def explain_item(self, candidate: Item) -> pd.DataFrame:
        """`explain`, for a candidate that has been read already."""
        with self._lock:
            return explanation(
                self._model, self._after(self._timeline.until(candidate.time)), self._timeline.answers, candidate
            )

    def _seconds(self, at: Moment | None) -> float:
        return seconds(at, self._model.reading)

    def _read_levels(self, live: LiveHistory, concepts: np.ndarray, at: float) -> tuple[Levels, Floats]:
        """The levels after those answers, and the concepts' readings. Only answers not yet taken in cost time."""
        levels = self._levels if self._levels.count <= live.count else Levels()
        time = np.array([each.time for each in self._timeline.answers[levels.count : live.count]])
        return levels, mastery.read(self._model, live.answers(levels.count), time, concepts, at, levels=levels).final

    def _after(self, count: int, earlier: LiveHistory | None = None) -> LiveHistory:
        """The history after so many answers. It carries on from the kept one, or else from an `earlier` one."""
        live = self._live if self._live and self._live.count <= count else earlier
        live = live or LiveHistory(self._model.inputs, self._model.predictor.new_state())
        if count > live.count:
            live.extend(self._timeline.answers[live.count : count])
        if not self._live or live.count >= self._live.count:
            self._live = live
        return live
