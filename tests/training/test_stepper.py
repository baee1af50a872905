"""What a CUDA graph needs of a step, checked without one. Only the recording itself needs a GPU."""

import copy

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

import sparsekt
from sparsekt.data.batch import make_batch
from sparsekt.data.sequences import CHUNK, chunks
from sparsekt.data.vocabulary import Sizes
from sparsekt.kernels.choice import SWITCH
from sparsekt.models.published.dkt import DKT
from sparsekt.models.registry import NETWORKS
from sparsekt.training.optimizer import Optimizer, optimizer_for
from sparsekt.training.resident import Resident, plan_batch
from sparsekt.training.stepper import Replayer, Stepper, stepper_for

every_replayable_model = pytest.mark.parametrize("model", [name for name, kind in NETWORKS.items() if kind.replayable])


def prepared(tracer, students, answers, device):
    network = copy.deepcopy(tracer.model).to(device)
    log = sparsekt.simulate(students, answers, 30, 5, multi_concept_share=0.3).answers
    return network, network.annotate(tracer.encode(log)[1])


def both_batches(history, sequences, device):
    """The same chunks as they are, and filled up to a fixed shape."""
    plan, shape = plan_batch(sequences, len(sequences) + 1, int(sequences.lengths.max()), np.random.default_rng(0))
    fixed = Resident(history, device).make_batch(torch.tensor(plan, device=device), shape)
    return make_batch(history, sequences, np.random.default_rng(0)).to(device), fixed


def loss_and_gradients(network, batch):
    loss = network.loss(batch)
    gradients = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
    return torch.cat([x.flatten().double().cpu() for x in (loss, *gradients)])


@pytest.mark.parametrize("seed", range(20))
def test_a_fixed_batch_holds_its_chunks_and_then_only_unanswered_rows(trained, seed):
    rng = np.random.default_rng(seed)
    students = int(rng.integers(1, 30))
    _, history = prepared(trained(), students, students * int(rng.integers(1, 400)), "cpu")
    sequences = chunks(history, int(rng.integers(2)) * 50, rng)
    plain, fixed = both_batches(history, sequences, torch.device("cpu"))
    for field in "position", "question", "correct", "time":
        assert torch.equal(getattr(fixed, field)[fixed.answered], getattr(plain, field))
    assert torch.equal(fixed.concepts[fixed.answered, : plain.concepts.shape[1]], plain.concepts)
    assert torch.equal(fixed.question[fixed.counted], plain.at_asked(plain.question))
    assert fixed.answered[fixed.previous[fixed.position > 0]].all()
    assert fixed.offsets[-1] == len(fixed) <= max(len(plain) + 256, 1.25 * len(plain) + 1)
    assert fixed.offsets.diff().max() <= fixed.longest
    assert fixed.position.max() < fixed.longest
    assert not fixed.answered[-1]


@every_replayable_model
def test_filling_a_batch_up_changes_neither_loss_nor_gradients(trained, model):
    network, history = prepared(trained(model), 3, 400, "cpu")
    assert np.diff(history.offsets).max() > CHUNK
    plain, fixed = both_batches(history, chunks(history, network.warm_up), torch.device("cpu"))
    expected, got = (loss_and_gradients(network.double(), batch) for batch in (plain, fixed))
    torch.testing.assert_close(got, expected, rtol=0, atol=1e-10)


@every_replayable_model
def test_a_fixed_batch_through_triton_equals_the_reference(trained, model, request):
    network, history = prepared(trained(model), 2, 12, "cpu")
    expected = loss_and_gradients(
        copy.deepcopy(network).double(), both_batches(history, chunks(history), network.device)[0]
    )
    device = request.getfixturevalue("triton_device")
    got = loss_and_gradients(network.to(device), both_batches(history, chunks(history), device)[1])
    assert (got - expected).norm() < 1e-4 * expected.norm()


class Launches(TorchDispatchMode):
    """Lists what a graph would record, and refuses what it cannot."""

    def __init__(self):
        super().__init__()
        self.listed = []

    def note(self, *call):
        self.listed.append(repr(tree_map(lambda x: x.shape if isinstance(x, torch.Tensor) else x, call)))

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.overloadpacket.__name__.startswith("index") and isinstance(arguments[1], list):
            assert all(index is None or index.dtype != torch.bool for index in arguments[1]), "a mask waits"
        else:
            assert not {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & {*operation.tags}, operation
        self.note(operation, arguments, options)
        return operation(*arguments, **options or {})


class NoHostData(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        assert function.__name__ not in ("tolist", "numpy", "cpu", "item", "tensor", "__array__"), function
        return function(*arguments, **options or {})


@every_replayable_model
def test_a_step_never_waits_and_launches_the_same_for_any_batch(trained, model, request, monkeypatch):
    network, history = prepared(trained(model), 6, 40, request.getfixturevalue("triton_device"))
    stepper, launches = stepper_for(optimizer_for(network.train(), 1), history), []
    kind = pytest.importorskip("triton").runtime.KernelInterface
    monkeypatch.setattr(kind, "__getitem__", lambda _, grid: lambda *given, **_: launches[-1].note(grid, given))
    monkeypatch.setattr(torch.Tensor, "new_empty", torch.Tensor.new_zeros)  # as no kernel will fill them

    def record(step):
        launches.append(Launches())
        with NoHostData(), launches[-1]:
            step()
        return step

    monkeypatch.setattr(stepper, "run_and_record", record)
    for step in stepper.plan([chunks(history)[:2], chunks(history)[2:]], np.random.default_rng(0)):
        stepper.recordings.clear()
        step()
    for first, second in zip(*(each.listed for each in launches), strict=True):
        assert first == second
    assert len(launches[0].listed) > 50


def test_replayed_steps_train_as_plain_ones_do(quick_train, answers, request):
    log, options = answers.groupby("student").head(4).head(80), {"dropout": 0, "device": "cpu", "batch_size": 4}
    expected = quick_train(log, "dkt", **options).predict(log).p_correct
    options["device"] = str(request.getfixturevalue("triton_device"))
    np.testing.assert_allclose(quick_train(log, "dkt", **options).predict(log).p_correct, expected, atol=1e-4)


def test_the_flat_optimizer_follows_the_schedule_and_the_resting_weights_as_the_plain_one(triton_device):
    class Tiny(DKT):
        def schedule(self, step, steps_per_epoch):
            return 1 / (1 + step // 2)

        def resting_weights(self):
            return {"out.bias": torch.ones_like(self.out.bias)}

    def after_steps(kind):
        torch.manual_seed(0)
        network = Tiny(DKT.Settings(width=3, learning_rate=0.1, weight_decay=0.5), Sizes(questions=0, concepts=3))
        optimizer = kind(network.to(triton_device), 4)
        for step in range(9):
            optimizer.follow_schedule(step)
            sum(weight.sin().sum() for weight in optimizer.weights[1:]).backward()
            optimizer.step()
            optimizer.update_average(step)
        return optimizer.state()

    torch.testing.assert_close(after_steps(optimizer_for), after_steps(Optimizer), atol=2e-5, rtol=1e-5)


def test_replay_is_only_for_those_who_ask(trained, request, monkeypatch):
    class Mine(DKT):
        pass

    network, history = prepared(trained("dkt"), 2, 12, request.getfixturevalue("triton_device"))
    mine = Mine(network.settings, network.sizes).to(network.device)
    assert [type(stepper_for(optimizer_for(each, 1), history)) for each in (network, mine)] == [Replayer, Stepper]
    monkeypatch.setenv(SWITCH, "plain")
    assert type(stepper_for(optimizer_for(network, 1), history)) is Stepper
