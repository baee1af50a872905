"""A trained model in use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from sparsekt.api.advice import Excluded, Offered, Prerequisites, policy_for
from sparsekt.api.evaluating import evaluate, with_context
from sparsekt.api.items import (
    Concepts,
    Id,
    Moment,
    Record,
    answers_of,
    concept_keys,
    new_keys,
    only_student,
    read_history,
    seconds,
)
from sparsekt.api.student import Student
from sparsekt.api.training_summary import Training
from sparsekt.api.updating import learn, require_updatable
from sparsekt.data.history import History
from sparsekt.data.log import NONE, UNANSWERED, Log, RowMask, count_by_student
from sparsekt.errors import InputError, option
from sparsekt.evaluation.ahead import Ahead
from sparsekt.evaluation.format1_digests import Format1Digests
from sparsekt.evaluation.protocols import from_moment, require_times
from sparsekt.evaluation.record.answers import CannotTell, SeenAnswers
from sparsekt.evaluation.replay import Replay
from sparsekt.evaluation.scores import Evaluation
from sparsekt.evaluation.seen import Seen, find_seen, read_seen, write_both
from sparsekt.files import PathLike, check_output
from sparsekt.inference.model_file import TrainedModel, contents_of, read_file, restore
from sparsekt.inference.scoring import predict
from sparsekt.inference.timeline import Timeline
from sparsekt.insights import mastery
from sparsekt.insights.curves import learning_curves
from sparsekt.insights.questions import question_table
from sparsekt.insights.recommend import for_each_student
from sparsekt.insights.relations import relation_matrix
from sparsekt.models.registry import ModelName
from sparsekt.reading.cells.own_columns import with_columns
from sparsekt.reading.question_bank import read_bank
from sparsekt.reading.read import LogLike, read_log
from sparsekt.reading.tables.opening import TableLike
from sparsekt.reading.write import as_dates, write_table


@dataclass(repr=False)
class Tracer(TrainedModel):
    """A trained model, from `train`, `init` or `load`.

    Wherever a method takes a `log`, that is a path, a frame or a `Log`. A path or frame is read as the training log
    was. Bad input raises `InputError`.

    Attributes:
        model: The network or other predictor itself.
        reading: How the training log was read, for `read_log(like=...)`.
        training: The scores of the run that made it. None once it has been loaded or updated.

    Example:
        >>> answers = sparsekt.simulate(30, 900).answers
        >>> tracer = sparsekt.train(answers, "elo", progress=False)
        >>> list(tracer.predict(answers).columns[-2:])
        ['p_correct', 'seen_in_training']
        >>> tracer.evaluate(answers).auc == tracer.training.test.auc
        True
    """

    seen: Seen | None = None
    training: Training | None = None

    def __repr__(self) -> str:
        known = f"{len(self.vocabulary.questions):,} questions, {len(self.vocabulary.concepts):,} concepts"
        return f"<Tracer {self.predictor.name}: {known}>"

    @property
    def answers_seen(self) -> int:
        """How many answers the record of seen answers holds."""
        return len(self.seen) if isinstance(self.seen, SeenAnswers) else 0

    def read(self, log: LogLike) -> Log:
        """The log as this model reads it."""
        return with_columns(log if isinstance(log, Log) else read_log(log, like=self.reading), self.inputs.columns)

    def encode(self, log: LogLike) -> tuple[Log, History]:
        log = self.read(log)
        return log, self.inputs.encode(log)

    def evaluate(
        self,
        log: LogLike,
        after: Moment | None = None,
        *,
        by: str | None = None,
        update_every: str | timedelta | None = None,
        observed: float | None = None,
        accumulative: bool = False,
        context: int | None = None,
    ) -> Evaluation:
        """Score the answers that the model has not seen. The others serve as history.

        As in the published protocol, a student's first answer is not scored, nor a student with under three.

        Args:
            log: The answers.
            after: Score only those from this moment on.
            by: Also score each group, in `Evaluation.groups`: by a column of the log, or by `"concept"`, by
                `"history"` (its length), or by `"seen"` (whether training had the question).
            update_every: A period such as `"1d"` or `"6h"`. The log is replayed: each answer is predicted by a model
                that has been updated with earlier periods only.
            observed: Predict several steps ahead: see this first share of each student's answers, and score the rest.
            accumulative: With `observed`, take the model's own calls for the hidden answers before each one.
            context: For a model with a window: how many earlier answers it sees here, whatever it was trained with.

        Raises:
            InputError: If nothing is left to score, the log's layout gives answers away, or the model cannot tell
                what it has seen and `after` is not given.
        """
        replay, ahead = None if update_every is None else Replay.every(update_every), Ahead.of(observed, accumulative)
        log = self.read(log)
        moment = None if after is None else seconds(after, self.reading if self.reading.columns else log.source.reading)
        model = self if context is None else replace(self, predictor=with_context(self.predictor, context))
        return evaluate(model, self.seen, log, moment, replay, ahead, by)

    def predict(self, log: LogLike) -> pd.DataFrame:
        """Every input row, in order and with a frame's index, and its chance of a right answer.

        Returns:
            The rows, plus `p_correct`, from that student's earlier answers; a row that could not be read has none.
            `seen_in_training` marks the rows whose prediction is flattered, and is empty if the model cannot tell.
        """
        return pd.concat(self.predict_in_batches(log))

    def predict_in_batches(self, log: LogLike) -> Iterator[pd.DataFrame]:
        """The rows of `predict`, at most a million at a time, for a log whose rows would not all fit in memory."""
        log, history = self.encode(log)
        probability, first = predict(self.predictor, history, np.ones(len(history), bool)), 0
        try:
            seen = find_seen(self.seen, log)
        except CannotTell:
            seen = None
        for rows in log.source.row_batches():
            answer, first = log.source.answer_of_row[first : first + len(rows)], first + len(rows)
            chances = np.where(answer == NONE, np.float32("nan"), probability[answer])
            marks = pd.array(np.full(len(rows), None), "boolean") if seen is None else seen[answer] & (answer != NONE)
            yield rows.assign(p_correct=chances, seen_in_training=marks)

    def update(
        self,
        log: LogLike,
        *,
        questions: TableLike | None = None,
        text_encoder: str | None = None,
        out: PathLike | None = None,
    ) -> Tracer:
        """A new tracer that has also learnt from the answers that this one has not seen. This one is unchanged.

        Args:
            log: The whole log, or only its new rows. Giving the same rows twice changes nothing.
            questions: A question bank, as a path or a frame.
            text_encoder: As for `train`. By default, the one that the model's texts were encoded with.
            out: Where to save the new model. It may be the old one's file.

        Raises:
            InputError: If this kind of model cannot update, or has lost its record of seen answers.
        """
        seen, log = require_updatable(self, self.seen), self.read(log)
        log.require_honest_layout()
        if out is not None:
            check_output(out, *log.source.files)
        bank = None if questions is None else read_bank(questions, log.source.reading, text_encoder, self.vocabulary)
        model, seen = learn(self, seen, log, (log.correct != UNANSWERED) & ~seen.find(log), bank)
        tracer = replace(self, **vars(model))
        tracer.seen, tracer.training = seen, None
        if out is not None:
            tracer.save(out)
        return tracer

    def student(
        self, history: Sequence[Record] | LogLike | None = None, student: Id | None = None, *, at: Moment | None = None
    ) -> Student:
        """A live student: new, or with a history.

        Args:
            history: A list of dicts of what `Student.observe` takes, or a log.
            student: Whose answers to take, if the history has several students.
            at: Answers after this moment are left out.
        """
        timeline = Timeline()
        if history is None or isinstance(history, list | tuple):
            for answer in read_history(self, history or (), student):
                timeline.add(answer, self.vocabulary)
        else:
            log = self.read(history)
            if at is not None and (log.correct != UNANSWERED).any():
                require_times(log)
            for answer in answers_of(self, log, student):
                timeline.add(answer)
        return Student(self, timeline.first(timeline.until(seconds(at, self.reading))) if at is not None else timeline)

    def recommend(
        self,
        log: LogLike,
        student: Id | None = None,
        *,
        target: float = 0.7,
        count: int = 5,
        concepts: Concepts | None = None,
        unanswered: bool = False,
        candidates: Offered | None = None,
        exclude: Excluded | None = None,
        prerequisites: Prerequisites | None = None,
        at: Moment | None = None,
    ) -> pd.DataFrame:
        """`Student.recommend`, for one student of a log. Without `student`, for each, with a `student` column."""
        log = self.read(log)
        if student is not None:
            log = only_student(log, student)
        history, rows = self._answers_until(log, at)
        policy = policy_for(
            self,
            self._new_concepts(log),
            new_keys(self.vocabulary.question_key, log.question_ids),
            target=target,
            count=count,
            concepts=concepts,
            unanswered=unanswered,
            candidates=candidates,
            exclude=exclude,
            prerequisites=prerequisites,
            at=seconds(at, self.reading),
        )
        asked = policy.catalogue.entries([*log.question_ids, None])[log.question[rows]]  # NONE selects the last
        whose, picks = for_each_student(policy, history, None if log.time is None else log.time[rows], asked)
        if student is None:
            picks.insert(0, "student", mastery.labelled(log.student_ids, whose))
        return picks

    def explain(
        self,
        log: LogLike,
        student: Id,
        question: Id | None = None,
        *,
        concepts: Concepts | None = None,
        at: Moment | None = None,
    ) -> pd.DataFrame:
        """`Student.explain`, for one student of a log."""
        return self.student(log, student, at=at).explain(question, concepts=concepts, at=at)

    def mastery(
        self, log: LogLike, *, over_time: bool = False, concepts: Concepts | None = None, at: Moment | None = None
    ) -> pd.DataFrame:
        """The chance that each student would now answer a typical question on each concept right.

        Args:
            log: The answers.
            over_time: Give instead a row for each answer and each of its concepts, just after that answer.
            concepts: Only these. By default, all that the model knows or the log has.
            at: The moment to which old evidence fades; later answers are left out. By default, for each student, that
                of their last answer.

        Returns:
            `student`, and the columns of `Student.mastery`. With `over_time`, also `position` and any `timestamp`.
        """
        log = self.read(log)
        history, rows = self._answers_until(log, at)
        time, wanted = (
            None if log.time is None else log.time[rows],
            concept_keys(self, self._new_concepts(log), concepts),
        )
        if over_time:
            table = mastery.over_time(self, history, time, wanted)
        else:
            table = mastery.current(self, history, time, wanted, seconds(at, self.reading))
        table["student"] = mastery.labelled(log.student_ids, table["student"])
        table["concept"] = mastery.labelled(["", *self.vocabulary.concept_ids(log)], table["concept"])
        if "timestamp" in table and log.source.reading.dated:
            table["timestamp"] = as_dates(table["timestamp"])
        return pd.DataFrame(table, copy=False)

    def questions(self, log: LogLike) -> pd.DataFrame:
        """Each question's `difficulty` and `discrimination` in the log, and a `flag` on those that need a look.

        Returns:
            A row for each question answered, flagged ones first: `question`, `concepts`, `answers`, `students`,
            `correct_rate`, `difficulty`, `discrimination`, their standard errors, and `flag`, empty for a sound one.
        """
        return question_table(self, *self.encode(log))

    def learning_curves(self, log: LogLike) -> pd.DataFrame:
        """Each concept's error rate by opportunity, real and predicted, and whether practice helps."""
        return learning_curves(self, *self.encode(log))

    def relations(
        self, log: LogLike, out: PathLike | None = None, *, lift: bool = False, show: int = 6
    ) -> pd.DataFrame:
        """Attention from each later concept (columns) to each earlier one (rows), the most frequent first.

        Args:
            log: The answers over which attention is summed. As in the paper, it is then scaled to run from 0 to 1.
            out: A folder for the matrix and its heat map.
            lift: Divide instead by what even attention would give, which takes out how often two concepts meet.
            show: How many concepts the heat map has.
        """
        if show < 1:
            raise InputError(f"There is nothing to show with {option('show', show)}.")
        log, history = self.encode(log)
        if out is not None:
            check_output(Path(out, "relations.csv"), *log.source.files)
        concepts, matrix = relation_matrix(self.predictor, history, lift)
        names = self.name_concepts([self.vocabulary.concept_labels[concept - 1] for concept in concepts], log)
        frame = pd.DataFrame(matrix, pd.Index(names, name="earlier"), pd.Index(names, name="later"))
        if out is not None:
            from sparsekt.figures import heat_map  # Matplotlib is slow to import

            write_table(frame.reset_index(allow_duplicates=True), Path(out, "relations.csv"))
            label = "Attention, relative to even" if lift else "Attention, summed and scaled"
            heat_map(frame.iloc[:show, :show], label, Path(out, "relations"))
        return frame

    def name_concepts(self, ids: list[str], log: Log) -> list[str]:
        """Names where there are any, with the id added to those that several concepts share."""
        known = self.concept_names | log.concept_names
        names = [known.get(concept, concept) for concept in ids]
        uses = Counter(names)
        return [name if uses[name] == 1 else f"{name} ({concept})" for name, concept in zip(names, ids, strict=True)]

    def save(self, path: PathLike) -> None:
        """Write the model file, and beside it `path.seen`, the record of seen answers. Guard that as the log."""
        check_output(path)
        write_both(path, *contents_of(self), self.seen)

    def _answers_until(self, log: Log, at: Moment | None) -> tuple[History, RowMask]:
        """The answers given by then, with every student kept, and which of the log's rows they are."""
        history = self.inputs.encode(log)
        rows = history.answered
        if at is not None and rows.any():
            rows = rows & ~from_moment(log, np.nextafter(seconds(at, self.reading), np.inf))
        return history if rows.all() else history.take(rows, count_by_student(history.offsets, rows)), rows

    def _new_concepts(self, log: Log) -> dict[str, int]:
        return new_keys(self.vocabulary.concept_key, self.vocabulary.concept_ids(log))


def load(path: PathLike, device: str | None = None, *, model: ModelName | None = None, seen: bool = True) -> Tracer:
    """Open a model file. Loading runs no code from it.

    Args:
        path: The file.
        device: Such as `"cpu"` or `"cuda"`. By default the CPU, with a GPU for large jobs.
        model: Your own model's class, or `"file.py:Class"`, if the file was made with one.
        seen: Whether to load the record of seen answers too. Only `evaluate`, `update` and the column
            `seen_in_training` need it, and it is about as large as the log.

    Raises:
        InputError: If the file is missing, damaged, or from a newer sparsekt.

    Example:
        >>> sparsekt.init("elo").save("model.skt")
        >>> sparsekt.load("model.skt")
        <Tracer elo: 0 questions, 0 concepts>
    """
    file = read_file(path)
    tracer = Tracer(**vars(restore(file, path, device, model)))
    if "seen" in file.arrays:
        tracer.seen = Format1Digests(tracer.vocabulary, **file.arrays["seen"])
    elif seen:
        tracer.seen = read_seen(path, file.checksum, tracer.vocabulary)
    return tracer
