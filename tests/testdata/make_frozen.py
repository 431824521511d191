#!/usr/bin/env python3
"""make_frozen.py TRAIN writes frozen.json: LoRA's losses in transformers and peft, with rounded weights.

TRAIN is the command. The weights are those of its export, as llama.cpp's gguf package reads them.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import torch
from make_families import HERE, adapted_losses
from safetensors.torch import load_file, save_file

BASE = HERE / "checkpoint-v2" / "base"


def losses(kind: str, folder: Path) -> list[float]:
    subprocess.run([sys.argv[1], "export", "-model", BASE, "-tokenizer", "bytes", "-type", kind, "-out", folder / "a.gguf"], check=True)
    rounded = {t.name: torch.tensor(gguf.dequantize(t.data, t.tensor_type)) for t in gguf.GGUFReader(folder / "a.gguf").tensors}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, 2)
    save_file({name: rounded[names.get_name(name, [".weight"])] for name in load_file(BASE / "model.safetensors")}, folder / "model.safetensors")
    shutil.copy(BASE / "config.json", folder)
    return adapted_losses(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (HERE / "frozen.json").write_text(json.dumps({kind: losses(kind, Path(scratch)) for kind in ("bf16", "q8", "q4")}) + "\n")
