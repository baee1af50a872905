"""Adam, and the running average of the weights that is validated and kept."""

import copy

import torch
from torch import Tensor
from torch.optim.adam import adam  # the function: building an Optimizer costs a second of imports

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
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad.contiguous() for w in self.weights]
        adam(
            list(self.weights), gradients, self.moments, self.squares, [], self.counts,
            fused=True, decoupled_weight_decay=True, amsgrad=False, maximize=False,
            beta1=0.9, beta2=0.999, eps=1e-8,
            lr=settings.learning_rate * self.scheduled, weight_decay=settings.weight_decay,
        )  # fmt: skip
        if self.resting[0]:  # decay took this share of each weight, and only its distance from rest should go
            torch._foreach_add_(*self.resting, alpha=settings.learning_rate * self.scheduled * settings.weight_decay)  # type: ignore[arg-type]
        for weight in self.weights:
            weight.grad = None

    @torch.no_grad()
    def update_average(self, steps_before: int) -> None:
        """Early on it spans only the last quarter of the steps, so that it forgets the random start."""
        torch._foreach_lerp_(self.averages, self.weights, 1 / max(1, min(self.horizon, steps_before / 4)))  # type: ignore[arg-type]

    def averaged(self) -> Model:
        for average, buffer in zip(self.average.buffers(), self.model.buffers(), strict=True):
            average.copy_(buffer)
        return self.average

    def state(self) -> list[Tensor]:
        """Every tensor that training changes."""
        return [*self.model.state_dict().values(), *self.averages, *self.moments, *self.squares, *self.counts]
