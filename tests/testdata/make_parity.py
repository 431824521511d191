#!/usr/bin/env python3
"""Writes the small GPT-2 that the parity tests start from, and what PyTorch makes of it.

parity/model      random weights with awkward sizes, as transformers saves them
parity/golden.json  metrics of bench/reference.py for each run, and transformers' logits and greedy text
"""

import json
import sys
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent.parent / "bench"))

import reference  # noqa: E402

RUNS = {
    "plain": [],
    "accumulated": ["train.grad_accum=2", "train.clip_norm=0", "schedule.name=linear", "optimizer.betas=[0.8, 0.95]"],
}
VARIANTS: list[dict[str, object]] = [
    {},
    {"activation_function": "gelu"},
    {"activation_function": "relu"},
    {"activation_function": "silu"},
    {"activation_function": "tanh"},
    {"layer_norm_epsilon": 0.01},
    {"scale_attn_weights": False},
    {"scale_attn_by_inverse_layer_idx": True},
    {"reorder_and_upcast_attn": True},
    {"num_attention_heads": 5},
]
PROMPT = list(b"The scree slope")


def make_model(folder: Path) -> None:
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=259, n_positions=40, n_embd=60, n_layer=2, n_head=3, n_inner=70, bos_token_id=258, eos_token_id=258)
    config.attn_pdrop = config.embd_pdrop = config.resid_pdrop = 0.0
    model = GPT2LMHeadModel(config)
    with torch.no_grad():
        for param in model.parameters():  # so that no bias is 0 and no scale is 1
            param += 0.08 * torch.randn_like(param)
    model.half().save_pretrained(folder)  # half the bytes to store
    (folder / "generation_config.json").unlink()


def main() -> None:
    folder = HERE / "parity"
    make_model(folder / "model")
    paths = [f"model.from={folder / 'model'}", f"data.train={folder / 'text.txt'}"]
    runs = {}
    for name, overrides in RUNS.items():
        records = reference.train(reference.load_config(str(folder / "run.yaml"), paths + overrides), compiled=False)
        runs[name] = {"set": overrides} | {key: [r[key] for r in records] for key in ("loss", "grad_norm", "lr")}

    prompt, variants = torch.tensor([PROMPT]), []
    for fields in VARIANTS:
        model = GPT2LMHeadModel.from_pretrained(folder / "model", dtype=torch.float32, attn_implementation="eager", **fields)
        variants.append({"config": fields, "logits": model(prompt).logits[0, -1, :16].tolist()})
    model = GPT2LMHeadModel.from_pretrained(folder / "model", dtype=torch.float32)
    greedy = model.generate(prompt, do_sample=False, max_new_tokens=20, eos_token_id=-1, pad_token_id=0)[0, len(PROMPT) :].tolist()
    golden = {"runs": runs, "prompt": PROMPT, "variants": variants, "greedy": greedy}
    (folder / "golden.json").write_text(json.dumps(golden) + "\n")


if __name__ == "__main__":
    main()
