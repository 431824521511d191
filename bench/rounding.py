#!/usr/bin/env python3
"""rounding.py TRAIN TEXT prints how far each format of frozen weights moves SmolLM2's loss: ours, llama.cpp's Q4_0 and bitsandbytes' NF4."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import bitsandbytes.functional as bnb
import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL, LENGTH = "HuggingFaceTB/SmolLM2-135M", 512
TRAIN, TEXT = sys.argv[1:]
Rounding = Callable[[torch.Tensor], torch.Tensor]


def ours(kind: str) -> float:
    command = [TRAIN, "eval", "-model", MODEL, "-data", TEXT, "-seq-len", str(LENGTH), "-frozen", kind, "-json"]
    return float(json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["loss"])


def theirs(layers: Rounding, embedding: Rounding) -> float:
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for name, p in model.named_parameters():
        if p.ndim == 2:
            p.copy_((embedding if "embed" in name else layers)(p))
    windows = torch.tensor(AutoTokenizer.from_pretrained(MODEL)(Path(TEXT).read_text())["input_ids"]).unfold(0, LENGTH + 1, LENGTH)
    return sum(torch.nn.functional.cross_entropy(model(w[None, :-1]).logits[0], w[1:]).item() for w in windows) / len(windows)


def in_blocks(kind: gguf.GGMLQuantizationType) -> Rounding:
    return lambda p: torch.tensor(gguf.dequantize(gguf.quantize(p.numpy(), kind), kind))


torch.set_grad_enabled(False)
exact = ours("f32")
print(f"f32 {exact:.5f}, and in transformers {theirs(torch.clone, torch.clone):.5f}")
losses = {kind: ours(kind) for kind in ("bf16", "q8", "q4")}
losses["Q4_0"] = theirs(in_blocks(gguf.GGMLQuantizationType.Q4_0), in_blocks(gguf.GGMLQuantizationType.Q8_0))
losses["NF4"] = theirs(lambda p: bnb.dequantize_4bit(*bnb.quantize_4bit(p, quant_type="nf4")), torch.clone)
for kind, loss in losses.items():
    print(f"{kind} {loss - exact:+.4f}")
