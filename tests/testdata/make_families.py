#!/usr/bin/env python3
"""Writes a small random model of each decoder family, and what transformers and peft make of it.

With a folder, it checks instead that transformers loads each model that TestFamilies saved there (SCREE_TEST_SAVED) with the same logits.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent.parent / "bench"))

import reference  # noqa: E402

SIZES = {"vocab_size": 257, "max_position_embeddings": 96, "hidden_size": 20, "intermediate_size": 19, "num_hidden_layers": 3, "num_attention_heads": 2}
SIZES |= {"num_key_value_heads": 1, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
QWEN = {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}
GEMMA = {"head_dim": 6, "query_pre_attn_scalar": 3, "sliding_window": 7}
LONG = {"rope_type": "longrope", "short_factor": [1, 1.5, 2], "long_factor": [2, 5, 9], "rope_theta": 30.0, "partial_rotary_factor": 0.6}
LOCAL = {"sliding_attention": {"rope_type": "default", "rope_theta": 20.0}, "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 90.0}}
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 32, "rope_parameters": {"rope_type": "dynamic", "factor": 3.0, "rope_theta": 40.0}},
    "smollm3": {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 11, "rope_theta": 60.0},
    "qwen2": QWEN | {"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 24, "rope_theta": 50.0}},
    "qwen3": QWEN | {"head_dim": 14, "tie_word_embeddings": True},
    "mistral": {"sliding_window": 5, "head_dim": 8},
    "gemma2": GEMMA | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 2.5},
    "gemma3_text": GEMMA | {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"], "rope_parameters": LOCAL},
    "phi3": {"sliding_window": 13, "original_max_position_embeddings": 32, "rope_parameters": LONG},
}
TEXT = list((HERE / "parity" / "text.txt").read_bytes())
PROMPT = torch.tensor([TEXT[:27]])


def load(folder: Path) -> PreTrainedModel:
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")  # the others ignore a soft cap


def adapted_losses(folder: Path) -> list[float]:
    """Steps of LoRA on examples of uneven length, each of which a fresh model takes alone."""
    model = get_peft_model(load(folder), LoraConfig(r=3, lora_alpha=6, target_modules="all-linear"))
    params = [p for p in model.parameters() if p.requires_grad]
    with torch.no_grad():
        for p in params:
            p.copy_(0.2 * torch.arange(p.numel()).sin().view_as(p))
    optimizer, losses = torch.optim.AdamW(params, lr=0.003, weight_decay=0), []
    for step in range(20):
        examples = [torch.tensor(TEXT[7 * step + n :][: n + 1]) for n in (5, 41, 18)]
        loss = torch.stack([F.cross_entropy(model(ids[None, :-1]).logits[0], ids[1:], reduction="sum") for ids in examples]).sum() / 64
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def greedy(model: PreTrainedModel) -> list[int]:
    if model.config.model_type != "phi3":
        return model.generate(PROMPT, do_sample=False, max_new_tokens=40, eos_token_id=None)[0, PROMPT.shape[1] :].tolist()
    ids = PROMPT  # its generate means to compute the cache again past the original positions, but then passes only the last token
    for _ in range(40):
        ids = torch.cat([ids, model(ids).logits[:, -1:].argmax(-1)], 1)
    return ids[0, PROMPT.shape[1] :].tolist()


def write(family: str) -> dict[str, object]:
    torch.manual_seed(0)
    folder, model = HERE / "families" / family, AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **SIZES | FAMILIES[family]))
    with torch.no_grad():
        for param in model.parameters():
            param += 0.3 * torch.randn_like(param)
    model.bfloat16().save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    run = reference.load_config(str(HERE / "parity" / "run.yaml"), [f"model.from={folder}", f"data.train={HERE / 'parity' / 'text.txt'}"])
    run["model"]["config"] = {"attn_implementation": "eager"}
    records = reference.train(run, compiled=False)
    golden = {"logits": load(folder)(PROMPT).logits[0, -1, :16].tolist(), "greedy": greedy(load(folder)), "adapted": adapted_losses(folder)}
    return golden | {key: [r[key] for r in records] for key in ("loss", "grad_norm")}


def check(saved: Path) -> None:
    long = torch.tensor([TEXT[:60]])
    for family in FAMILIES:
        report = AutoModelForCausalLM.from_pretrained(saved / family, output_loading_info=True)[1]
        assert not any(report.values()), (family, report)
        assert torch.equal(load(saved / family)(long).logits, load(HERE / "families" / family)(long).logits), family
        print(family, "loads whole")


if __name__ == "__main__":
    if sys.argv[1:]:
        check(Path(sys.argv[1]))
    else:
        (HERE / "families" / "golden.json").write_text(json.dumps({family: write(family) for family in FAMILIES}) + "\n")
