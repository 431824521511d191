#!/usr/bin/env python3
"""Writes parity/uneven.json: the metrics of transformers when it takes each of parity/pairs.jsonl alone."""

import json
import os
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS.parent / "bench"))

import reference  # noqa: E402

PAIRS = ["data.train=testdata/parity/pairs.jsonl", "data.seq_len=40", "train.steps=8", "train.batch_size=4"]
RUNS = {
    "gpt2": PAIRS,
    "llama": [*PAIRS, "model.from=../models/llama/testdata/model", "train.batch_size=3", "train.grad_accum=2"],
}


def main() -> None:
    os.chdir(TESTS)
    runs = {}
    for name, overrides in RUNS.items():
        records = reference.train(reference.load_config("testdata/parity/run.yaml", overrides), compiled=False, layout="alone")
        runs[name] = {"set": overrides} | {key: [r[key] for r in records] for key in ("loss", "grad_norm")}
    Path("testdata/parity/uneven.json").write_text(json.dumps(runs) + "\n")


if __name__ == "__main__":
    main()
