#!/usr/bin/env python3
"""PyTorch's side of bench/work: repeats one piece of work and prints its median time, in milliseconds."""

import argparse
import itertools
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

Work = Callable[[], object]


def images(model: nn.Module, shape: tuple[int, ...], compiled: bool) -> Work:
    inputs = [torch.randn(shape) for _ in range(min(max((1 << 23) // math.prod(shape), 2), 64))]
    if len(shape) == 4:  # oneDNN's faster layout
        model, inputs = model.to(memory_format=torch.channels_last), [x.to(memory_format=torch.channels_last) for x in inputs]
    batches = itertools.cycle((x, torch.randint(10, shape[:1])) for x in inputs)

    def loss_of(x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(model(x), labels)

    forward = torch.compile(loss_of) if compiled else loss_of
    return descend(model, lambda: forward(*next(batches)))


def descend(model: nn.Module, next_loss: Callable[[], torch.Tensor]) -> Work:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step() -> object:
        loss = next_loss()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def mlp(_: list[str], compiled: bool) -> Work:
    return images(nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10)), (64, 784), compiled)


def small_conv_net() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(32 * 7 * 7, 10),
    )  # fmt: skip


def conv(_: list[str], compiled: bool) -> Work:
    return images(small_conv_net(), (64, 1, 28, 28), compiled)


def per_example(_: list[str], compiled: bool) -> Work:
    model, x, labels = small_conv_net(), torch.randn(64, 1, 1, 28, 28), torch.randint(10, (64, 1))
    weights = {name: p.detach() for name, p in model.named_parameters()}

    def loss(weights: dict[str, torch.Tensor], x: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(torch.func.functional_call(model, weights, (x,)), label)

    grads = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))
    run = torch.compile(grads) if compiled else grads
    return lambda: run(weights, x, labels)


class TimedBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Sequential(nn.GroupNorm(4, n), nn.SiLU(), nn.Conv2d(n, outputs, 3, padding=1)) for n in (inputs, outputs))
        self.time, self.shortcut = nn.Linear(64, outputs), nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x) + self.time(time)[..., None, None]) + self.shortcut(x)


class UNet(nn.Module):
    """The network of examples/diffusion."""

    def __init__(self, width: int) -> None:
        super().__init__()
        levels = width, 2 * width
        self.time, self.first = nn.Sequential(nn.Linear(64, 64), nn.SiLU()), nn.Conv2d(1, width, 3, padding=1)
        self.middle, self.last = TimedBlock(2 * width, 2 * width), nn.Sequential(nn.GroupNorm(4, width), nn.SiLU(), nn.Conv2d(width, 1, 3, padding=1))
        self.down, self.up = nn.ModuleList(TimedBlock(n, n) for n in levels), nn.ModuleList(TimedBlock(2 * n, n) for n in levels)
        self.halves = nn.ModuleList(nn.Conv2d(n, 2 * width, 3, 2, 1) for n in levels)
        self.doubles = nn.ModuleList(nn.ConvTranspose2d(2 * width, n, 2, 2) for n in levels)

    def forward(self, x: torch.Tensor, times: torch.Tensor) -> torch.Tensor:
        angles = times[:, None] * (torch.arange(32) * math.log(100) / 32).exp()
        x, time, skips = self.first(x), self.time(torch.cat([angles.sin(), angles.cos()], 1)), []
        for level in range(2):
            skips.append(self.down[level](x, time))
            x = self.halves[level](skips[level])
        x = self.middle(x, time)
        for level in (1, 0):
            x = self.up[level](torch.cat([self.doubles[level](x), skips[level]], 1), time)
        return self.last(x)


def unet(layout: list[str], compiled: bool) -> Work:
    model: nn.Module = UNet(32)
    if layout == ["channels-last"]:
        model = model.to(memory_format=torch.channels_last)
    forward = torch.compile(model) if compiled else model
    return descend(model, lambda: nn.functional.mse_loss(forward(torch.randn(16, 1, 32, 32), torch.rand(16)), torch.randn(16, 1, 32, 32)))


def normed(inputs: int, outputs: int, size: int, stride: int, groups: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.main = nn.Sequential(normed(inputs, outputs, 3, outputs // inputs), nn.ReLU(inplace=True), normed(outputs, outputs, 3, 1))
        self.shortcut = nn.Identity() if inputs == outputs else normed(inputs, outputs, 1, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.main(x).add_(self.shortcut(x)).relu_()


def classifier(body: list[nn.Module], width: int, compiled: bool) -> Work:
    return images(nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10)), (8, 3, 224, 224), compiled)


def resnet(_: list[str], compiled: bool) -> Work:
    blocks = itertools.starmap(Residual, itertools.pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]))
    return classifier([normed(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1), *blocks], 512, compiled)


def depthwise(_: list[str], compiled: bool) -> Work:
    body = [normed(3, 32, 3, 2), nn.ReLU(inplace=True)]
    for inputs, outputs in itertools.pairwise([32, 64, 128, 128, 256, 256, *[512] * 6, 1024, 1024]):
        stride = 2 if outputs > max(inputs, 64) else 1
        body += [normed(inputs, inputs, 3, stride, inputs), nn.ReLU(inplace=True), normed(inputs, outputs, 1, 1), nn.ReLU(inplace=True)]
    return classifier(body, 1024, compiled)


class Recurrent(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(width, width, 2, batch_first=True), nn.Linear(width, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(x)[0].mean(1))


def lstm(sizes: list[str], compiled: bool) -> Work:
    shape = tuple(map(int, sizes[0].split("x")))
    return images(Recurrent(shape[2]), shape, compiled)


def generate(_: list[str], compiled: bool) -> Work:
    from transformers import AutoModelForCausalLM

    model, prompt = AutoModelForCausalLM.from_pretrained("openai-community/gpt2").eval(), torch.arange(1000, 1016)[None]
    if compiled:
        model.forward = torch.compile(model.forward, dynamic=True)
    options = {"min_new_tokens": 64, "max_new_tokens": 64, "do_sample": False, "pad_token_id": 0}
    return lambda: model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)


def embed(args: list[str], compiled: bool, batch: int) -> Work:
    from sentence_transformers import SentenceTransformer

    model, sentences = SentenceTransformer(args[0], device="cpu"), Path(args[1]).read_text().splitlines()
    if compiled:
        model[0].auto_model.compile(dynamic=True)
    return lambda: model.encode(sentences, batch_size=batch)


def matmul(products: list[str], _: bool) -> Work:
    def operand(rows: int, cols: int, form: str) -> torch.Tensor:
        return torch.randn(cols, rows).T if form == "T" else torch.randn(rows, cols)

    operands = []
    for product in products:
        rows, cols, depth = map(int, product[3:].split("x"))
        operands.append((operand(rows, depth, product[0]), operand(depth, cols, product[1]), torch.zeros(rows, cols)))
    return lambda: [torch.mm(left, right, out=out) for left, right, out in operands]


def repeat(run: Work, seconds: float) -> float:
    times: list[float] = []
    first = time.perf_counter()
    while len(times) < 2 or time.perf_counter() - first < seconds:
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median_high(times)


def main() -> None:
    works = {work.__name__: work for work in (mlp, conv, per_example, unet, resnet, depthwise, lstm, generate, matmul)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-seconds", type=float, default=2)
    parser.add_argument("-compile", action="store_true")
    parser.add_argument("-float64", action="store_true")
    parser.add_argument("-batch", type=int, default=32, help="sentences in one, for embed")
    parser.add_argument("work", choices=[*works, "embed"])
    parser.add_argument("args", nargs="*")
    args = parser.parse_args()
    torch.set_default_dtype(torch.float64 if args.float64 else torch.float32)
    run = embed(args.args, args.compile, args.batch) if args.work == "embed" else works[args.work](args.args, args.compile)
    run()  # which compiles
    repeat(run, args.seconds / 4)
    print(repeat(run, args.seconds))


if __name__ == "__main__":
    main()
