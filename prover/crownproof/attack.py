"""Looks for a counterexample by projected gradient descent, with restarts."""

import torch
from torch import Tensor

from .balls import Ball
from .doubles import to_floats
from .floats import enclose
from .net import Net
from .problem import Problem

ROUND_COST = 2**24  # products in one step of a round, unless that leaves a goal without restarts
MAX_POINTS = 1024


class Attack:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.goals = torch.arange(len(problem.goals), device=problem.job.device)  # that may yet be met
        self.low, self.high = enclose(problem.box, problem.net.like)
        like, query = problem.net.like, problem.job.rules.query
        self.ball = None if problem.ball is None else Ball.of(query, problem.ball, like)
        self.anchor = like.new_tensor(to_floats(problem.witnesses.centre)) if self.ball else like
        self.random = torch.Generator(self.low.device).manual_seed(0)
        cost = problem.net.weight_count + 100 * (problem.net.hidden + len(problem.net.like))
        self.points = min(max(ROUND_COST // cost, 8), MAX_POINTS) * (1 if self.low.is_cpu else 16)

    def run(self, goals: Tensor, steps: int, starts: Tensor | None = None) -> None:
        """One round against these goals: from random points, or from one start for each."""
        problem, net, width = self.problem, self.problem.net, self.high - self.low
        if starts is None:
            goals = goals.repeat(max(2, self.points // len(goals)))
            starts = self.low + width * self._uniform(len(goals), width.shape[1])
        x, velocity = self.within(starts), torch.zeros_like(starts)
        # Half of the points follow a smoothed gradient, which sees past dead neurons.
        blur = (self._uniform(len(x), 1) - 0.5).clamp(min=0)
        stride = 0.4 * 0.1 ** self._uniform(len(x), 1) ** 2
        best, best_x = x.new_full((len(x),), torch.inf), x
        for step in range(steps):
            problem.job.clock.check()
            zs = net.forward(x)
            violation, atom = torch.where(problem.members[goals], zs[-1], -torch.inf).max(1)
            best_x, best = torch.where((violation < best)[:, None], x, best_x), torch.fmin(best, violation)
            if step % 8 == 7 and best.min() < 0:
                break
            left = 1 - step / steps
            gradient = _gradient(net, zs, atom, blur * left**2) * width
            velocity = 0.5 * velocity + gradient / gradient.abs().amax(1, keepdim=True).clamp(min=1e-30)
            if self.ball:  # Frank and Wolfe's step, towards the point where the gradient's form is least
                aim = self.ball.least(velocity / width.clamp(min=1e-30), self.low, self.high).point
                x = x.lerp(self.within(aim), (2.5 * stride * (left**2 + 0.002)).clamp(max=1))
            else:
                x = (x - stride * (left**2 + 0.002) * width * velocity.sign()).clamp(self.low, self.high)
        problem.offer_best(best_x, best)

    def within(self, points: Tensor) -> Tensor:
        return self.ball.within(points, self.anchor) if self.ball else points

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.random, dtype=self.low.dtype, device=self.low.device)


def _gradient(net: Net, zs: list[Tensor], atom: Tensor, blur: Tensor) -> Tensor:
    on_a = {0: torch.zeros_like(zs[0]), net.last: torch.zeros_like(zs[-1]).scatter_(1, atom[:, None], 1)}
    for k in range(net.last, 0, -1):
        if k in on_a:
            on_z = on_a[k]
            if net.layers[k].relu:
                on_z = on_z * torch.sigmoid(zs[k] / (blur * zs[k].abs().mean(1, keepdim=True) + 1e-20))
            elif curve := net.layers[k].curve:
                on_z = curve.shared(on_z) * curve.derivative(zs[k])
            for linear in net.layers[k].maps:
                on_a[linear.source] = on_a.get(linear.source, 0) + linear.backward(on_z)
    return on_a[0]
