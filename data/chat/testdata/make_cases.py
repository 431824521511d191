#!/usr/bin/env python3
"""Writes what transformers makes of some conversations under the real chat templates that TRL ships.

    make_cases.py FOLDER     then test with SCREE_TEST_CHATS=FOLDER

It needs transformers, jinja2, the files of trl, and the hub. Each template gets SmolLM2's tokenizer, with its own special tokens.
"""

import json
import re
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerFast

TEMPLATES = "llama3 llama3_1 llama3_2 qwen2_5 qwen3 qwen3_instruct_2507 mistral mistral_v2 mistral_v3 gemma gemma3 phi3 phi3_5 phi4 smollm2".split()
SCHEMA = {"type": "object", "properties": {"zone": {"type": "string", "description": "<a> & é"}, "gain": {"type": "number", "default": 1.0}}, "required": []}
TOOLS = [{"type": "function", "function": {"name": "slope", "description": 'Its "angle".', "parameters": SCHEMA}}]
CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "slope", "arguments": {"zone": "Nörd", "gain": 2.50, "all": [True, None, 3, 1e-7]}}}


def turns(*texts: str) -> list[dict[str, Any]]:
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


SYSTEM = [{"role": "system", "content": "Be brief."}]
CALLING = [{"role": "assistant", "content": "", "tool_calls": [CALL]}, {"role": "tool", "content": "34", "tool_call_id": "abcdefghi"}]
CHATS: list[dict[str, Any]] = [
    {"messages": turns("What is scree?", "Loose rock.")},
    {"messages": SYSTEM + turns(" Why? ", "Frost. ", "Loose rock.\n", "\nLoose rock.", "{{ 1 }} 石", "assistant\nYes")},
    {"messages": turns("One?", "<think>\nCount.\n</think>\n\nOne.", "Two?", "<think>\nAgain.\n</think>\n\nTwo.")},
    {"messages": turns("How steep?") + CALLING + turns("", "It is 34 degrees.")[1:], "tools": TOOLS},
    {"messages": SYSTEM + turns("Hello.", "Hello.", "How steep?") + CALLING + turns("", "34.", "Thanks.", "Welcome.")[1:], "tools": TOOLS},
]


def cases_of(name: str, folder: Path) -> list[dict[str, Any]]:
    shipped = Path(str(distribution("trl").locate_file("trl/chat_templates")))
    source, training = (shipped / f"{name}.jinja").read_text(), shipped / f"{name}_training.jinja"
    tokenizer = PreTrainedTokenizerFast.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", bos_token="<s>", eos_token="</s>")
    tokenizer.add_tokens(sorted(set(re.findall(r"<\|\w+\|>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]", source))), special_tokens=True)
    tokenizer.chat_template = source
    tokenizer.save_pretrained(folder / name)
    cases = []
    for chat in CHATS:
        options = {"conversation": chat["messages"], "tools": chat.get("tools")}
        try:
            case = {"text": tokenizer.apply_chat_template(**options, tokenize=False), "ids": tokenizer.apply_chat_template(**options)["input_ids"]}
        except Exception:  # the template refuses it, and so must we
            cases.append(chat)
            continue
        case["prompt"] = tokenizer.apply_chat_template(chat["messages"][:-1], tools=chat.get("tools"), add_generation_prompt=True)["input_ids"]
        if training.exists():
            marked = tokenizer.apply_chat_template(**options, chat_template=training.read_text(), return_assistant_tokens_mask=True)
            if marked["input_ids"] == case["ids"]:  # for some chats, TRL's variant renders other text
                case["mask"] = marked["assistant_masks"]
        cases.append(chat | case)
    return cases


if __name__ == "__main__":
    output = Path(sys.argv[1])
    (output / "chats.json").write_text(json.dumps({name: cases_of(name, output) for name in TEMPLATES}))
