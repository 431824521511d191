#!/usr/bin/env python3
"""Writes goldens.safetensors: what PyTorch gives for each row of the conformance table.

A row of the same name in the Go table does the same to the same inputs. For each
row, the file holds in0, in1, ..., out, and for a differentiable row a cotangent
and grad0, grad1, .... Inputs are multiples of 1/64, exact in every float type.
"""

import itertools
import math
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor

INF, NAN = math.inf, math.nan
stored: dict[str, Tensor] = {}


def r(*shape: int) -> Tensor:
    """Values in (-2, 2) that are not integers or halves and, while they last, distinct."""
    pool = torch.tensor([k for k in range(-127, 128) if k % 32]) / 64
    count = math.prod(shape)
    picks = torch.cat([torch.randperm(len(pool)) for _ in range(count // len(pool) + 1)])
    return pool[picks[:count]].reshape(shape).double()


def p(*shape: int) -> Tensor:
    return r(*shape).abs() + 0.25


def f(*values: object) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


def i(*values: object) -> Tensor:
    return torch.tensor(values)


def b(*shape: int) -> Tensor:
    return torch.rand(shape) < 0.6


def row(name: str, op: Callable[..., Tensor], *inputs: Tensor, grad: bool = True) -> None:
    args = [x.clone().requires_grad_(grad and x.is_floating_point()) for x in inputs]
    out = op(*args)
    tensors = {f"in{n}": x for n, x in enumerate(inputs)} | {"out": out}
    if out.requires_grad:
        tensors["cotangent"] = r(*out.shape).to(out.dtype)
        out.backward(tensors["cotangent"])
        for n, x in enumerate(args):
            if x.requires_grad:
                tensors[f"grad{n}"] = torch.zeros_like(x) if x.grad is None else x.grad
    for key, x in tensors.items():
        small = x.dtype == torch.float64 and (key.startswith("in") or key == "cotangent")
        stored[f"{name}:{key}"] = (x.half() if small else x).detach().contiguous().clone()


def elementwise() -> None:
    special = f(NAN, INF, -INF, 0, -0.0, 1, -1, 0.5, -1.5, 2.5, 30, -30, 200, -200)
    unary: dict[str, Callable[[Tensor], Tensor]] = {
        "neg": torch.neg, "abs": torch.abs, "sign": torch.sign, "square": torch.square, "reciprocal": torch.reciprocal,
        "exp": torch.exp, "sin": torch.sin, "cos": torch.cos, "tanh": torch.tanh, "erf": torch.erf,
        "floor": torch.floor, "round": torch.round, "relu": F.relu, "sigmoid": torch.sigmoid, "silu": F.silu,
        "gelu": F.gelu, "gelu-tanh": lambda x: F.gelu(x, approximate="tanh"), "contiguous": torch.clone,
        "is-nan": torch.isnan, "is-inf": torch.isinf, "not": torch.logical_not,
    }  # fmt: skip
    positive = {name: getattr(torch, name) for name in ["sqrt", "rsqrt", "log", "log2", "log10", "log1p"]}
    for name, op in (unary | positive).items():
        row(name, op, p(3, 7) if name in positive else r(3, 7))
        row(f"{name}/special", op, special[special != 200] if name == "exp" else special, grad=False)
        row(f"{name}/empty", op, r(0, 3))
    for name in ["relu", "abs", "sigmoid", "tanh", "silu", "gelu", "gelu-tanh"]:
        row(f"{name}/kink", unary[name], f(0, 30, -30, 200, -200))
    for name in ["neg", "abs", "sign", "square", "floor", "relu", "exp"]:
        row(f"{name}/int", unary[name], i(-3, 0, 2).int())

    binary: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div, "pow": torch.pow,
        "maximum": torch.maximum, "minimum": torch.minimum, "equal": torch.eq, "not-equal": torch.ne,
        "less": torch.lt, "less-equal": torch.le, "greater": torch.gt, "greater-equal": torch.ge,
        "and": torch.logical_and, "or": torch.logical_or, "xor": torch.logical_xor,
    }  # fmt: skip
    few = f(NAN, INF, -INF, 0, 1, -2)
    for name, op2 in binary.items():
        x, y = r(11).split([6, 5])
        row(name, op2, (x.abs() + 0.25 if name == "pow" else x).reshape(2, 1, 3), y.reshape(5, 1))
        row(f"{name}/special", op2, few[:, None], few, grad=False)
        row(f"{name}/empty", op2, r(0, 1), r(3))
        row(f"{name}/int", op2, i([-7], [0], [100]).int(), i(0, 1, 3))
    for name in ["add", "mul", "sub"]:
        row(f"{name}/wrap", binary[name], i(200, 3).to(torch.uint8), i(100, 250).to(torch.uint8))
    row("add/mixed", torch.add, r(3), i(1, 2, 3))
    row("add/scalar", torch.add, r(), r())
    row("maximum/kink", torch.maximum, f(1, 2, 3), f(1, 3, 2))
    row("minimum/kink", torch.minimum, f(1, 2, 3), f(1, 3, 2))
    row("pow/kink", torch.pow, f(0, 0, 0, 2), f(0, 1, 2, 0))
    row("scalars", lambda x: (x * 3 + 0.25) / 7 - 1, r(5))
    row("powers", lambda x: x**2 + x**3 + x**0.5 + x**-1 + x**1.5, p(5))
    row("clamp", lambda x: x.clamp(-0.5, 1), r(9))
    # At a bound the gradient passes, as it does through clamp in PyTorch 2.13; in 2.16 it does not.
    row("clamp/kink", lambda x: torch.where(x < -0.5, -0.5, torch.where(x > 1, 1, x)), f(-0.5, 1, 0))
    row("clamp/special", lambda x: x.clamp(-0.5, 1), few, grad=False)
    row("where", torch.where, b(3, 4), r(4), r(3, 1))
    row("where/int", torch.where, b(4), i(1, 2, 3, 4), i(9))
    row("mask-fill", lambda x, m: x.masked_fill(m, -2.5), r(3, 4), b(4))
    row("cast", lambda x: x.double().to(x.dtype) * 2, r(4))
    for dtype in ["bool", "uint8", "int32", "int64", "float16", "bfloat16"]:
        thirds = f(0, 1, 2, 5, 200) if dtype == "uint8" else f(0, 1, -2, 5, 700)
        row(f"cast-{dtype}", lambda x, d=dtype: (x / 3).to(getattr(torch, d)).to(x.dtype), thirds, grad=False)


def over_axes(op: Callable[..., Tensor], axes: tuple[int, ...] | None, keep: bool) -> Callable[[Tensor], Tensor]:
    return lambda x: op(x, dim=axes or tuple(range(x.dim())), keepdim=keep)


def reductions() -> None:
    ops: dict[str, Callable[..., Tensor]] = {
        "sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin, "logsumexp": torch.logsumexp,
        "var": lambda x, **kw: torch.var(x, correction=0, **kw), "sample-var": torch.var,
        "any": lambda x, **kw: torch.any(x > 1, **kw), "all": lambda x, **kw: torch.all(x < 1, **kw),
    }  # fmt: skip
    special = f([1, NAN, 2], [INF, 1, 2], [-INF, -INF, -INF], [INF, -INF, 0], [200, 199, -200])
    for name, op in ops.items():
        row(f"{name}-all", over_axes(op, None, False), r(2, 3, 4))
        row(f"{name}-first", over_axes(op, (0,), False), r(3, 17))
        row(f"{name}-last", over_axes(op, (-1,), False), r(2, 3, 4))
        row(f"{name}-keep", over_axes(op, (0, -1), True), r(2, 3, 4))
        row(f"{name}-last/special", over_axes(op, (-1,), False), special, grad=False)
        row(f"{name}-last/empty", over_axes(op, (-1,), False), r(0, 3))
        if name not in ("max", "min"):
            row(f"{name}-last/none", over_axes(op, (-1,), False), r(2, 0))
    row("sum-all/int", torch.sum, i(200, 100).to(torch.uint8))
    row("sum-all/bool", torch.sum, b(9))
    row("sum-all/scalar", torch.sum, r())
    row("max-last/int", lambda x: x.amax(-1), i([3, -9], [-4, -2]).int())
    ties = f([1, 3, 3, 1], [2, 2, 2, 2])
    row("max-last/kink", lambda x: x.amax(-1), ties)
    row("min-last/kink", lambda x: x.amin(-1), ties)
    row("sum-to", lambda x: x.sum_to_size(3, 1), r(2, 3, 4))
    lines: dict[str, Callable[[Tensor], Tensor]] = {
        "argmax": lambda x: x.argmax(1), "argmin": lambda x: x.argmin(1, keepdim=True), "argmax-all": torch.argmax,
        "cumsum": lambda x: x.cumsum(1), "sort": lambda x: x.sort(dim=1, stable=True).values,
        "argsort": lambda x: x.argsort(dim=1, descending=True, stable=True), "top-k": lambda x: x.topk(2, 1).values,
        "softmax": lambda x: x.softmax(1), "log-softmax": lambda x: x.log_softmax(1),
    }  # fmt: skip
    for name, line in lines.items():
        row(name, line, r(2, 5, 3))
        row(f"{name}/last", line, r(3, 19))
        row(f"{name}/special", line, torch.cat([special, f([0, -INF, 1])]), grad=False)
        row(f"{name}/ties", line, ties, grad=False)
        if name != "argmax-all":
            row(f"{name}/empty", line, r(0, 3))
        if "softmax" not in name:
            row(f"{name}/int", line, i([3, -1, 3], [0, 5, 2]).int())


def shapes() -> None:
    ops: dict[str, Callable[[Tensor], Tensor]] = {
        "reshape": lambda x: x.reshape(4, -1), "flatten": lambda x: x.flatten(1), "permute": lambda x: x.permute(2, 0, 1),
        "squeeze": lambda x: x.unsqueeze(0).unsqueeze(-1).squeeze(0), "transpose": lambda x: x.transpose(0, -1),
        "transposed-reshape": lambda x: x.mT.reshape(-1), "broadcast": lambda x: x.unsqueeze(1).expand(3, 2, 2, 3, 4),
        "broadcast-left": lambda x: x.expand(2, -1, -1, -1), "repeat": lambda x: x.repeat(2, 1, 2, 1),
        "repeat-interleave": lambda x: x.repeat_interleave(2, 1), "narrow": lambda x: x.narrow(-1, 1, 2),
        "slice": lambda x: x[:, 0:5:2], "slice-back": lambda x: x.flip(2)[..., 0::3], "index": lambda x: x[:, -1],
        "flip": lambda x: x.flip(0, 2), "chunk": lambda x: torch.cat(x.tensor_split(3, 2)[::-1], 2),
        "split": lambda x: x.split([1, 2], 1)[1], "pad": lambda x: F.pad(x, (0, 0, 1, 2), value=3),
        "overlap": lambda x: x[..., 1:] * x[..., :-1],
    }  # fmt: skip
    for name, op in ops.items():
        row(name, op, r(2, 3, 4))
        row(f"{name}/int", op, (r(2, 3, 4) * 5).int())
    row("flip/empty", ops["flip"], r(2, 0, 4))
    row("pad/empty", ops["pad"], r(2, 0, 4))
    row("cat", lambda *xs: torch.cat(xs, 1), r(2, 1), r(2, 0), r(2, 3))
    row("stack", lambda *xs: torch.stack(xs, -1), r(2, 3), r(2, 3))
    row("set-slice", lambda x, v: x.slice_scatter(v.expand(3, 2), 1, 1, 5, 2), r(3, 5), r(2))
    repeated = i([2, 2, 0, 2], [1, 0, 1, 1])
    row("gather", lambda x, n: x.gather(1, n), r(2, 3), repeated)
    row("gather/bool", lambda x, n: x.gather(1, n), b(2, 3), repeated)
    row("gather/empty", lambda x, n: x.gather(1, n), r(2, 3), repeated[:, :0])
    row("scatter-add", lambda x, n, s: x.scatter_add(1, n, s), r(2, 3), repeated, r(2, 4))
    row("scatter-add/int", lambda x, n, s: x.scatter_add(1, n, s), i([1, 2, 3], [4, 5, 6]), repeated, repeated + 7)
    row("index-select", lambda x, n: x[n], r(3, 5), repeated)
    row("index-select-last", lambda x, n: x[..., n], r(2, 3), repeated[0].int())
    row("index-add", lambda x, n, s: x.index_add(0, n, s), r(3, 5), repeated[0], r(4, 5))
    row("one-hot", lambda n: F.one_hot(n, 4), repeated)
    row("arange", lambda: torch.arange(5))
    row("arange-step", lambda: torch.arange(1, -1, -0.375))
    row("eye", lambda: torch.eye(3))
    row("tril", lambda: torch.ones(3, 4).tril(1).bool())
    row("triu", lambda: torch.ones(4, 3).triu(-1).bool())
    row("full-like", lambda x: torch.full_like(x, 2.5) + torch.ones_like(x) + torch.zeros_like(x), r(2, 2))
    row("detach", lambda x: x * x.detach(), r(4))
    row("custom", lambda x, y: x.exp() * y, r(4), r(4))
    row("recompute", lambda x, y: (x * y).tanh().softmax(-1) * x, r(2, 4), r(4))
    row("transfer", lambda x: x.sin() * 2, r(4))


def products() -> None:
    pairs = {
        "": ((7, 5), (5, 19)), "/batch": ((2, 1, 3, 4), (3, 4, 2)), "/fold": ((2, 3, 4), (4, 5)), "/left": ((3, 4), (2, 4, 5)),
        "/dot": ((4,), (4,)), "/row": ((4,), (2, 4, 3)), "/column": ((2, 3, 4), (4,)),
        "/none": ((2, 0), (0, 3)), "/empty": ((0, 2), (2, 3)),
    }  # fmt: skip
    for suffix, (left, right) in pairs.items():
        row("matmul" + suffix, torch.matmul, r(*left), r(*right))
    row("matmul/int", torch.matmul, i([1, 2], [3, 4]).int(), i([5], [-6]).int())
    row("linear", F.linear, r(2, 3, 5), r(18, 5), r(18))
    equations: dict[str, list[tuple[int, ...]]] = {
        "bij,bjk->bik": [(2, 3, 4), (2, 4, 2)], "ii": [(3, 3)], "iji->ij": [(3, 2, 3)], "ji": [(2, 3)],
        "i,j": [(2,), (3,)], "...ij,...j->...i": [(2, 1, 3, 4), (3, 4)], "ab,bc,cd->da": [(2, 3), (3, 4), (4, 2)],
        "ij,ij->": [(2, 3), (1, 3)],
    }  # fmt: skip
    for equation, sizes in equations.items():
        row(f"einsum {equation}", lambda *xs, e=equation: torch.einsum(e, *xs), *itertools.starmap(r, sizes))
    row("conv1d", F.conv1d, r(2, 3, 7), r(4, 3, 3))
    row("conv1d-options", lambda x, w: F.conv1d(x, w, None, 2, 2, 2, 2), r(2, 4, 9), r(6, 2, 3))
    row("conv2d", lambda x, w: F.conv2d(x, w, padding=1), r(2, 2, 4, 5), r(3, 2, 3, 3))
    row("conv2d-options", lambda x, w: F.conv2d(x, w, None, (2, 1), (1, 0), (1, 2), 2), r(1, 4, 6, 7), r(2, 2, 3, 2))
    row("max-pool1d", lambda x: F.max_pool1d(x, 3, 2, 1, 2), r(2, 2, 9))
    row("max-pool2d", lambda x: F.max_pool2d(x, 2), r(2, 2, 5, 4))
    row("max-pool2d/kink", lambda x: F.max_pool2d(x, 2), torch.ones(1, 1, 2, 4).double())
    row("avg-pool1d", lambda x: F.avg_pool1d(x, 2), r(2, 2, 7))
    row("avg-pool2d", lambda x: F.avg_pool2d(x, (3, 2), (2, 1), 1), r(1, 2, 5, 4))


def fused() -> None:
    row("layer-norm", lambda x, w, c: F.layer_norm(x, w.shape, w, c, 1e-3), r(2, 3, 21), r(21), r(21))
    row("layer-norm/empty", lambda x, w, c: F.layer_norm(x, w.shape, w, c, 1e-3), r(0, 4), r(4), r(4))

    def cross_entropy(x: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(x.flatten(0, -2), targets.flatten(), reduction="none").reshape(targets.shape)

    row("cross-entropy", cross_entropy, r(2, 2, 21), i([20, 0], [-100, 7]))
    row("cross-entropy/kink", cross_entropy, f([0, -INF, 200], [1, -200, -INF]), i(0, 0))

    attend = F.scaled_dot_product_attention
    row("attention", attend, r(2, 2, 3, 5), r(2, 2, 4, 5), r(2, 2, 4, 3))
    row("attention/matrix", attend, r(3, 4), r(5, 4), r(5, 2))
    for suffix, length in {"": 5, "/blocks": 53}.items():
        qkv = [r(1, 2, length, 3) for _ in range(3)]
        row("attention-causal" + suffix, lambda *xs: attend(*xs, is_causal=True, scale=0.75), *qkv)
    row("attention-grouped", lambda *xs: attend(*xs, is_causal=True, enable_gqa=True), r(1, 4, 3, 4), r(1, 2, 3, 4), r(1, 2, 3, 4))
    for suffix, length in {"": 3, "/one": 1}.items():
        cached = torch.ones(length, 7).tril(2).bool()
        row("attention-offset" + suffix, lambda *xs, m=cached: attend(*xs, m), r(2, length, 4), r(2, 7, 4), r(2, 7, 4))
    blind = i([1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]).bool()
    row("attention-mask", attend, r(2, 3, 4), r(2, 4, 4), r(2, 4, 4), blind)
    row("attention-mask/added", attend, r(2, 3, 4), r(2, 4, 4), r(2, 4, 4), r(3, 4))


def pooling_paths() -> None:
    row("max-pool2d/special", lambda x: F.max_pool2d(x, 2), f([1, NAN, -INF, -INF], [3, 2, -INF, -INF])[None, None], grad=False)
    row("max-pool2d-large", lambda x: F.max_pool2d(x, 4, 1), r(1, 2, 5, 6))


def language_models() -> None:
    row("rms-norm", lambda x, w: F.rms_norm(x, w.shape, w, 1e-3), r(2, 3, 21), r(21))

    def head(x: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(F.linear(x, weight, bias).flatten(0, -2), targets.flatten())

    row("linear-cross-entropy", head, r(2, 3, 5), r(19, 5), r(19), i([18, 0, -100], [-100, 7, 7]))

    def rotary(x: Tensor, positions: Tensor) -> Tensor:
        angles = (positions[:, None, :, None] * f(1, 0.25)).repeat(1, 1, 1, 2)
        return x * angles.cos() + torch.cat([-x[..., 2:], x[..., :2]], -1) * angles.sin()

    row("rotary", rotary, r(2, 2, 3, 4), i([0, 1, 0], [5, 6, 7]))

    attend, ones = F.scaled_dot_product_attention, torch.ones(9, 9).bool()
    qkv = [r(2, 2, 9, 3) for _ in range(3)]
    row("attention-window", lambda *xs: attend(*xs, ones.tril().triu(-2)), *qkv)
    row("attention-band", lambda *xs: attend(*xs, ones.tril(2).triu(-2)), *qkv)
    runs = i([0, 0, 0, 1, 1, 2, 2, 2, 2], [0, 1, 1, 1, 1, 1, 1, 1, 2])
    own = runs[:, None, :, None] == runs[:, None, None, :]
    row("attention-segments", lambda q, k, v, _: attend(q, k, v, own & ones.tril()), *qkv, runs % 2)
    row("attention-capped", lambda q, k, v, bias: ((q @ k.mT * 0.75 / 1.5).tanh() * 1.5 + bias).softmax(-1) @ v, *qkv, r(2, 1, 9))


def activations() -> None:
    functions: dict[str, Callable[[Tensor], Tensor]] = {
        "expm1": torch.expm1, "softplus": F.softplus, "mish": F.mish, "leaky-relu": F.leaky_relu, "elu": lambda x: F.elu(x, 0.75),
    }  # fmt: skip
    for name, function in functions.items():
        row(name, function, r(3, 7))
        row(name + "/kink", function, f(0, 0))
        row(name + "/special", function, f(NAN, INF, 0, 1, -1, 50, -50), grad=False)
    row("expm1/small", torch.expm1, f(2**-13, -(2**-14), 2**-12))
    row("softplus/far", F.softplus, f(-8, -9, -8.5))
    row("prelu", lambda x, w: F.prelu(x, w[:, 0]), r(2, 3, 4), r(3, 1))
    row("normalize", F.normalize, r(2, 5, 3))
    row("normalize/special", F.normalize, f([0, 0], [3, 4]), grad=False)
    row("cosine-similarity", F.cosine_similarity, r(2, 5, 3), r(5, 1))
    row("cosine-similarity/special", F.cosine_similarity, f([0, 0], [3, 4]), f([1, 2], [-4, 3]), grad=False)
    for suffix, x in {
        "": r(3, 2, 5),
        "/zeros": f([[0, 2], [0, 3], [1, 2]], [[1.5, -1], [0, 1], [2, 3]]),
        "/empty": r(0, 2, 3),
        "/ints": i([[2, 3], [5, 7]]),
    }.items():
        row("prod" + suffix, lambda x: x.prod(-1).prod(0), x)
    row("roll", lambda x: x.roll((-1, 7), (0, 1)), r(3, 5))


def images() -> None:
    row("pad-reflect", lambda x: F.pad(x, (3, 1, 0, 2), "reflect"), r(2, 3, 4))
    row("pad-replicate", lambda x: F.pad(x, (5, 1, 0, 2), "replicate"), r(2, 3, 4))
    row("conv3d", lambda x, w: F.conv3d(x, w, None, (2, 1, 2), (2, 1, 0), (2, 1, 1), 2), r(2, 4, 4, 2, 5), r(2, 2, 3, 3, 2))
    row("conv-transpose1d", F.conv_transpose1d, r(2, 3, 4), r(3, 2, 3))
    row("conv-transpose2d", lambda x, w: F.conv_transpose2d(x, w, None, (2, 3), (1, 3), (1, 2), 2, (1, 2)), r(2, 4, 3, 4), r(4, 3, 3, 2))
    row("conv-transpose3d", lambda x, w: F.conv_transpose3d(x, w, None, 2, 1, (1, 0, 1), 2, (2, 1, 1)), r(2, 2, 3, 2, 2), r(2, 2, 2, 3, 2))
    for suffix, x in {"": r(2, 2, 4, 7), "/multiples": r(1, 2, 3, 8), "/one": r(1, 2, 1, 3)}.items():
        row("nearest" + suffix, lambda x: F.interpolate(x, (6, 4)), x)
        for mode, corners in itertools.product(("bilinear", "bicubic"), (False, True)):
            row(mode + "-corners" * corners + suffix, lambda x, m=mode, c=corners: F.interpolate(x, (6, 4), mode=m, align_corners=c), x)
        row("adaptive-avg-pool" + suffix, lambda x: F.adaptive_avg_pool2d(x, (3, 4)), x)
        row("adaptive-max-pool" + suffix, lambda x: F.adaptive_max_pool2d(x, (3, 4)), x)
    row("adaptive-max-pool/kink", lambda x: F.adaptive_max_pool2d(x, (3, 4)), b(1, 1, 7, 9).double())


def losses() -> None:
    row("soft-cross-entropy", lambda x, y, w: F.cross_entropy(x, y, w.detach(), label_smoothing=0.25) + 0 * w.sum(), r(4, 3), p(4, 3), p(3))
    del stored["soft-cross-entropy:grad2"]  # PyTorch has none for the weights
    row("nll", F.nll_loss, r(4, 3), i(2, -100, 0, 2))
    row("kl-div", F.kl_div, r(4, 3), p(4, 3))
    row("kl-div/special", F.kl_div, r(1, 3), f([0, 0.25, 0.75]), grad=False)
    row("kl-div-options", lambda x, y: F.kl_div(x, y, reduction="batchmean", log_target=True), r(4, 3), r(4, 3))
    targets = i([1, 1, 2], [2, 1, 0], [0, 0, 0])
    row("ctc", lambda x, *rest: F.ctc_loss(x.log_softmax(-1), *rest), r(5, 3, 4), targets, i(5, 3, 2), i(3, 2, 0))
    row("ctc/special", lambda x, *rest: F.ctc_loss(x.log_softmax(-1), *rest), r(3, 3, 4), targets, i(3, 3, 2), i(3, 2, 0), grad=False)
    row("ctc-options", lambda x, *rest: F.ctc_loss(x.log_softmax(-1), *rest, blank=3, zero_infinity=True), r(4, 3, 4), targets, i(3, 4, 4), i(3, 3, 2))


def main() -> None:
    torch.manual_seed(0)
    for family in (elementwise, reductions, shapes, products, fused, pooling_paths, language_models, activations, images, losses):
        family()
    save_file(stored, Path(__file__).with_name("goldens.safetensors"), {"torch": torch.__version__})


if __name__ == "__main__":
    main()
