"""Adam, and the running average of the weights that is validated and kept."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam  # the function: building an Optimizer costs a second of imports

from sparsekt.kernels import gpu
from sparsekt.kernels.choice import uses_triton
from sparsekt.kernels.rules import ADAM_BETAS, ADAM_EPSILON
from sparsekt.models.base import Model


class Optimizer:
    def __init__(self, model: Model, steps_per_epoch: int) -> None:
        self.model, self.average = model, copy.deepcopy(model).eval().requires_grad_(False)
        self.weights, self.averages = list(model.parameters()), list(self.average.parameters())
        self.moments = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.counts = [torch.zeros((), device=model.device) for _ in self.weights]
        resting = model.resting_weights()
        self.resting = [model.get_parameter(name) for name in resting], list(resting.values())
        self.horizon = model.settings.averaging * steps_per_epoch
        self.own, self.steps_per_epoch, self.scheduled = model.optimizer(), steps_per_epoch, 1.0

    def follow_schedule(self, step: int) -> None:
        self.scheduled = self.model.schedule(step, self.steps_per_epoch)
        for group in self.own.param_groups if self.own else ():
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * self.scheduled

    @torch.no_grad()
    def step(self) -> None:
        if self.own:
            self.own.step()
            self.model.zero_grad()
            return
        settings = self.model.settings
        adam(
            list(self.weights), self.take_gradients(), self.moments, self.squares, [], self.counts,
            fused=True, decoupled_weight_decay=True, amsgrad=False, maximize=False,
            beta1=ADAM_BETAS[0], beta2=ADAM_BETAS[1], eps=ADAM_EPSILON,
            lr=settings.learning_rate * self.scheduled, weight_decay=settings.weight_decay,
        )  # fmt: skip
        if self.resting[0]:  # decay took this share of each weight, and only its distance from rest should go
            torch._foreach_add_(*self.resting, alpha=settings.learning_rate * self.scheduled * settings.weight_decay)  # type: ignore[arg-type]

    def take_gradients(self) -> list[Tensor]:
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad.contiguous() for w in self.weights]
        for weight in self.weights:
            weight.grad = None
        return gradients

    @torch.no_grad()
    def update_average(self, steps_before: int) -> None:
        torch._foreach_lerp_(self.averages, self.weights, self.newest_share(steps_before))  # type: ignore[arg-type]

    def newest_share(self, steps_before: int) -> float:
        """Early on the average spans only the last quarter of the steps, so that it forgets the random start."""
        return 1 / max(1, min(self.horizon, steps_before / 4))

    def averaged(self) -> Model:
        for average, buffer in zip(self.average.buffers(), self.model.buffers(), strict=True):
            average.copy_(buffer)
        return self.average

    def state(self) -> list[Tensor]:
        """Every tensor that training changes."""
        return [*self.model.state_dict().values(), *self.averages, *self.moments, *self.squares, *self.counts]


class FlatOptimizer(Optimizer):
    """The same on a GPU, with all weights end to end. Its rate is on the device, where a replayed step finds it."""

    def __init__(self, model: Model, steps_per_epoch: int) -> None:
        super().__init__(model, steps_per_epoch)
        # Those of odd sizes go last, so that the others stay aligned for wide loads.
        self.order = sorted(range(len(self.weights)), key=lambda index: self.weights[index].numel() % 4 > 0)
        rests = {id(weight): rest for weight, rest in zip(*self.resting, strict=True)}
        self.flat_resting = self._joined([rests.get(id(weight), torch.zeros_like(weight)) for weight in self.weights])
        self.flat = [self._sharing_memory(self.weights), *map(self._sharing_memory, (self.moments, self.squares))]
        self.flat_average = self._sharing_memory(self.averages)
        self.count = self._sharing_memory(self.counts)
        self.rate = self.count.new_full((), model.settings.learning_rate)

    def follow_schedule(self, step: int) -> None:
        before = self.scheduled
        super().follow_schedule(step)
        if self.scheduled != before:
            self.rate.fill_(self.model.settings.learning_rate * self.scheduled)

    @torch.no_grad()
    def step(self) -> None:
        flat = *self.flat, self._joined(self.take_gradients()), self.flat_resting
        gpu.adam.step(flat, self.count.add_(1), self.rate, self.model.settings.weight_decay)

    def update_average(self, steps_before: int) -> None:
        self.flat_average.lerp_(self.flat[0], self.newest_share(steps_before))

    def _joined(self, tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat([tensors[index].detach().flatten() for index in self.order])

    def _sharing_memory(self, tensors: Sequence[Tensor]) -> Tensor:
        """Joins them, and makes each a view of its piece."""
        flat, ordered = self._joined(tensors), [tensors[index] for index in self.order]
        for tensor, piece in zip(ordered, flat.split([tensor.numel() for tensor in ordered]), strict=True):
            tensor.data = piece.view(tensor.shape)
        return flat


def optimizer_for(model: Model, steps_per_epoch: int) -> Optimizer:
    flat = all(map(uses_triton, model.parameters())) and type(model).optimizer is Model.optimizer
    return (FlatOptimizer if flat else Optimizer)(model, steps_per_epoch)
