#!/usr/bin/env python3
"""predictions.py TRAIN [IMAGE]... prints how far predict is from transformers and sentence-transformers, with real weights.

It fails if a score or an embedding is 1e-4 away, or a label differs. Without images it takes scikit-learn's two photographs.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.datasets
import transformers
from sentence_transformers import SentenceTransformer

ROOT = Path(__file__).resolve().parent.parent
TEXTS = [line for line in (ROOT / "docs" / "architecture.md").read_text().splitlines() if line][::6]
TEXTS += ["I loved it.", "  Dull, and far too LONG \n", "Zürich lies north of the Alps, says the Swiss Alpine Club 🏔", "山の小屋", " ".join(TEXTS)]
EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
]


def ours(model: str, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        print(*map(json.dumps, rows), sep="\n", file=file, flush=True)
        return [json.loads(line) for line in subprocess.check_output([sys.argv[1], "predict", "-model", model, "-data", file.name]).splitlines()]


def classes(kind: str, model: str, rows: list[dict[str, Any]], **options: bool | str) -> tuple[float, bool]:
    pipe, gap, same = transformers.pipeline(kind, model), 0.0, True
    for row, line in zip(rows, ours(model, rows), strict=True):
        best = pipe(row.get("image", row), top_k=1, **options)[0]
        label = f"LABEL_{list(pipe.model.config.id2label.values()).index(best['label'])}" if model.startswith("timm/") else best["label"]
        gap, same = max(gap, abs(best["score"] - line["scores"][label])), same and label == line["label"]
    return gap, same


def tags(model: str) -> tuple[float, bool]:
    pipe, rows, same = transformers.pipeline("token-classification", model), [{"tokens": text.split()} for text in TEXTS[:-1]], True
    for row, line in zip(rows, ours(model, rows), strict=True):
        words = pipe.tokenizer(row["tokens"], is_split_into_words=True).word_ids()
        by_token = {entity["index"]: entity["entity"] for entity in pipe([row["tokens"]], is_split_into_words=True, ignore_labels=[])[0]}
        same = same and [by_token[words.index(word)] for word in range(len(row["tokens"]))] == line["tags"]
    return 0, same


def main() -> None:
    texts, pairs = [{"text": text} for text in TEXTS], [{"text": "How is a plan cached?", "text_pair": text} for text in TEXTS]
    images = [
        {"image": str(Path(path).resolve())} for path in sys.argv[2:] or sorted(map(str, (Path(sklearn.datasets.__file__).parent / "images").glob("*.jpg")))
    ]
    sentiment, reranker = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "cross-encoder/ms-marco-MiniLM-L6-v2"
    results = {sentiment: classes("text-classification", sentiment, texts, truncation=True)}
    results[reranker] = classes("text-classification", reranker, pairs, truncation=True, function_to_apply="none")  # it asks for its logit
    results["dslim/bert-base-NER"] = tags("dslim/bert-base-NER")
    for name in EMBEDDERS:
        results[name] = np.abs(SentenceTransformer(name).encode(TEXTS, batch_size=1) - [line["embedding"] for line in ours(name, texts)]).max(), True
    pictured = {name: classes("image-classification", name, images) for name in ("google/vit-base-patch16-224", "microsoft/resnet-50", "timm/resnet18.a1_in1k")}
    for name, (gap, same) in (results | pictured).items():
        print(f"{name}: within {gap:.1e}" + ("" if same else ", and a label differs"))
    sys.exit(not all(gap < 1e-4 and same for gap, same in results.values()) or not all(same for _, same in pictured.values()))


if __name__ == "__main__":
    main()
