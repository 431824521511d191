#!/usr/bin/env python3
"""Writes what transformers makes of some conversations under every chat template that TRL ships.

    make_cases.py FOLDER     then test with SCREE_TEST_CHATS=FOLDER

It needs transformers, jinja2, the files of trl, and the hub. Each template gets a tokenizer of bytes, with its own special tokens.
"""

import copy
import json
import re
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

Message = dict[str, Any]

SHIPPED = Path(str(distribution("trl").locate_file("trl/chat_templates")))
SPECIAL = re.compile(r"<\|[\w:]+\|?>|<\w+\|>|<｜[^｜\s]+｜>|<\w+_of_\w+>|\[/?[A-Z_]{4,}\]|</?assistant>")
# For these, TRL's masks are compared too. Its others differ from each other in whether a turn's header is scored.
MASKED = "llama3 llama3_1 llama3_2 qwen2_5 qwen3 qwen3_instruct_2507 mistral mistral_v3 gemma gemma3 phi3 phi3_5 phi4 smollm2".split()
SCHEMA = {
    "type": "object",
    "properties": {"zone": {"type": "string", "description": "<a> & é"}, "gain": {"type": "number", "description": "g", "default": 1.0}},
    "required": [],
}
TOOLS = [{"type": "function", "function": {"name": "slope", "description": 'Its "angle".', "parameters": SCHEMA}}]
CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "slope", "arguments": {"zone": "Nörd", "gain": 2.50, "all": [True, None, 3, 1e-7]}}}


def turns(*texts: str) -> list[Message]:
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


SYSTEM = [{"role": "system", "content": "Be brief."}]
CALLING = [{"role": "assistant", "content": "", "tool_calls": [CALL]}, {"role": "tool", "content": "Measured 34", "tool_call_id": "abcdefghi"}]
CHATS: list[dict[str, Any]] = [
    {"messages": turns("What is scree?", "Loose rock.", "Where is it?", "Below cliffs.")},
    {"messages": SYSTEM + turns(" Why? ", "Frost. ", "Really?\n", "\nIndeed.", "{{ 1 }} 石", "assistant\nYes")},
    {"messages": turns("One?", "<think>\nCount.\n</think>\n\nFirst.", "Two?", "<think>\nAgain.\n</think>\n\nSecond.")},
    {"messages": turns("How steep?") + CALLING + turns("", "It is steep.")[1:], "tools": TOOLS},
    {"messages": SYSTEM + turns("Hello?", "Good day.", "How steep?") + CALLING + turns("", "Very.", "Thanks!", "Welcome.")[1:], "tools": TOOLS},
]


def tokenizer_for(source: str) -> PreTrainedTokenizerFast:
    backend = Tokenizer(models.BPE({char: i for i, char in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=source)
    tokenizer.add_tokens(sorted(set(SPECIAL.findall(source))), special_tokens=True)
    return tokenizer


def rewritten(messages: list[Message], parts: bool, null_content: bool, text_arguments: bool) -> list[Message]:
    """Gives messages one of the forms that some templates need."""
    messages = copy.deepcopy(messages)
    for message in messages:
        if parts:
            message["content"] = [{"type": "text", "text": message["content"]}]
        for call in message.get("tool_calls", []):
            if null_content:
                message["content"] = None
            if text_arguments:
                call["function"]["arguments"] = json.dumps(call["function"]["arguments"], ensure_ascii=False)
    return messages


def first_form(tokenizer: PreTrainedTokenizerFast, chat: dict[str, Any]) -> list[Message] | None:
    """Returns the messages in the first form of which the template leaves nothing out."""
    wanted = [m["content"].split("</think>")[-1].strip() for m in chat["messages"]] + ["Nörd"] * ("tools" in chat)
    for form in range(8):
        messages = rewritten(chat["messages"], form >= 4, form % 2 == 1, form % 4 >= 2)
        try:
            text = tokenizer.apply_chat_template(messages, tools=chat.get("tools"), tokenize=False)
        except Exception:
            continue
        if all(part in text or json.dumps(part)[1:-1] in text for part in wanted) and "'type': 'text'" not in text:
            return messages
    return None


def cases_of(path: Path, folder: Path) -> list[dict[str, Any]]:
    tokenizer = tokenizer_for(path.read_text())
    tokenizer.save_pretrained(folder / path.stem)
    cases = []
    for chat in CHATS:
        messages, tools = first_form(tokenizer, chat), chat.get("tools")
        if messages is None:  # the template refuses it or leaves some of it out, so we must refuse it
            cases.append(chat)
            continue
        case = {
            "text": tokenizer.apply_chat_template(messages, tools=tools, tokenize=False),
            "ids": tokenizer.apply_chat_template(messages, tools=tools)["input_ids"],
            "prompt": tokenizer.apply_chat_template(messages[:-1], tools=tools, add_generation_prompt=True)["input_ids"],
        }
        if path.stem in MASKED:
            training = (SHIPPED / f"{path.stem}_training.jinja").read_text()
            marked = tokenizer.apply_chat_template(messages, tools=tools, chat_template=training, return_assistant_tokens_mask=True)
            if marked["input_ids"] == case["ids"]:  # for some chats, TRL's variant renders other text
                case["mask"] = marked["assistant_masks"]
        cases.append(chat | case)
    return cases


if __name__ == "__main__":
    output = Path(sys.argv[1])
    (output / "chats.json").write_text(json.dumps({path.stem: cases_of(path, output) for path in sorted(SHIPPED.glob("*.jinja"))}))
