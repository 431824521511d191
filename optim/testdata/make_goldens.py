#!/usr/bin/env python3
"""Writes goldens.safetensors: a small network's parameters after 20 updates by each optimizer."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from safetensors.torch import save_file
from torch import Tensor, optim

Steps = list[Callable[[], object]]


def lion(params: list[Tensor], lr: float, decay: float) -> Steps:
    """PyTorch has none, so this is the update rule of Chen et al., 2023."""
    momenta = [torch.zeros_like(p) for p in params]

    def step() -> None:
        with torch.no_grad():
            for p, m in zip(params, momenta, strict=True):
                p -= lr * ((0.9 * m + 0.1 * p.grad).sign() + decay * p)
                m.mul_(0.99).add_(0.01 * p.grad)

    return [step]


def steps(*optimizers: optim.Optimizer) -> Steps:
    return [o.step for o in optimizers]


def of_rank(params: Iterable[Tensor], rank: int) -> list[Tensor]:
    return [p for p in params if p.dim() == rank]


RULES: dict[str, Callable[[list[Tensor]], Steps]] = {
    "sgd": lambda p: steps(optim.SGD(p, 0.1)),
    "momentum": lambda p: steps(optim.SGD(p, 0.05, 0.9, weight_decay=0.1)),
    "nesterov": lambda p: steps(optim.SGD(p, 0.05, 0.9, nesterov=True)),
    "adam": lambda p: steps(optim.Adam(p, 0.02, (0.8, 0.9), 1e-4, 0.1)),
    "adamw": lambda p: steps(optim.AdamW(p, 0.02, weight_decay=0.1)),
    "rmsprop": lambda p: steps(optim.RMSprop(p, 0.005)),
    "rmsprop-momentum": lambda p: steps(optim.RMSprop(p, 0.005, 0.9, 1e-4, 0.1, 0.5)),
    "adafactor": lambda p: steps(optim.Adafactor(p, 0.03, weight_decay=0.1)),
    "lion": lambda p: lion(p, 0.01, 0.1),
    "muon": lambda p: steps(optim.Muon(of_rank(p, 2), 0.02, 0.1, adjust_lr_fn="match_rms_adamw"), optim.AdamW(of_rank(p, 1), 0.02, weight_decay=0.1)),
}


def rates(schedule: Callable[[optim.Optimizer], optim.lr_scheduler.LRScheduler], losses: list[list[float]]) -> Tensor:
    optimizer = optim.SGD([torch.zeros(1)], 0.5)
    scheduler, seen = schedule(optimizer), []
    for loss in losses:
        seen.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step(*loss)
    return torch.tensor(seen, dtype=torch.float64)


def main() -> None:
    torch.manual_seed(0)
    stored = {"x": torch.randn(16, 3), "y": torch.randn(16, 2), "w1": torch.randn(3, 5), "b": torch.randn(5), "w2": torch.randn(5, 2)}
    for name, rule in RULES.items():
        w1, b, w2 = params = [stored[key].clone().requires_grad_() for key in ("w1", "b", "w2")]
        updates = rule(params)
        for _ in range(20):
            w1.grad = b.grad = w2.grad = None
            ((stored["x"] @ w1 + b).tanh() @ w2 - stored["y"]).square().mean().backward()
            torch.nn.utils.clip_grad_norm_(params, 1.5)
            with patch.object(torch, "bfloat16", torch.float32):  # we orthogonalize in full precision
                for update in updates:
                    update()
        stored[name] = torch.cat([p.detach().flatten() for p in params])
    for count in (3, 37):
        stored[f"one-cycle-{count}"] = rates(partial(optim.lr_scheduler.OneCycleLR, max_lr=0.5, total_steps=count), [[]] * count)
    stored["losses"] = torch.linspace(2, 1.8, 80) + 0.1 * torch.randn(80)
    losses = stored["losses"][:, None].tolist()
    stored["plateau"] = rates(optim.lr_scheduler.ReduceLROnPlateau, losses)
    stored["plateau-options"] = rates(partial(optim.lr_scheduler.ReduceLROnPlateau, factor=0.5, patience=2, threshold=0.02, cooldown=3, min_lr=0.002), losses)
    save_file(stored, Path(__file__).with_name("goldens.safetensors"))


if __name__ == "__main__":
    main()
