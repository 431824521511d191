#!/usr/bin/env python3
"""Times a training step of scree and of PyTorch, in turn, on this machine.

    bench/compare.py [--rounds N] [--compile] [--train PATH] [ROW ...]

Each round runs each side in a process of its own and takes the median of its
steps after two of warm-up. The table gives the median of the rounds and their
range. Needs Go, and torch, transformers, peft and pyyaml.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NO_DROPOUT = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
GPT2 = {"from": "openai-community/gpt2", "config": NO_DROPOUT}
SMALL = {"type": "gpt2", "config": {"n_layer": 4, "n_head": 4, "n_embd": 128, "n_positions": 64, "vocab_size": 256} | NO_DROPOUT}
UNTRAINED = {"type": "gpt2", "config": {"vocab_size": 50257} | NO_DROPOUT}
WARM_UP = 2


@dataclass
class Row:
    model: Mapping[str, object]
    batch: int
    length: int
    steps: int
    device: str = "cpu"
    precision: str = "f32"


ROWS = {
    "gpt2-4x256": Row(GPT2, 4, 256, 5),
    "gpt2-4x64": Row(GPT2, 4, 64, 8),
    "gpt2-1x1024": Row(GPT2, 1, 1024, 5),
    "gpt2-lora-4x256": Row(GPT2 | {"lora": {"rank": 8, "alpha": 16, "targets": ["c_attn"]}}, 4, 256, 5),
    "llama-4x256": Row({"from": "HuggingFaceTB/SmolLM2-135M-Instruct"}, 4, 256, 5),
    "small-12x64": Row(SMALL, 12, 64, 60),
    "cuda-16x1024": Row(UNTRAINED, 16, 1024, 30, "cuda", "bf16"),
}


@dataclass
class Result:
    step_ms: float
    peak_mib: float


def measure(command: list[str], row: Row) -> Result:
    # These make some OpenBLAS builds safe, but slow a current one.
    environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = {
            "model": row.model,
            "data": {"train": str(ROOT / "docs" / "architecture.md"), "seq_len": row.length, "shuffle": False},
            "train": {"steps": row.steps, "batch_size": row.batch, "device": row.device, "precision": row.precision},
            "optimizer": {"lr": 0.0001},
            "output": str(folder / "run"),
        } | ({} if "from" in row.model else {"tokenizer": "bytes"})
        (folder / "run.yaml").write_text(json.dumps(config))
        with (folder / "log").open("w") as log:
            process = subprocess.Popen([*command, "-config", str(folder / "run.yaml")], env=environment, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"{' '.join(command)} failed:\n{(folder / 'log').read_text()}")
        records = [json.loads(line) for line in (folder / "run" / "metrics.jsonl").read_text().splitlines()]
    units_per_mib = 1 << 20 if sys.platform == "darwin" else 1 << 10
    return Result(statistics.median(r["step_ms"] for r in records[WARM_UP:]), usage.ru_maxrss / units_per_mib)


def spread(values: list[float], digits: int) -> str:
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; default all on the CPU")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="also run torch.compile, and compare with the faster")
    parser.add_argument("--train", help="a built train command; by default one is built")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"unknown rows {sorted(unknown)}")

    reference = [sys.executable, str(ROOT / "bench" / "reference.py")]
    peers = [reference, [*reference, "-compile"]] if args.compile else [reference]
    with tempfile.TemporaryDirectory() as folder:
        train = args.train or str(Path(folder) / "train")
        if not args.train:
            subprocess.run(["go", "build", "-o", train, "./cmd/train"], cwd=ROOT, check=True)
        print("| Work | scree, ms | PyTorch, ms | Speed-up | scree, MiB | PyTorch, MiB |\n|---|---|---|---|---|---|")
        for name in args.rows or [name for name, row in ROWS.items() if row.device == "cpu"]:
            ours, theirs = [], []
            for _ in range(args.rounds):
                ours.append(measure([train], ROWS[name]))
                results = [measure(peer, ROWS[name]) for peer in peers]
                theirs.append(min(results, key=lambda r: r.step_ms))
                times = zip(["scree", "eager", "compiled"], [ours[-1], *results], strict=False)
                print(name, *(f"{side} {r.step_ms:.1f} ms" for side, r in times), sep="  ", file=sys.stderr)
            cells = [spread([r.step_ms for r in side], 0) for side in (ours, theirs)]
            cells.append(spread([b.step_ms / a.step_ms for a, b in zip(ours, theirs, strict=True)], 2))
            cells += [f"{max(r.peak_mib for r in side):.0f}" for side in (ours, theirs)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
