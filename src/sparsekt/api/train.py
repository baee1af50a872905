"""From a log, or from nothing, to a tracer."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsekt.api.fitting import assemble, inputs_for
from sparsekt.api.items import Moment
from sparsekt.api.tracer import Tracer
from sparsekt.api.training_summary import Training
from sparsekt.data.array_file import fingerprint
from sparsekt.data.history import History
from sparsekt.data.log import Log, RowMask, count_by_student
from sparsekt.data.question_bank import QuestionBank
from sparsekt.data.read_options import ReadOptions
from sparsekt.data.vocabulary import Vocabulary
from sparsekt.errors import InputError, option
from sparsekt.evaluation.ahead import Ahead
from sparsekt.evaluation.protocols import AfterDate, AllStudents, Protocol, Split, Splitting, TooSmall
from sparsekt.evaluation.record.answers import SeenAnswers
from sparsekt.evaluation.scores import predictions, scorable, summarise
from sparsekt.files import PathLike, check_output
from sparsekt.inference.building import build
from sparsekt.inference.networks import MAX_MEMBERS
from sparsekt.inference.scoring import predict
from sparsekt.metrics import auc
from sparsekt.models.predictor import Epoch, FitOptions, Predictor, Validation
from sparsekt.models.registry import DEFAULT_MODEL, MODELS, ModelKind, ModelName, find_model
from sparsekt.models.sources import source_of
from sparsekt.reading.cells.own_columns import with_columns
from sparsekt.reading.cells.times import parse_moment
from sparsekt.reading.question_bank import read_bank
from sparsekt.reading.read import LogLike, read_log
from sparsekt.reading.tables.opening import TableLike
from sparsekt.stopwatch import stopwatch
from sparsekt.training.device import placement
from sparsekt.training.loop import Diverged, best_epoch

_MOST_VALIDATED = 2_000_000  # answers. A random sample of so many gives an AUC to about 0.0005.


def train(
    log: LogLike,
    model: ModelName = DEFAULT_MODEL,
    *,
    out: PathLike | None = None,
    questions: TableLike | QuestionBank | None = None,
    text_encoder: str | None = None,
    fold: int | None = None,
    all_students: bool = False,
    test_after: Moment | None = None,
    test_last: float | None = None,
    cross_validate: int | None = None,
    stable_split: bool = False,
    observed: float | None = None,
    accumulative: bool = False,
    test: bool = True,
    ensemble: int = 1,
    seed: int = 0,
    device: str | None = None,
    progress: bool = True,
    prune_below: Sequence[float] = (),
    **settings: object,
) -> Tracer:
    """Train a model on some of a log's students, and test it on others.

    Args:
        log: A path, a frame, or what `read_log` returned.
        model: A model's name, a class of your own, or `"file.py:Class"`.
        out: Where to save the model. The same call then resumes an interrupted run.
        questions: A question bank, as a path or a frame.
        text_encoder: For the bank's text: a folder or a model on the Hugging Face hub, or `"none"`.
        fold: The fold that validates, from 0 (the default) to 4.
        all_students: For deployment: a tenth of the students validate, the rest train, and none test.
        test_after: As `all_students` before this moment, and tests on every answer from then on.
        test_last: Test on this last share of each student's answers, such as 0.2.
        cross_validate: Deal the students into so many folds. `fold` then tests, and the next one validates.
        stable_split: Place each student by their id alone, so that adding or removing others moves nobody.
        observed: For the test, as in `Tracer.evaluate`, and so is `accumulative`.
        test: Whether to score the test answers.
        ensemble: How many networks to train, from consecutive seeds, and average.
        seed: The same seed gives the same model on one machine.
        device: Such as `"cpu"` or `"cuda"`. By default the CPU, with a GPU for large jobs.
        progress: Whether to print a line for each epoch, on standard error.
        prune_below: A validation AUC for each epoch. Training stops once its best so far is below that.
        **settings: The model's own, such as `width=128` or `epochs=20`.

    Returns:
        The trained model. Its `training` has the scores.

    Raises:
        InputError: If the log, a setting or an option cannot be used, the log's layout gives answers away, or
            training diverges.

    Example:
        >>> tracer = sparsekt.train(sparsekt.simulate(60, 2400).answers, "dkt", epochs=2, progress=False)
        >>> len(tracer.training.epoch_aucs), tracer.training.test.scored > 0
        (2, True)
    """
    kind, place = find_model(model), placement(device)
    kind.Settings.parse(settings, kind.name)  # before the log, which may take long to read
    splitting, ahead = Splitting(cross_validate, stable_split, test_last), Ahead.of(observed, accumulative)
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    log = with_columns(read_log(log), kind.columns())
    log.require_honest_layout()
    if out is not None:
        check_output(out, *log.source.files)
    split = _split(log, _protocol(log, fold, all_students, test_after, splitting), kind)

    bank = None if questions is None else read_bank(questions, log.source.reading, text_encoder)
    # For deployment, a model that goes on learning ends by taking in the validation answers, which count as seen.
    deploying = kind.updates and (all_students or test_after is not None)
    answered = Vocabulary().with_answers(log, split.train | split.valid if deploying else split.train, bank)
    vocabulary = answered.with_bank(bank) if bank else answered
    # Only a model that goes on learning has parameters for questions that nobody has answered.
    sizes = vocabulary.sizes if kind.updates else replace(answered.sizes, question_vector=len(vocabulary.vector_names))
    inputs = inputs_for(kind, vocabulary, sizes, log)
    history = inputs.encode(log)
    validating = _validating(history, split, kind)
    if deploying:  # so that every answer that counts as seen is learnt
        split = Split(split.train | (split.valid & ~validating), validating, split.test)
    training, validation = history.subset(split.train), _validation(history, split.train, validating)
    _check_both_outcomes(log, training, validation)
    predictor = build(kind, sizes, settings, train=training, members=ensemble, seed=seed, place=place)

    def report_progress(line: str) -> None:
        if progress:
            print(line, file=sys.stderr, flush=True)

    students, validators = (np.count_nonzero(count_by_student(log.offsets, rows)) for rows in split[:2])
    report_progress(
        f"Training {kind.name} on {predictor.trains_on(training)}: {len(training):,} answers by {students:,} students, "
        f"validating on {validators:,}"
    )
    checkpoint = None if out is None else Path(f"{out}.checkpoint")
    held_out = [*validation.history.content(), validation.scored] if validation else []
    run = checkpoint and fingerprint(
        kind.name, source_of(kind), predictor.settings, seed, *training.content(), *held_out
    )
    seconds: dict[str, float] = {}
    options = FitOptions(seed, checkpoint, run or "", report_progress, prune_below, deploying)
    try:
        with stopwatch(seconds, "training"):
            epochs = predictor.fit(training, validation, options)
    except Diverged:
        _remove(checkpoint)  # resuming would only diverge again
        raise

    trained = assemble(predictor, inputs, log)
    for baseline in filter(None, (trained.averages, trained.elo)):
        baseline.fit(training, validation, FitOptions(deploying=deploying))
    valid_auc, learnt = _valid_auc(predictor, validation, epochs, deploying), split.train | split.valid
    del training, validation, held_out  # they take as much memory as the log
    tracer = Tracer(**vars(trained), seen=SeenAnswers.none().extended(log, learnt))
    if out is not None:
        tracer.save(out)
    evaluation, scored = None, split.test & scorable(history) & (ahead.hidden(history) if ahead else True)
    if test and scored.any():
        chances = predictions(tracer, history, scored, ahead, seconds)
        evaluation = summarise(tracer, log, history, scored, chances, int(learnt.sum()))
    times = seconds["training"], seconds.get("p_correct", 0.0)
    tracer.training = Training.of(epochs, valid_auc, evaluation, *times)
    _remove(checkpoint)
    return tracer


def init(
    model: ModelName = DEFAULT_MODEL,
    *,
    out: PathLike | None = None,
    questions: TableLike | None = None,
    text_encoder: str | None = None,
    device: str | None = None,
    **settings: object,
) -> Tracer:
    """A model that has seen no answers. It predicts from a student's own history, and learns by `Tracer.update`.

    Args:
        model: One that needs no training: the default, or `"elo"`.
        out: Where to save it.
        questions: A question bank, as a path or a frame. Its questions can be recommended.
        text_encoder: As for `train`.
        device: Such as `"cpu"` or `"cuda"`. By default the CPU, with a GPU for large jobs.
        **settings: The model's own.

    Example:
        >>> sparsekt.init("elo").student().predict("q1")
        array([0.5])
    """
    kind = find_model(model)
    if not kind.starts_ready:
        ready = " or ".join(name for name, each in MODELS.items() if each.starts_ready)
        raise InputError(f"{kind.name} predicts nothing until it is trained. Start from {ready}.")
    vocabulary = (
        Vocabulary() if questions is None else Vocabulary().with_bank(read_bank(questions, ReadOptions(), text_encoder))
    )
    predictor = build(kind, vocabulary.sizes, settings, place=placement(device))
    untrained = assemble(predictor, inputs_for(kind, vocabulary, vocabulary.sizes, None), None)
    tracer = Tracer(**vars(untrained), seen=SeenAnswers.none())
    if out is not None:
        tracer.save(out)
    return tracer


def _protocol(
    log: Log, fold: int | None, all_students: bool, test_after: Moment | None, splitting: Splitting
) -> Protocol:
    if all_students + (test_after is not None) + (bool(fold) or splitting != Splitting()) > 1:
        raise InputError(
            f"Give only one of {option('all_students')}, {option('test_after')} and the other ways to split."
        )
    if test_after is not None:
        return AfterDate(parse_moment(test_after, log.source.reading))
    return AllStudents() if all_students else splitting.protocol(log, fold or 0)


def _split(log: Log, protocol: Protocol, kind: ModelKind) -> Split:
    """A model that starts ready takes a class too small to hold any students out, and trains on all of them."""
    try:
        return protocol.split(log)
    except TooSmall:
        split = protocol.without_validation(log)
        if not (kind.starts_ready and split.train.any()):
            raise
        return split


def _validating(history: History, split: Split, kind: ModelKind) -> RowMask:
    """The validation answers that are used as such: of a large log, those of a sample of the students."""
    counts = count_by_student(history.offsets, split.valid)
    order = np.random.default_rng(0).permutation(len(counts))
    counts[order[np.cumsum(counts[order]) - counts[order] >= _MOST_VALIDATED]] = 0
    rows = split.valid & history.by_row(counts > 0)
    # A tiny class's one validation student may well have everything right.
    useless = _all_alike(history.correct[rows & (history.position > 0)])
    if useless and kind.starts_ready and not _all_alike(history.correct[split.train]):
        rows[:] = False
    return rows


def _validation(history: History, train: RowMask, validating: RowMask) -> Validation | None:
    if not validating.any():
        return None
    rows = (train | validating) & history.by_row(count_by_student(history.offsets, validating) > 0)
    held_out = history.subset(rows)
    return Validation(held_out, validating[rows] & (held_out.position > 0))


def _all_alike(correct: np.ndarray) -> bool:
    return bool(correct.all() or not correct.any())


def _check_both_outcomes(log: Log, training: History, validation: Validation | None) -> None:
    if validation is None:
        return
    for role, correct in ("training", training.correct), ("validation", validation.history.correct[validation.scored]):
        if _all_alike(correct):
            raise InputError(
                f"Every {role} answer in {log.source.name} is {'right' if correct.any() else 'wrong'}, "
                "so there is nothing to tell apart. Check the correct column."
            )


def _valid_auc(
    predictor: Predictor, validation: Validation | None, epochs: list[list[Epoch]], deploying: bool
) -> float | None:
    """A deployed model has learnt from the validation answers, so only its members' scores from before count."""
    if validation is None:
        return None
    best = [best_epoch(member).valid_auc for member in epochs if member]
    if deploying or len(best) == 1:
        return float(np.mean(best)) if best else None
    history, scored = validation.history, validation.scored
    return auc(history.correct[scored], predict(predictor, history, scored))


def _remove(checkpoint: Path | None) -> None:
    """An ensemble's members after the first add their number to the name."""
    for member in range(MAX_MEMBERS if checkpoint else 0):
        Path(f"{checkpoint}{member or ''}").unlink(missing_ok=True)
