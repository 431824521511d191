#!/usr/bin/env python3
"""Writes rows for KTO, and the steps that TRL's KTOTrainer takes on them. It uses the model and the adapter of make_chat.py."""

import json
import tempfile
from typing import Any
from unittest.mock import patch

import torch
from datasets import Dataset
from make_chat import CHAT, CHATS, HERE, ROWS, TEMPLATE, load, make_tokenizer
from peft import PeftModel
from trl import KTOConfig, KTOTrainer

KTO = HERE / "kto"
# As in most real templates, a line break follows the token that ends a turn.
WITH_BREAKS = TEMPLATE.replace("<|end|>", "<|end|>{{ '\\n' }}")


def steps(model: torch.nn.Module, rows: list[dict[str, Any]], **options: float) -> dict[str, list[float]]:
    tokenizer = make_tokenizer()
    tokenizer.chat_template = WITH_BREAKS
    with tempfile.TemporaryDirectory() as output, patch.object(Dataset, "shuffle", lambda rows, seed: rows):  # so that both take the rows in order
        config = KTOConfig(
            output, max_steps=6, per_device_train_batch_size=4, learning_rate=0.002, lr_scheduler_type="constant", logging_steps=1,
            bf16=False, use_cpu=True, report_to=[], save_strategy="no", **options,
        )  # fmt: skip
        reference = None if isinstance(model, PeftModel) else load()
        trainer = KTOTrainer(model, reference, args=config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
        trainer.train()
    return {name: [line[name] for line in trainer.state.log_history[:6]] for name in ("loss", "grad_norm", "kl")}


def main() -> None:
    KTO.mkdir(exist_ok=True)
    (KTO / "template.jinja").write_text(WITH_BREAKS)
    pairs = [(i % 5, i * 2 % 5 if i % 3 == 2 else i % 5) for i in range(10)]
    chats = [{"prompt": CHATS[i][:1], "completion": CHATS[j][1:], "label": i == j} for i, j in pairs]
    texts = [{"prompt": ROWS[i][0], "completion": " " + ROWS[j][2], "label": i == j} for i, j in pairs[:8]]
    for name, rows in {"chats": chats, "texts": texts}.items():
        (KTO / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    golden = {
        "full": steps(load(), chats),
        "lora": steps(PeftModel.from_pretrained(load(), CHAT / "patterns", is_trainable=True), chats, beta=0.5),
        "texts": steps(load(), texts, undesirable_weight=2.0, gradient_accumulation_steps=2),
    }
    (KTO / "golden.json").write_text(json.dumps(golden) + "\n")


if __name__ == "__main__":
    main()
