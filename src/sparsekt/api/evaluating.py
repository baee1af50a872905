"""Scoring a trained model on a log: choosing the answers, and what each prediction may see."""

import copy
from dataclasses import replace

from sparsekt.api.updating import replayed, require_updatable
from sparsekt.data.log import MIN_ANSWERS, Log
from sparsekt.errors import InputError, option
from sparsekt.evaluation.ahead import Ahead
from sparsekt.evaluation.groups import scores_by
from sparsekt.evaluation.protocols import from_moment
from sparsekt.evaluation.record.answers import CannotTell
from sparsekt.evaluation.replay import Replay
from sparsekt.evaluation.scores import Evaluation, NothingToScore, predictions, scorable, summarise
from sparsekt.evaluation.seen import Seen, find_seen
from sparsekt.inference.model_file import TrainedModel
from sparsekt.models.predictor import Predictor
from sparsekt.models.settings import Settings


def evaluate(
    model: TrainedModel,
    record: Seen | None,
    log: Log,
    after: float | None,
    replay: Replay | None,
    ahead: Ahead | None,
    by: str | None,
) -> Evaluation:
    """`Tracer.evaluate`, with `after` in seconds."""
    if replay and ahead:
        raise InputError(f"Give {option('update_every')} or {option('observed')}, not both.")
    log.require_honest_layout()
    history = model.inputs.encode(log)
    later = history.answered if after is None else from_moment(log, after)
    try:
        seen = find_seen(record, log)
        seen_count: int | None = int(seen.sum())
    except CannotTell as error:
        if after is None:
            raise CannotTell(
                f"{error} Give {option('after', 'DATE')}, a date after its last training answer."
            ) from None
        seen, seen_count = history.answered & ~later, None
    scored = scorable(history) & ~seen & later & (ahead.hidden(history) if ahead else True)
    if not scored.any():
        raise NothingToScore(
            f"{log.source.name} has nothing to score{'' if after is None else ' after that date'}. Of its "
            f"{int(history.answered.sum()):,} answers, the model was trained or validated on "
            f"{int(seen.sum()):,}. First answers, and students with under {MIN_ANSWERS}, are never scored."
        )
    if replay:
        chances = replayed(model, require_updatable(model, record), log, history.answered & ~seen, scored, replay)
    else:
        chances = predictions(model, history, scored, ahead)
    scores = summarise(model, log, history, scored, chances, seen_count)
    if by is None:
        return scores
    return replace(scores, groups=scores_by(by, scores.answers, log, history, scored, model.averages))


def with_context(predictor: Predictor, context: int) -> Predictor:
    """The same weights, predicting in bulk from another number of earlier answers."""
    if predictor.context is None:
        raise InputError(f"{predictor.name} sees a student's whole history, so it takes no {option('context')}.")
    changed = copy.copy(predictor)
    changed.context = Settings.parse({"context": context}, predictor.name).context
    return changed
