#!/usr/bin/env python3
"""Checks scree against PyTorch and transformers on a real model.

    bench/parity.py [--model NAME] [--steps N] [--seq-len N] TEXT

Compares the token ids of TEXT and of Go's net/http source, the loss and gradient
norm of each step of a fine-tune on TEXT (to PyTorch's float64, since its float32
softmax is less exact than ours), and the logits and greedy text of the
model that it writes. Then checks that peft, given a LoRA run's adapter, has the
logits of its merged model. Needs Go, and torch, transformers, peft and pyyaml.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import reference
import torch
import torch.nn.functional as F
from peft import PeftModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

ROOT = Path(__file__).resolve().parent.parent
PROMPTS = ["The quickest way down a mountain is", "func main() {\n"]


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.decode()


def check(what: str, difference: float, bound: float = 0) -> bool:
    print(f"{'ok  ' if difference <= bound else 'FAIL'} {what}: {difference:.2g} (at most {bound})", flush=True)
    return difference <= bound


def check_tokens(train: Path, model: str, text: Path) -> bool:
    ours = [int(token) for token in output(train, "tokenize", "-tokenizer", model, text).split()]
    # AutoTokenizer may build its pipeline from tokenizer_class, and not from tokenizer.json.
    theirs = PreTrainedTokenizerFast.from_pretrained(model)(text.read_text(encoding="utf-8-sig"), verbose=False)["input_ids"]
    return check(f"{len(theirs)} token ids of {text.name} differ", ours != theirs)


def check_steps(train: Path, config_path: Path, run: Path) -> bool:
    output(train, "-config", config_path)
    ours = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    pairs = list(zip(ours, reference.train(reference.load_config(str(config_path), ["train.precision=f64"]), compiled=False), strict=True))
    gaps = {key: max(abs(a[key] / b[key] - 1) for a, b in pairs) for key in ("loss", "grad_norm")}
    return all([check(f"{key}, relative, worst of {len(pairs)} steps", gap, 1e-3) for key, gap in gaps.items()])


def check_saved(train: Path, folder: Path, scratch: Path) -> bool:
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    passed = [check("missing, unexpected or mismatched keys", sum(len(keys) for keys in report.values()))]
    for prompt in PROMPTS:
        ids = torch.tensor([tokenizer(prompt)["input_ids"]])
        theirs = tokenizer.decode(model.generate(ids, do_sample=False, max_new_tokens=30)[0], skip_special_tokens=True)
        ours = output(train, "generate", "-model", folder, "-prompt", prompt, "-temperature", "0", "-max-tokens", "30")
        passed.append(check("greedy text differs", ours != theirs + "\n"))
        dumped = output("go", "run", "./bench/logits", str(folder), *map(str, ids[0].tolist()))
        logits = model(ids).logits.flatten().detach()
        passed.append(check("logits, relative to the largest", float((torch.tensor(json.loads(dumped)) - logits).abs().max() / logits.abs().max()), 1e-5))
    scratch.write_text(" ".join(PROMPTS))
    ids = torch.tensor(tokenizer(scratch.read_text())["input_ids"])
    loss = json.loads(output(train, "eval", "-model", folder, "-data", scratch, "-seq-len", str(len(ids) - 1), "-json"))["loss"]
    passed.append(check("eval loss, relative", abs(loss / F.cross_entropy(model(ids[None, :-1]).logits[0], ids[1:]).item() - 1), 1e-4))
    return all(passed)


def check_adapter(train: Path, base: str, config_path: Path, run: Path, targets: str) -> bool:
    overrides = [f"output={run}", f"model.lora={{rank: 4, alpha: 12, targets: {targets}}}", "train.steps=2", "data.seq_len=32", "optimizer.lr=0.003"]
    output(train, "-config", config_path, *(part for override in overrides for part in ("-set", override)))
    ids, model = torch.arange(100, 140)[None], AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    with torch.no_grad():
        before, merged = model(ids).logits, AutoModelForCausalLM.from_pretrained(run / "model")(ids).logits
        adapted = PeftModel.from_pretrained(model, run / "adapter")(ids).logits
    return check("peft's logits, relative to what the adapter changes", float((adapted - merged).abs().max() / (before - merged).abs().max()), 1e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--seq-len", type=int, default=256)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder, text = Path(name), args.text.resolve()
        train, source, run = folder / "train", folder / "source.go", folder / "run"
        output("go", "build", "-o", train, "./cmd/train")
        package = Path(output("go", "env", "GOROOT").strip()) / "src" / "net" / "http"
        source.write_bytes(b"".join(path.read_bytes() for path in sorted(package.glob("*.go"))))
        gpt2 = AutoConfig.from_pretrained(args.model).model_type == "gpt2"
        config = {
            "model": {"from": args.model, "config": {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0} if gpt2 else {}},
            "data": {"train": str(text), "seq_len": args.seq_len, "shuffle": False},
            "train": {"steps": args.steps, "batch_size": 4, "device": "cpu", "precision": "f32"},
            "optimizer": {"lr": 0.0001},
            "output": str(run),
        }
        (folder / "run.yaml").write_text(json.dumps(config))
        passed = [
            check_tokens(train, args.model, text),
            check_tokens(train, args.model, source),
            check_steps(train, folder / "run.yaml", run),
            check_saved(train, run / "model", folder / "prompts.txt"),
            check_adapter(train, args.model, folder / "run.yaml", folder / "lora", "[c_attn, c_fc]" if gpt2 else "[q_proj, down_proj]"),
        ]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
