"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from sparsekt.data.history import ROW_FIELDS, History
from sparsekt.data.sequences import CHUNK, chunks
from sparsekt.errors import InputError
from sparsekt.kernels.cpu.buffers import reusing_buffers
from sparsekt.metrics import measure
from sparsekt.models.base import Model
from sparsekt.models.predictor import Epoch, FitOptions, Validation
from sparsekt.models.scoring import predict_rows, run_network
from sparsekt.training.checkpoint import Checkpoint
from sparsekt.training.optimizer import Optimizer, optimizer_for
from sparsekt.training.stepper import Stepper, stepper_for

_MOST_PARTS_AT_ONCE = 2  # of `History.parts`. The features of more are worked out anew for each epoch.
_PROGRESS = 1e-4  # a smaller gain in validation AUC is kept, but does not renew the patience
_HOPELESS_LOG_LOSS = 2.0  # a coin scores 0.69
_UNWATCHED_EPOCHS = 6  # without validation
_ANSWERS_PER_EPOCH = 150  # and no more than one for so many answers: ten students' 400 are overfitted in six
_DRAWN_BACK, _CLASS_ANSWERS = 0.3, 6000  # the best share for classes of 30 from eight logs; less with more answers
_SMALL_CLASS = 100  # students


class Diverged(InputError):
    pass


@contextmanager
def seeded(*seed: int, device: torch.device | None = None) -> Iterator[np.random.Generator]:
    """Seed PyTorch and a NumPy generator, and afterwards give the caller's random state back."""
    generator = np.random.default_rng(seed)
    number = int(generator.integers(2**63))
    accelerators = [] if device is None or device.type == "cpu" else [device]  # forking all would start them all
    with torch.random.fork_rng(accelerators, device_type=accelerators[0].type if accelerators else "cuda"):
        (torch.manual_seed if accelerators else torch.default_generator.manual_seed)(number)
        yield generator


def fit(model: Model, train: History, valid: Validation | None, options: FitOptions) -> list[Epoch]:
    """Let the model take its statistics, and `optimise` it.

    For deployment, a model that `updates` then takes its statistics from the validation students too. A small class
    cannot spare them in training either, so it trains again on everybody, for about as long as proved best.
    """
    start, parts = [weight.detach().clone() for weight in model.parameters()], list(train.parts())
    makers = model.prepare_parts(parts) if valid and len(parts) > _MOST_PARTS_AT_ONCE else None
    prepared = train if makers else prepare(model, train)
    epochs = optimise(model, prepared, valid and replace(valid, history=model.annotate(valid.history)), options, makers)
    if not (valid and options.deploying and model.updates):
        return epochs
    if makers:
        model.prepare_parts([*parts, valid.history])
        return epochs
    everybody = prepare(model, _joined(train, valid.history))
    if len(everybody.offsets) - 1 <= _SMALL_CLASS and len(everybody) <= _SMALL_CLASS * CHUNK:
        for weight, value in zip(model.parameters(), start, strict=True):
            weight.data.copy_(value)
        best = epochs.index(best_epoch(epochs)) + 1
        _train_unwatched(model, everybody, options.seed, min(max(best, _UNWATCHED_EPOCHS - 2), _UNWATCHED_EPOCHS + 2))
    return epochs


@reusing_buffers()
def optimise(
    model: Model,
    train: History,
    valid: Validation | None,
    options: FitOptions,
    parts: list[Callable[[], History]] | None = None,
) -> list[Epoch]:
    """Train on annotated answers until the validation AUC stops rising, and leave the model with its best weights.

    Without validation answers it trains for a few epochs, and returns none. With `parts`, from
    `Model.prepare_parts`, those give the features.
    """
    settings, seed = model.settings, options.seed
    if valid is None:
        _train_unwatched(model, train, seed, _UNWATCHED_EPOCHS)
        return []
    stepper = _stepper(model, train)
    optimizer = stepper.optimizer
    prune_below, report_progress = options.prune_below, options.report_progress
    checkpoint = options.checkpoint and Checkpoint(options.checkpoint, options.fingerprint)
    checkpoint = None if optimizer.own else checkpoint  # what its state holds is not known
    best = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    state = [*optimizer.state(), *best.values()]
    epochs = checkpoint.restore(state) if checkpoint else []
    if epochs:
        report_progress(f"Resuming after epoch {len(epochs)}")

    while len(epochs) < settings.epochs and _epochs_without_progress(epochs) < settings.patience:
        if (
            epochs
            and prune_below
            and best_epoch(epochs).valid_auc < prune_below[min(len(epochs), len(prune_below)) - 1]
        ):
            break
        started = time.perf_counter()
        with seeded(seed, len(epochs) + 1, device=model.device) as generator:  # so a resumed run draws the same
            done = sum(epoch.steps for epoch in epochs)
            loss, steps = (
                _train_parts(optimizer, parts, generator, done) if parts else train_epoch(stepper, generator, done)
            )
        seconds = time.perf_counter() - started
        epochs.append(Epoch(seconds, steps, loss, *validate(optimizer.averaged(), valid)))
        improved = best_epoch(epochs) is epochs[-1]
        if improved:
            for name, tensor in optimizer.average.state_dict().items():
                best[name].copy_(tensor)
        if checkpoint:
            checkpoint.save(state, epochs)
        report_progress(
            f"Epoch {len(epochs):3}  loss {loss:.4f}  validation AUC {epochs[-1].valid_auc:.4f}  "
            f"{seconds:.1f} s{'  *' if improved else ''}"
        )

    if best_epoch(epochs).valid_log_loss > _HOPELESS_LOG_LOSS:
        raise _diverged(model, "its predictions are far worse than a coin's")
    model.load_state_dict(best)
    model.eval()
    return epochs


def _train_parts(
    optimizer: Optimizer, parts: list[Callable[[], History]], generator: np.random.Generator, steps_before: int
) -> tuple[float, int]:
    """As `train_epoch`, through the parts in random order."""
    total, steps = 0.0, 0
    for index in generator.permutation(len(parts)):
        loss, taken = train_epoch(stepper_for(optimizer, parts[index]()), generator, steps_before + steps)
        total, steps = total + loss * taken, steps + taken
    return total / steps, steps


def _stepper(model: Model, train: History) -> Stepper:
    return stepper_for(
        optimizer_for(model, math.ceil(len(chunks(train, context=model.context)) / model.settings.batch_size)), train
    )


def _joined(first: History, second: History) -> History:
    """The students of two parts of one history."""
    rows = {name: np.append(x, getattr(second, name)) for name in ROW_FIELDS if (x := getattr(first, name)) is not None}
    columns = {column: np.append(values, second.columns[column]) for column, values in first.columns.items()}
    return replace(first, offsets=np.append(first.offsets, len(first) + second.offsets[1:]), columns=columns, **rows)


def _train_unwatched(model: Model, train: History, seed: int, epochs: int) -> None:
    """With nothing to tell when it overfits, the result is drawn part of the way back to where it started."""
    stepper, steps, start = _stepper(model, train), 0, [weight.detach().clone() for weight in model.parameters()]
    for epoch in range(min(epochs, model.settings.epochs, len(train) // _ANSWERS_PER_EPOCH)):
        with seeded(seed, epoch + 1, device=model.device) as generator:
            loss, taken = train_epoch(stepper, generator, steps)
        steps += taken
        if loss > _HOPELESS_LOG_LOSS:
            raise _diverged(model, "its predictions are far worse than a coin's")
    for weight, average, first in zip(model.parameters(), stepper.optimizer.averages, start, strict=True):
        weight.data.copy_(average.lerp(first, _DRAWN_BACK * min(1, _CLASS_ANSWERS / len(train))))
    model.eval()


def prepare(model: Model, train: History) -> History:
    """Let the model take its statistics. Returns the history that it trains on."""
    prepared = model.prepare(train)
    return model.annotate(train) if prepared is None or prepared.features is None else prepared


def train_epoch(stepper: Stepper, generator: np.random.Generator, steps_before: int = 0) -> tuple[float, int]:
    """One pass in random order. Returns the mean loss and the number of steps."""
    model = stepper.optimizer.model.train()
    sequences = chunks(stepper.train, model.warm_up, generator if model.warm_up else None, model.context)
    steps = math.ceil(len(sequences) / model.settings.batch_size)
    groups = [sequences[members] for members in np.array_split(generator.permutation(len(sequences)), steps)]
    stepper.loss.zero_()
    for done, take_step in enumerate(stepper.plan(groups, generator), steps_before):
        stepper.optimizer.follow_schedule(done)
        take_step()
        stepper.optimizer.update_average(done)
    if not math.isfinite(total := stepper.loss.item()):
        raise _diverged(model, "the loss is no longer a number")
    return total / steps, steps


def best_epoch(epochs: list[Epoch]) -> Epoch:
    return max(epochs, key=lambda epoch: epoch.valid_auc)


def validate(model: Model, valid: Validation) -> tuple[float, float]:
    """AUC and log loss. A model with a window runs on plain chunks, which is far quicker; others as they are served."""
    history = valid.history
    if model.context:
        probability = run_network(model, history, [chunks(history, context=model.context)])[valid.scored]
    else:
        probability = predict_rows(model, history, valid.scored, None)
    if np.isnan(probability).any():
        raise _diverged(model, "its predictions are no longer numbers")
    metrics = measure(history.correct[valid.scored], probability)
    assert metrics.auc is not None, "the caller checks that validation has right and wrong answers"
    return metrics.auc, metrics.log_loss


def _epochs_without_progress(epochs: list[Epoch]) -> int:
    record, since = -math.inf, 0
    for epoch in epochs:
        record, since = (epoch.valid_auc, 0) if epoch.valid_auc > record + _PROGRESS else (record, since + 1)
    return since


def _diverged(model: Model, sign: str) -> Diverged:
    return Diverged(f"Training diverged: {sign}. Lower learning_rate, now {model.settings.learning_rate:g}.")
