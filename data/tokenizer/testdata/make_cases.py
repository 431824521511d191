#!/usr/bin/env python3
"""Writes what Hugging Face's tokenizers library makes of seeded random strings, for TestAgainstHuggingFace.

    make_cases.py                              small tokenizers that use every stage, into cases.json beside this script
    make_cases.py FOLDER COUNT [DOCUMENT]...   those and real ones, on COUNT strings and the documents; then test with
                                               SCREE_TEST_TOKENIZERS=FOLDER

The real ones need the hub, sentencepiece, and the vocabularies in dashscope, llama-models and mistral-common.
"""

import base64
import json
import random
import sys
import zlib
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

HUB = [
    "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "google-bert/bert-base-uncased", "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "google-t5/t5-small",
]  # fmt: skip
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = [
    r"a+$", r"^\s*\w", r"[a-z&&[^aeb]]+", r"\b", r"\h{2}+|\R", r"(?<=a|the)\W|(?<!\s)\d", r"(.)\1+", r"(?i)k|[r-t]{2,}?'", r"(?m:.{,3})e\Z", r"\s*",
    r"[[:punct:][:upper:]]++=|\p{^Alpha}{2}?", r"(?x) (a|ab) (?: c | =+ )* # a comment", r"(?>\p{Han}|\p{Lu}\p{M}*)+|[^\x00-\u024f\w]",
    r"\Ae|(?:a?)*b|=(?i)A|B",
]  # fmt: skip
COMMON = "the The THE a an and ab abc b cat can't It's DON'T 'S 'ſ K do not , . ? ! = == 12 2024 3.14 -- _ İ ß ǅ é e\u0301 ﬁ ² ½ ™ ｶﾞ 한글 中文 ▁ Ġ ##".split()
SPECIAL = "<s> </s> <mask> <unk> [CLS] [MASK] [UNK] <|endoftext|> <|im_end|> <|eot_id|> <extra_id_1> <extra_id_10> <0x41> Word word".split()
SPACES = [*[" "] * 12, "  ", "   ", "\n", "\n\n", "\r\n", *"\t\r\v\f\0\x1c\x1d\x7f\x85\xa0\xad\u1680\u180e\u2003\u200b\u200d\u2028\u202f\u3000\ufeff\ufffd"]
BLOCKS = [
    (0x21, 0x7E), (0xA1, 0x24F), (0x300, 0x36F), (0x370, 0x6FF), (0x700, 0x10FF), (0x1100, 0x11FF), (0x1200, 0x33FF), (0x4E00, 0x9FFF), (0xA000, 0xD7FF),
    (0xF900, 0xFFFF), (0x10000, 0x1F2FF), (0x1F300, 0x1FAFF), (0x1F1E6, 0x1F1FF), (0x20000, 0x323AF), (0xE0000, 0xE01EF), (0xE000, 0x10FFFF),
]  # fmt: skip


def random_text(rng: random.Random) -> str:
    def chars(block: tuple[int, int], count: int) -> str:
        first = rng.randint(*block)
        return "".join(chr(min(first + rng.randrange(40), block[1])) for _ in range(count))

    def piece() -> str:
        kind = rng.random()
        if kind < 0.65:
            return rng.choice(COMMON if kind < 0.3 else SPACES if kind < 0.6 else SPECIAL)
        if kind < 0.67:
            return rng.choice("=a1 \u0301") * rng.randint(2, 120)
        return chars(rng.choice(BLOCKS), rng.randint(1, 4)) + (chars((0x300, 0x36F), rng.randint(1, 3)) if kind > 0.95 else "")

    return "".join(piece() for _ in range(rng.randint(0, 14)))


def variant(base: Tokenizer, model: dict[str, Any] | None = None, **stages: object) -> dict[str, Any]:
    tokenizer = Tokenizer.from_str(base.to_str())
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    spec: dict[str, Any] = json.loads(tokenizer.to_str())
    spec["model"] = {key: value for key, value in (spec["model"] | (model or {})).items() if key != "type" or value}
    return spec


def sentencepiece_decoder() -> decoders.Decoder:
    return decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)])


def small_specs() -> Iterator[tuple[str, dict[str, Any]]]:
    def trained(model: models.Model, trainer: trainers.Trainer, stage: pre.PreTokenizer) -> Tokenizer:
        tokenizer = Tokenizer(model)
        tokenizer.pre_tokenizer = stage
        tokenizer.train_from_iterator([" ".join(random.Random(i).choices(COMMON, k=30)) for i in range(30)], trainer)
        tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("[MASK]", rstrip=True), "<extra_id_1>", "<|endoftext|>"])
        tokenizer.add_tokens([AddedToken("Word", normalized=True, single_word=True), AddedToken("<extra", normalized=False)])
        return tokenizer

    common = {"show_progress": False, "special_tokens": ["<unk>", "<s>", "</s>"]}
    some_bytes = common | {"special_tokens": ["<unk>", "<s>", "</s>", *(f"<0x{b:02X}>" for b in range(0x80, 0xE4))]}
    gpt = trained(models.BPE(), trainers.BpeTrainer(vocab_size=300, initial_alphabet=pre.ByteLevel.alphabet(), **common), pre.ByteLevel(False))
    llama = trained(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True), trainers.BpeTrainer(vocab_size=200, **some_bytes), pre.Metaspace())
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    clip = trained(models.BPE(unk_token="<unk>", **affixes), trainers.BpeTrainer(vocab_size=150, **affixes, **common), pre.Whitespace())
    bert = trained(models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer(vocab_size=120, **common), pre.BertPreTokenizer())
    t5 = trained(models.Unigram(), trainers.UnigramTrainer(vocab_size=200, unk_token="<unk>", **some_bytes), pre.Metaspace())
    gpt.decoder, llama.decoder, bert.decoder, t5.decoder = decoders.ByteLevel(), sentencepiece_decoder(), decoders.WordPiece(), decoders.Metaspace()
    llama.post_processor = processors.TemplateProcessing(single="<s> $A", pair="<s> $A <s>:1 $B:1", special_tokens=[("<s>", 1)])
    spell = pre.ByteLevel(False, use_regex=False)

    yield "gpt2", variant(gpt, {"type": None}, post_processor=processors.ByteLevel(trim_offsets=False))
    yield "roberta", variant(gpt, pre_tokenizer=pre.ByteLevel(True), post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 1)))
    yield "digits", variant(gpt, pre_tokenizer=pre.Sequence([pre.Digits(True), pre.ByteLevel(False)]))
    yield "digit runs", variant(gpt, pre_tokenizer=pre.Sequence([pre.Digits(False), pre.Punctuation("merged_with_next"), spell]))
    both = processors.Sequence([processors.ByteLevel(trim_offsets=True), llama.post_processor])
    words = pre.Sequence([pre.Split(Regex(WORDS), "isolated"), spell])
    yield "llama3", variant(gpt, {"ignore_merges": True, "merges": []}, pre_tokenizer=words, post_processor=both)
    for form in (normalizers.NFC, normalizers.NFD, normalizers.NFKC, normalizers.NFKD, normalizers.Lowercase, normalizers.StripAccents, normalizers.Strip):
        yield form.__name__, variant(gpt, normalizer=form())
    yield "replace", variant(gpt, normalizer=normalizers.Sequence([normalizers.Replace(Regex(" {2,}|=+"), "_ "), normalizers.Replace("a", "")]))
    for behavior in ("removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"):
        for invert in (False, True):
            yield f"{behavior} {invert}", variant(gpt, pre_tokenizer=pre.Sequence([pre.Split(Regex(r"[ =]|\d*(?=a)"), behavior, invert), spell]))
    for pattern in PATTERNS:
        yield pattern, variant(gpt, pre_tokenizer=pre.Sequence([pre.Split(Regex(pattern), "isolated"), spell]))
    marks = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    yield "llama2", variant(llama, normalizer=marks, pre_tokenizer=None)
    yield "mistral", variant(llama, pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False))
    yield "unfused", variant(llama, {"fuse_unk": False}, pre_tokenizer=pre.Metaspace(prepend_scheme="never"), decoder=None)
    yield "affixes", variant(clip, decoder=decoders.BPEDecoder())
    yield "bert", variant(bert, {"type": None}, normalizer=normalizers.BertNormalizer(), post_processor=processors.BertProcessing(("</s>", 2), ("<s>", 1)))
    yield "bert cased", variant(bert, normalizer=normalizers.BertNormalizer(lowercase=False))
    yield "unigram", variant(t5, {"type": None}, pre_tokenizer=pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()]))
    yield "unigram bytes", variant(t5, {"byte_fallback": True}, decoder=sentencepiece_decoder())


def merges_of(ranks: dict[str, int]) -> list[tuple[str, str]]:
    halves = ((token[:i], token[i:]) for token in ranks for i in range(1, len(token)))
    return sorted(((a, b) for a, b in halves if a in ranks and b in ranks), key=lambda pair: (ranks[pair[0] + pair[1]], ranks[pair[0]]))


def from_tiktoken(package: str, path: str, pattern: str, special: list[str]) -> Tokenizer:
    unprintable = [b for b in range(256) if b <= 0x20 or 0x7F <= b <= 0xA0 or b == 0xAD]
    spelling = {b: 256 + i for i, b in enumerate(unprintable)}
    rows = (line.split() for line in distribution(package).locate_file(path).read_text().splitlines())
    ranks = {base64.b64decode(token).decode("latin-1").translate(spelling): int(rank) for token, rank in rows}
    tokenizer = Tokenizer(models.BPE(ranks, merges_of(ranks), ignore_merges=package == "llama-models"))
    tokenizer.pre_tokenizer = pre.Sequence([pre.Split(Regex(pattern), "isolated"), pre.ByteLevel(False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(special)
    return tokenizer


def real_specs() -> Iterator[tuple[str, dict[str, Any]]]:
    from huggingface_hub import hf_hub_download
    from sentencepiece import SentencePieceProcessor

    for name in HUB:
        yield name, json.loads(Path(hf_hub_download(name, "tokenizer.json")).read_text())
    qwen = from_tiktoken("dashscope", "dashscope/resources/qwen.tiktoken", WORDS.replace("{1,3}", ""), ["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    yield "Qwen", variant(qwen, normalizer=normalizers.NFC())
    llama = from_tiktoken("llama-models", "llama_models/llama3/tokenizer.model", WORDS, ["<|begin_of_text|>", "<|eot_id|>"])
    yield "Llama 3", variant(llama, post_processor=processors.TemplateProcessing(single="<b> $A", pair="<b> $A <b>:1 $B:1", special_tokens=[("<b>", 128000)]))
    pieces = SentencePieceProcessor(str(distribution("mistral-common").locate_file("mistral_common/data/mistral_instruct_tokenizer_240323.model.v3")))
    ids = {pieces.id_to_piece(i): i for i in range(pieces.vocab_size())}
    by_score = {token: rank for rank, token in enumerate(sorted(ids, key=lambda token: -pieces.get_score(ids[token])))}
    mistral = Tokenizer(models.BPE(ids, merges_of(by_score), unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    mistral.add_special_tokens(["<unk>", "<s>", "</s>", "[INST]", "[/INST]"])
    bos = processors.TemplateProcessing(single="<s> $A", pair="<s> $A <s>:1 $B:1", special_tokens=[("<s>", 1)])
    yield "Mistral", variant(mistral, pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False), decoder=sentencepiece_decoder(), post_processor=bos)


def results(spec: dict[str, Any], texts: list[str], documents: list[str]) -> Iterator[str]:
    """A checksum for each text. Every fifth is paired with the one before, and every seventh is cut into words; both are truncated."""
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.no_padding()
    for i, text in enumerate(texts):
        tokenizer.no_truncation()
        if i % 5 == 4 or i % 7 == 6:
            tokenizer.enable_truncation(44 + tokenizer.num_special_tokens_to_add(i % 5 == 4))
        if i % 5 == 4:
            e = tokenizer.encode(text, texts[i - 1])
        else:
            e = tokenizer.encode(text.split(" "), is_pretokenized=True) if i % 7 == 6 else tokenizer.encode(text)
        words = [-1 if word is None else word for word in e.word_ids]
        columns = [e.ids, e.type_ids, words, [at for span in e.offsets for at in span]]
        yield checksum("".join(str(column).replace(",", "") for column in columns) + (tokenizer.decode(e.ids, False) if e.ids else ""))
    tokenizer.no_truncation()
    yield from (checksum(str(tokenizer.encode(document, add_special_tokens=False).ids).replace(",", "")) for document in documents)


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def main() -> None:
    folder, count = (Path(sys.argv[1]), int(sys.argv[2])) if sys.argv[1:] else (Path(__file__).parent, 70)
    rng = random.Random(0)
    texts, documents = [random_text(rng) for _ in range(count)], [Path(path).read_text() for path in sys.argv[3:]]
    parts: list[object] = []  # of the specs, which share most of them
    cases = {}
    for real, specs in enumerate([small_specs(), real_specs() if sys.argv[1:] else iter([])]):
        for name, spec in specs:
            parts += [part for part in spec.values() if part not in parts]
            wanted = results(spec, texts, documents) if real else results(spec, texts[: max(count // 20, 70)], [])
            cases[name] = {"spec": {key: parts.index(part) for key, part in spec.items()}, "checksums": " ".join(wanted)}
    content = {"texts": texts, "documents": documents, "parts": parts, "cases": cases}
    (folder / "cases.json").write_text(json.dumps(content, ensure_ascii=False, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
