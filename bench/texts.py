#!/usr/bin/env python3
"""texts.py TRAIN CLIP IMAGE checks that predict gives transformers' texts with real weights, greedy and by beam search.

CLIP is a WAV of speech at 16 kHz.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import soundfile
import torch
from PIL import Image
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoModelForSeq2SeqLM, AutoModelForSpeechSeq2Seq, AutoProcessor

ARTICLE = (
    "The hut above the pass reopened on Friday after a winter of repairs. A rockfall in November had torn off part of its roof and buried the water pipe under "
    "scree. Volunteers carried up timber for six weekends. The warden expects about four thousand guests this summer, and asks that they book ahead."
)
QUESTION = [{"role": "user", "content": "Why do stones slide down a slope?"}]


def compare(name: str, row: dict[str, Any], beams: int, most: int) -> bool:
    processor = AutoProcessor.from_pretrained(name)
    if "audio" in row:
        kind, inputs = AutoModelForSpeechSeq2Seq, processor(soundfile.read(row["audio"])[0], sampling_rate=16000, return_tensors="pt")
    elif "image" in row:
        parts = [{"type": "image"}, {"type": "text", "text": row["prompt"]}]
        text = processor.apply_chat_template([{"role": "user", "content": parts}], add_generation_prompt=True)
        kind, inputs = AutoModelForImageTextToText, processor(images=Image.open(row["image"]), text=text, return_tensors="pt")
    elif "source" in row:
        kind, inputs = AutoModelForSeq2SeqLM, processor(row["source"], return_tensors="pt")
    else:
        kind, inputs = AutoModelForCausalLM, processor.apply_chat_template(row["messages"], add_generation_prompt=True, return_tensors="pt")
    ids = kind.from_pretrained(name, dtype=torch.float32).generate(**inputs, do_sample=False, num_beams=beams, max_new_tokens=most)[0]
    start = inputs["input_ids"].shape[1] if "messages" in row or "image" in row else 0
    theirs = processor.decode(ids[start:], skip_special_tokens=True, clean_up_tokenization_spaces=False)
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "row.jsonl").write_text(json.dumps(row))
        command = [sys.argv[1], "predict", "-model", name, "-data", f"{folder}/row.jsonl", "-beams", str(beams), "-max-tokens", str(most)]
        (ours,) = (text for field, text in json.loads(subprocess.check_output(command)).items() if field != "file")
    print(name, beams, *({ours.strip(), theirs.strip()}), sep="\n  ")
    return bool(ours.strip() == theirs.strip())


CASES: list[tuple[str, dict[str, Any], int, int]] = [
    *(("google/flan-t5-small", {"source": "summarize: " + ARTICLE}, beams, 40) for beams in (1, 4)),
    *(("facebook/bart-large-cnn", {"source": ARTICLE}, beams, 70) for beams in (1, 4)),
    ("openai/whisper-tiny", {"audio": str(Path(sys.argv[2]).absolute())}, 1, 60),
    ("HuggingFaceTB/SmolVLM-256M-Instruct", {"image": str(Path(sys.argv[3]).absolute()), "prompt": "What does it say?"}, 1, 30),
    ("ibm-granite/granite-3.1-1b-a400m-instruct", {"messages": QUESTION}, 1, 40),
]
sys.exit(not all([compare(*case) for case in CASES]))
