#!/usr/bin/env python3
"""Writes a small random Llama with a peft adapter, and what transformers and PyTorch make of it."""

import json
import sys
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

HERE = Path(__file__).parent
ROOT = HERE.parent.parent.parent
sys.path.insert(0, str(ROOT / "bench"))

import reference  # noqa: E402

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
VARIANTS: list[dict[str, object]] = [
    {},
    {"rms_norm_eps": 0.01, "hidden_act": "gelu"},
    {"rope_parameters": {"rope_type": "default", "rope_theta": 7.0}},
    {"rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 50.0}},
    {"rope_parameters": LLAMA3 | {"rope_theta": 50.0}},
]
PROMPT = torch.tensor([list(b"Loose rock rests at an angle")])


def load(**fields: object) -> LlamaForCausalLM:
    return LlamaForCausalLM.from_pretrained(HERE / "model", dtype=torch.float32, **fields)


def last_logits(model: torch.nn.Module) -> list[float]:
    return model(PROMPT).logits[0, -1, :16].tolist()


def main() -> None:
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=259, max_position_embeddings=64, hidden_size=24, intermediate_size=35, num_hidden_layers=2, num_attention_heads=6,
        num_key_value_heads=2, head_dim=10, attention_bias=True, pad_token_id=32, bos_token_id=257, eos_token_id=258,
    )  # fmt: skip
    model = LlamaForCausalLM(config)
    with torch.no_grad():
        for param in model.parameters():
            param += 0.15 * torch.randn_like(param)
    model.bfloat16().save_pretrained(HERE / "model")
    (HERE / "model" / "generation_config.json").unlink()

    adapted = get_peft_model(load(), LoraConfig(r=2, lora_alpha=5, target_modules=["v_proj", "up_proj"], init_lora_weights=False))
    adapted.peft_config["default"].base_model_name_or_path = "model"
    adapted.save_pretrained(HERE / "adapter")
    (HERE / "adapter" / "README.md").unlink()

    parity = ROOT / "tests" / "testdata" / "parity"
    run = reference.load_config(str(parity / "run.yaml"), [f"model.from={HERE / 'model'}", f"data.train={parity / 'text.txt'}"])
    records = reference.train(run, compiled=False)
    golden = {
        "prompt": PROMPT[0].tolist(),
        "variants": [{"config": fields, "logits": last_logits(load(**fields))} for fields in VARIANTS],
        "adapted": last_logits(adapted),
        "greedy": load().generate(PROMPT, attention_mask=torch.ones_like(PROMPT), do_sample=False, max_new_tokens=20)[0, PROMPT.shape[1] :].tolist(),
    } | {key: [r[key] for r in records] for key in ("loss", "grad_norm")}
    (HERE / "golden.json").write_text(json.dumps(golden) + "\n")


if __name__ == "__main__":
    main()
