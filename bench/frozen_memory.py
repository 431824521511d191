#!/usr/bin/env python3
"""frozen_memory.py TRAIN 1b|8b FOLDER prints the peak memory of LoRA on a Llama of random bfloat16 weights, held in q4.

It writes the model into the folder, and the run beside it: 5 GB for 1b, and 33 GB for 8b.
"""

import json
import subprocess
import sys
from pathlib import Path

from sides import ROOT, watch_host

SHAPES = {"1b": (16, 2048, 8192, True), "8b": (32, 4096, 14336, False)}  # of Llama 3.2 1B and Llama 3 8B
VOCABULARY = 128256


def write_model(folder: Path, layers: int, width: int, inner: int, tied: bool) -> None:
    import torch
    from safetensors.torch import save_file

    shapes = {"self_attn.q": (width, width), "self_attn.k": (width // 4, width), "self_attn.v": (width // 4, width), "self_attn.o": (width, width)}
    shapes |= {"mlp.gate": (inner, width), "mlp.up": (inner, width), "mlp.down": (width, inner)}
    block = {f"{name}_proj": torch.randn(shape).mul_(0.02).bfloat16() for name, shape in shapes.items()}
    block |= {f"{name}_layernorm": torch.ones(width).bfloat16() for name in ("input", "post_attention")}
    table = torch.randn(VOCABULARY, width).mul_(0.02).bfloat16()
    shards = [{f"model.layers.{i}.{name}.weight": value for name, value in block.items()} for i in range(layers)]
    shards += [{"model.embed_tokens.weight": table, "model.norm.weight": block["input_layernorm"]}] + ([] if tied else [{"lm_head.weight": table}])
    folder.mkdir(parents=True)
    for i, shard in enumerate(shards):
        save_file(shard, folder / f"{i}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {n: f"{i}.safetensors" for i, s in enumerate(shards) for n in s}}))
    config = {"model_type": "llama", "num_hidden_layers": layers, "hidden_size": width, "intermediate_size": inner, "num_attention_heads": 32}
    (folder / "config.json").write_text(json.dumps(config | {"num_key_value_heads": 8, "vocab_size": VOCABULARY, "tie_word_embeddings": tied}))


def main() -> None:
    train, size, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    if sys.argv[4:] == ["model"]:
        return write_model(folder / "base", *SHAPES[size])
    if not (folder / "base").exists():  # in another process, since a child's peak starts at its parent's size
        subprocess.run([sys.executable, *sys.argv, "model"], check=True)
    config = {
        "model": {"from": str(folder / "base"), "frozen": "q4", "save_dtype": "bf16", "lora": {"targets": "all-linear", "rank": 16}},
        "tokenizer": "bytes",
        "data": {"train": str(ROOT / "docs" / "architecture.md"), "seq_len": 512},
        "train": {"steps": 2, "batch_size": 1, "recompute": True},
        "output": str(folder / "run"),
    }
    (folder / "run.yaml").write_text(json.dumps(config))
    peak_mib = watch_host(subprocess.Popen([train, "-config", folder / "run.yaml"])) or sys.exit("the run failed")
    checkpoint = sum(path.stat().st_size for path in (folder / "run" / "checkpoints").glob("*/*"))
    print(f"peak {peak_mib / 1024:.2f} GiB, checkpoint {checkpoint / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
