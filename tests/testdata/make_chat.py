#!/usr/bin/env python3
"""Writes a small chat tokenizer, some chats and peft adapters, and the steps that transformers, peft and TRL take on them.

With a folder, it checks instead that peft gives the adapters that TestAdapters saved there (SCREE_TEST_SAVED) the logits of their merged models.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerFast
from trl import DPOConfig, DPOTrainer

HERE = Path(__file__).parent
CHAT, BASE = HERE / "chat", HERE / "families" / "qwen3"  # whose head is tied
TEMPLATE = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}a:{% endif %}"
ROWS = [("Name it.", "", "Scree"), ("Add", "2 and 3", "5"), ("How steep is it?", "", "34 degrees, or so"), ("Why", "frost", "Ice"), ("Hi", "", "Hello")]
QUESTIONS = [question + (f"\n\n{more}" if more else "") for question, more, _ in ROWS]
CHATS = [[{"role": "user", "content": question}, {"role": "assistant", "content": row[2]}] for question, row in zip(QUESTIONS, ROWS, strict=True)]
ADAPTERS: dict[str, dict[str, Any]] = {
    "dora": {"use_dora": True, "use_rslora": True, "target_modules": "all-linear"},
    "patterns": {"target_modules": r".*\.[01]\..*(q|up)_proj", "rank_pattern": {"1.mlp.up_proj": 1}, "alpha_pattern": {"q_.*": 1}},
    "layers": {"target_modules": ["v_proj", "absent"], "layers_to_transform": [0, 2], "modules_to_save": ["lm_head", "q_norm"]},
    "head": {"target_modules": ["lm_head", "k_proj"]},
}


def make_tokenizer() -> PreTrainedTokenizerFast:
    unprintable = [b for b in range(256) if b <= 0x20 or 0x7F <= b <= 0xA0 or b == 0xAD]
    inner = Tokenizer(models.BPE({chr(256 + unprintable.index(b) if b in unprintable else b): b for b in range(256)}, []))
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(False, use_regex=False), decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<|end|>", pad_token="<|end|>", chat_template=TEMPLATE)


def load(folder: Path = BASE) -> PreTrainedModel:
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def steps(model: torch.nn.Module, tokenizer: PreTrainedTokenizerFast) -> dict[str, list[float]]:
    """Two epochs in batches of three, with a warm-up of two steps."""
    params = [p for p in model.parameters() if p.requires_grad]
    optimizer, series = torch.optim.AdamW(params, weight_decay=0), []
    for step, batch in enumerate([CHATS[:3], CHATS[3:]] * 2):
        losses = []
        for chat in batch:
            ids = torch.tensor(tokenizer.apply_chat_template(chat)["input_ids"])
            prompt = len(tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True)["input_ids"])
            losses.append(F.cross_entropy(model(ids[None]).logits[0, prompt - 1 : -1], ids[prompt:], reduction="none"))
        (loss := torch.cat(losses).mean()).backward()
        series.append((loss.item(), torch.nn.utils.clip_grad_norm_(params, 1).item()))
        optimizer.param_groups[0]["lr"] = 0.01 * min((step + 1) / 2, 1)
        optimizer.step()
        optimizer.zero_grad()
    return {"loss": [loss for loss, _ in series], "grad_norm": [norm for _, norm in series]}


def dpo(tokenizer: PreTrainedTokenizerFast) -> dict[str, list[float]]:
    rows = [{"prompt": chat[:1], "chosen": chat[1:], "rejected": CHATS[i - 1][1:]} for i, chat in enumerate(CHATS)]
    (CHAT / "preferences.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with tempfile.TemporaryDirectory() as output:
        config = DPOConfig(
            output, beta=0.3, max_steps=5, per_device_train_batch_size=5, learning_rate=0.002, lr_scheduler_type="constant", logging_steps=1,
            bf16=False, use_cpu=True, report_to=[], save_strategy="no",
        )  # fmt: skip
        trainer = DPOTrainer(load(), load(), args=config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
        trainer.train()
    names = {"loss": "loss", "grad_norm": "grad_norm", "reward_chosen": "rewards/chosen", "reward_margin": "rewards/margins"}
    return {ours: [line[theirs] for line in trainer.state.log_history[:5]] for ours, theirs in names.items()}


def write() -> None:
    shutil.rmtree(CHAT, ignore_errors=True)
    (tokenizer := make_tokenizer()).save_pretrained(CHAT / "tokenizer")
    (CHAT / "alpaca.json").write_text(json.dumps([dict(zip(("instruction", "input", "output"), row, strict=True)) for row in ROWS]) + "\n")
    Dataset.from_dict({"messages": CHATS}).to_parquet(CHAT / "messages.parquet")
    golden: dict[str, object] = {"full": steps(load(), tokenizer), "dpo": dpo(tokenizer)}
    for name, options in ADAPTERS.items():
        torch.manual_seed(0)
        model = get_peft_model(load(), LoraConfig(r=2, lora_alpha=3, init_lora_weights=False, **options))
        model.peft_config["default"].base_model_name_or_path = "../../families/qwen3"
        model.save_pretrained(CHAT / name, save_embedding_layers=name == "head")
        (CHAT / name / "README.md").unlink()
        golden[name] = steps(model, tokenizer)
    prompts = [torch.tensor([tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True)["input_ids"]]) for chat in CHATS]
    answers = [load().generate(ids, do_sample=False, max_new_tokens=12, repetition_penalty=3.0, eos_token_id=256)[0, ids.shape[1] :] for ids in prompts]
    (CHAT / "golden.json").write_text(json.dumps({"runs": golden, "answers": tokenizer.batch_decode(answers, skip_special_tokens=True)}) + "\n")


def check(saved: Path) -> None:
    ids = torch.arange(60, 90)[None]
    for name in ADAPTERS:
        adapted = PeftModel.from_pretrained(load(), saved / name / "adapter")
        torch.testing.assert_close(adapted(ids).logits, load(saved / name / "model")(ids).logits, atol=1e-4, rtol=0)
        print(name, "loads in peft")


if __name__ == "__main__":
    check(Path(sys.argv[1])) if sys.argv[1:] else write()
