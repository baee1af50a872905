"""Taking an epoch's training steps: one operation at a time, or each step as one CUDA graph."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sparsekt.data.batch import Batch, make_batch
from sparsekt.data.history import History
from sparsekt.data.sequences import Sequences
from sparsekt.kernels.choice import may_round
from sparsekt.kernels.cpu.rounded import rounding
from sparsekt.kernels.ranges import sequences_up_to
from sparsekt.training.optimizer import FlatOptimizer, Optimizer
from sparsekt.training.resident import Resident, Shape, plan_batch

Step = Callable[[], None]


class Stepper:
    def __init__(self, optimizer: Optimizer, train: History) -> None:
        self.optimizer, self.train, self.device = optimizer, train, optimizer.model.device
        self.loss = torch.zeros((), device=self.device)  # each step adds to it
        # Once glibc has seen a block this large freed, it keeps a step's buffers for the next step instead of
        # handing them back to the system. That saves up to a fifth of an epoch, and changes none of its settings.
        np.empty(31 << 20, np.uint8)

    def plan(self, groups: list[Sequences], hide: np.random.Generator) -> Iterator[Step]:
        """A step for each group of chunks."""
        return (partial(self.learn_from, make_batch(self.train, group, hide).to(self.device)) for group in groups)

    def learn_from(self, batch: Batch) -> None:
        with rounding(may_round()):
            loss = self.optimizer.model.loss(batch)
        loss.backward()
        self.optimizer.step()
        self.loss += loss.detach()


class Replayer(Stepper):
    """Records a step, from cutting the batch to Adam, the first time that it meets a shape. Later it only replays."""

    def __init__(self, optimizer: Optimizer, train: History) -> None:
        super().__init__(optimizer, train)
        self.resident = Resident(train, self.device)
        self.recordings: dict[Shape, tuple[Tensor, Step]] = {}  # the plan that each reads, and its replay
        if self.device.type == "cuda":  # no step leaves a tensor behind, so all can share their memory
            self.stream, self.memory = torch.cuda.Stream(self.device), torch.cuda.graph_pool_handle()

    def plan(self, groups: list[Sequences], hide: np.random.Generator) -> Iterator[Step]:
        most = min(self.optimizer.model.settings.batch_size, sum(map(len, groups)))
        longest = max(int(group.lengths.max()) for group in groups)
        plans, shapes = zip(*(plan_batch(group, most, longest, hide) for group in groups), strict=True)
        uploaded = torch.from_numpy(np.stack(plans)).to(self.device)
        return (partial(self._take, plan, shape) for plan, shape in zip(uploaded, shapes, strict=True))

    def _take(self, plan: Tensor, shape: Shape) -> None:
        if shape in self.recordings:
            recorded_plan, replay = self.recordings[shape]
            recorded_plan.copy_(plan)
            replay()
        else:
            plan = plan.clone()
            self.recordings[shape] = plan, self.run_and_record(partial(self._learn_from_plan, plan, shape))

    def _learn_from_plan(self, plan: Tensor, shape: Shape) -> None:
        with sequences_up_to(shape.longest):
            self.learn_from(self.resident.make_batch(plan, shape))

    def run_and_record(self, step: Step) -> Step:
        """The run also compiles the kernels, which cannot happen while recording. Recording runs nothing."""
        if self.device.type != "cuda":  # Triton's interpreter
            step()
            return step
        current, graph = torch.cuda.current_stream(self.device), torch.cuda.CUDAGraph()
        self.stream.wait_stream(current)
        with torch.cuda.device(self.device), torch.cuda.stream(self.stream):
            step()
            graph.capture_begin(self.memory)  # `torch.cuda.graph` would also give all cached memory back
            try:
                step()
            finally:
                graph.capture_end()
        current.wait_stream(self.stream)
        return graph.replay


def stepper_for(optimizer: Optimizer, train: History) -> Stepper:
    replayed = optimizer.model.replayable and isinstance(optimizer, FlatOptimizer)
    return (Replayer if replayed else Stepper)(optimizer, train)
