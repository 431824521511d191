#!/usr/bin/env python3
"""Writes goldens.safetensors: PyTorch's outputs and gradients for each layer and loss, and
its state and evaluation output after 20 updates of SGD on the output times a cotangent."""

from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaAttention, LlamaRotaryEmbedding

stored: dict[str, Tensor] = {}
Forward = Callable[..., Tensor]
Rename = Callable[[dict[str, Tensor]], dict[str, Tensor]]
r = torch.randn


def case(name: str, module: nn.Module, *inputs: Tensor, forward: Forward | None = None, rename: Rename = dict) -> None:
    def keep(prefix: str, tensors: dict[str, Tensor]) -> None:
        stored.update({f"{name}:{prefix}{key}": x.detach().contiguous().clone() for key, x in tensors.items()})

    run, params = forward or module, list(module.parameters())
    with torch.no_grad():
        for p in params:
            p += 0.1 * torch.randn_like(p)
    keep("before.", rename(module.state_dict()))
    keep("in", {str(i): x for i, x in enumerate(inputs)})
    first = inputs[0].requires_grad_(inputs[0].is_floating_point())
    out = run(*inputs)
    cotangent = torch.randn_like(out)
    out.backward(cotangent)
    keep("", {"out": out, "cotangent": cotangent} | ({} if first.grad is None else {"grad": first.grad}))
    keep("grad.", rename({key: p.grad for key, p in module.named_parameters()}))
    if params:
        optimizer = torch.optim.SGD(params, 0.002)
        for _ in range(20):
            optimizer.zero_grad()
            run(*inputs).backward(cotangent)
            optimizer.step()
    keep("after.", rename(module.eval().state_dict()))
    keep("", {"eval": run(*inputs)})


def split_projections(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    split = {f"{side}_proj.{kind}": part for kind in ("weight", "bias") for side, part in zip("qkv", tensors[f"in_proj_{kind}"].chunk(3), strict=True)}
    return split | {f"o_proj.{kind}": tensors[f"out_proj.{kind}"] for kind in ("weight", "bias")}


def attention() -> None:
    def case_of(name: str, call: Callable[..., Tensor], *inputs: Tensor) -> None:
        layer = nn.MultiheadAttention(8, 2, batch_first=True)
        case(name, layer, *inputs, forward=lambda *xs: call(layer, *xs), rename=split_projections)

    padding = torch.tensor([[0, 0, 0, 1, 1], [0, 0, 0, 0, 0]]).bool()
    case_of("attention", lambda m, x: m(x, x, x)[0], r(2, 3, 8))
    case_of("attention-cross", lambda m, x, y, pad: m(x, y, y, key_padding_mask=pad)[0], r(2, 3, 8), r(2, 5, 8), padding)
    later = torch.ones(5, 5).triu(1).bool()
    case_of("attention-causal", lambda m, x, pad: m(x, x, x, key_padding_mask=pad, attn_mask=later)[0], r(2, 5, 8), padding)

    config = LlamaConfig(hidden_size=8, num_attention_heads=4, num_key_value_heads=2, head_dim=6, rope_theta=100.0, attn_implementation="sdpa")
    grouped, x = LlamaAttention(config, 0), r(2, 5, 8)
    angles = LlamaRotaryEmbedding(config)(x, torch.arange(5)[None])
    case("attention-rotary", grouped, x, forward=lambda x: grouped(x, angles, None)[0])


def recurrent() -> None:
    lstm, gru = nn.LSTM(3, 4, 2, batch_first=True), nn.GRU(3, 4, 2, batch_first=True)
    case("lstm", lstm, r(2, 5, 3), forward=lambda x: lstm(x)[0])
    case("gru", gru, r(2, 5, 3), forward=lambda x: gru(x)[0])
    lstm, gru = nn.LSTM(3, 4, 2, batch_first=True), nn.GRU(3, 4, 2, batch_first=True)
    case("lstm-state", lstm, r(2, 5, 3), r(2, 2, 4), r(2, 2, 4), forward=lambda x, h, c: torch.cat(lstm(x, (h, c))[1]))
    case("gru-state", gru, r(2, 5, 3), r(2, 2, 4), forward=lambda x, h: gru(x, h)[1])


def losses() -> None:
    targets, weights = torch.tensor([2, 0, -100, 3, 3]), torch.tensor([0.5, 2, 1, 3])
    case("cross-entropy", nn.CrossEntropyLoss(), r(5, 4), targets)
    case("cross-entropy-ignored", nn.CrossEntropyLoss(ignore_index=0), r(5, 4), targets.clamp(min=0))
    case("cross-entropy-smoothed", nn.CrossEntropyLoss(label_smoothing=0.2), r(5, 4), targets)
    case("cross-entropy-weighted", nn.Identity(), r(5, 4), targets, weights, forward=lambda x, y, w: F.cross_entropy(x, y, w, label_smoothing=0.1))
    case("mse", nn.MSELoss(), r(3, 4), r(3, 4))
    case("l1", nn.L1Loss(), r(3, 4), r(3, 4))
    case("huber", nn.HuberLoss(delta=0.7), r(3, 4), r(3, 4))
    case("bce", nn.BCEWithLogitsLoss(), torch.cat([r(6), torch.tensor([0.0, 120, -120])]), torch.rand(9))


def bidirectional() -> None:
    def padded(layer: nn.Module, x: Tensor, lengths: Tensor, *state: Tensor) -> Tensor:
        y, last = layer(nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False), state or None)
        y, _ = nn.utils.rnn.pad_packed_sequence(y, batch_first=True, total_length=x.shape[1])
        return torch.cat([part.flatten() for part in (y, *last)])

    both, lstm, gru = (kind(3, 4, 2, batch_first=True, bidirectional=True) for kind in (nn.LSTM, nn.LSTM, nn.GRU))
    case("lstm-both", both, r(2, 5, 3), forward=lambda x: both(x)[0])
    case("lstm-padded", lstm, r(3, 5, 3), torch.tensor([3, 5, 1]), r(4, 3, 4), r(4, 3, 4), forward=lambda *xs: padded(lstm, *xs))
    case("gru-padded", gru, r(3, 5, 3), torch.tensor([2, 4, 3]), forward=lambda *xs: padded(gru, *xs))


def transformers() -> None:
    torch.backends.mha.set_fastpath_enabled(False)
    padding, later = torch.tensor([[0, 0, 0, 1, 1], [0, 0, 0, 0, 0]]).bool(), torch.ones(5, 5).triu(1).bool()
    post, pre = nn.TransformerEncoderLayer(8, 2, 12, 0, batch_first=True), nn.TransformerEncoderLayer(8, 2, 12, 0, "gelu", batch_first=True, norm_first=True)
    case("encoder", post, r(2, 5, 8), padding, forward=lambda x, pad: post(x, src_key_padding_mask=pad))
    case("encoder-pre-norm", pre, r(2, 5, 8), forward=lambda x: pre(x, later))

    def decoder(name: str, layer: nn.Module, mask: Tensor | None) -> None:
        inputs = r(2, 5, 8), padding, r(2, 4, 8), padding.flip(0)[:, 1:]
        case(name, layer, *inputs, forward=lambda x, pad, memory, memory_pad: layer(x, memory, mask, None, pad, memory_pad))

    decoder("decoder", nn.TransformerDecoderLayer(8, 2, 12, 0, batch_first=True), None)
    decoder("decoder-pre-norm", nn.TransformerDecoderLayer(8, 2, 12, 0, "gelu", batch_first=True, norm_first=True), later)


def upsampling() -> None:
    case("volumes", nn.Sequential(nn.Conv3d(2, 4, 2), nn.PReLU(4), nn.ConvTranspose3d(4, 2, 2, groups=2), nn.AdaptiveAvgPool3d(2)), r(2, 2, 3, 4, 3))
    case("generator", nn.Sequential(nn.ConvTranspose2d(3, 2, 4, 2, 1), nn.Mish(), nn.Upsample(scale_factor=2, mode="bilinear"), nn.PReLU()), r(2, 3, 2, 3))
    case("conv-transpose1d", nn.Sequential(nn.ConvTranspose1d(3, 2, 3), nn.Softplus(), nn.AdaptiveMaxPool1d(4)), r(2, 3, 5))


def main() -> None:
    torch.manual_seed(0)
    case("linear", nn.Linear(5, 3), r(2, 4, 5))
    case("embedding", nn.Embedding(6, 3, padding_idx=1), torch.tensor([[1, 4, 4], [0, 5, 1]]))
    case("layer-norm", nn.LayerNorm(5), r(3, 5))
    case("rms-norm", nn.RMSNorm(5, 1e-6), r(3, 5))
    case("group-norm", nn.GroupNorm(2, 4), r(2, 4, 3, 2))
    case("batch-norm", nn.BatchNorm1d(3), r(6, 3))
    twice = nn.BatchNorm2d(3)
    case("batch-norm-twice", twice, r(2, 3, 2, 2), forward=lambda x: twice(twice(x).tanh()))
    case("conv1d", nn.Sequential(nn.Conv1d(4, 6, 3, 2, groups=2), nn.MaxPool1d(2), nn.SiLU(), nn.AvgPool1d(2)), r(2, 4, 19))
    image = [nn.Conv2d(2, 3, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.GELU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(6, 2), nn.Sigmoid()]
    case("conv2d", nn.Sequential(*image), r(2, 2, 8, 5))
    attention()
    recurrent()
    losses()
    bidirectional()
    transformers()
    upsampling()
    save_file(stored, Path(__file__).with_name("goldens.safetensors"))


if __name__ == "__main__":
    main()
