#!/usr/bin/env python3
"""Writes a small byte-level tokenizer, and the ids that Hugging Face's library gives under each pre-tokenizer."""

import json
import random
from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, models, trainers
from tokenizers import pre_tokenizers as pre

HERE = Path(__file__).parent
WORDS = r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def main() -> None:
    rng = random.Random(0)
    texts = [json.loads(line)["text"] for line in (HERE / "gpt2-token-cases.jsonl").read_text().splitlines()]
    # Long runs of few letters make many merges of equal rank, where the leftmost must win.
    texts += ["".join(rng.choice("ab= \n1") * rng.randint(1, 14) for _ in range(12)) for _ in range(25)]
    texts += ["a<|end|><|end|>oftext b<|endoftext|>"]

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=340, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|end|>", "<|end|>of"])
    tokenizer.save(str(HERE / "tokenizer.json"), pretty=False)

    cases = []
    for stage in [
        pre.ByteLevel(add_prefix_space=False),
        pre.ByteLevel(add_prefix_space=True),
        pre.Sequence([pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)]),
        pre.Sequence([pre.Split(Regex(WORDS), "isolated"), pre.ByteLevel(add_prefix_space=False, use_regex=False)]),
    ]:
        tokenizer.pre_tokenizer = stage
        spec = json.loads(tokenizer.to_str())["pre_tokenizer"]
        cases.append({"pre_tokenizer": spec, "ids": [tokenizer.encode(text).ids for text in texts]})
    (HERE / "tokenizer-golden.json").write_text(json.dumps({"texts": texts, "cases": cases}, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
