"""Writes table.txt, by asking the tokenizers library about every character.

Its stages go by several versions of Unicode, none of which need be Go's.
"""

import unicodedata
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from tokenizers import Regex, normalizers, pre_tokenizers

CHARS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co".split()


def matching(pattern: str) -> set[str]:
    pieces = pre_tokenizers.Split(Regex(pattern + "+"), "removed", invert=True).pre_tokenize_str("".join(CHARS))
    return {char for piece, _ in pieces for char in piece}


def where(test: Callable[[str], bool]) -> set[str]:
    return set(filter(test, CHARS))


def removed_by(stage: normalizers.Normalizer) -> set[str]:
    return where(lambda char: stage.normalize_str(char) == "")


def ranges(chars: set[str]) -> list[str]:
    runs = [[code for _, code in run] for _, run in groupby(enumerate(sorted(map(ord, chars))), lambda pair: pair[1] - pair[0])]
    return [f"{run[0]:x}" + (f"-{run[-1]:x}" if len(run) > 1 else "") for run in runs]


def main() -> None:
    sets: dict[str, set[str]] = {}
    lines = ["# Made by make_table.py. A line is a name, and the ranges and earlier names that make up its set."]

    def add(name: str, chars: set[str], *parts: str) -> None:
        sets[name], parts = chars, tuple(part for part in parts if sets[part] <= chars)
        lines.append(" ".join([name, *("@" + part for part in parts), *ranges(chars.difference(*(sets[part] for part in parts)))]))

    for name in CATEGORIES + list("LMNPSZC") + ["Upper", "Lower", "Alpha", "Alnum", "Word", "Space", "Blank", "Han"]:
        inner = {"Upper": ["Lu"], "Lower": ["Ll"], "Alpha": ["L", "Nl"], "Alnum": ["Alpha", "Nd"], "Word": ["Alnum", "M", "Pc"]}
        add(name, matching(rf"[\p{{{name}}}]"), *inner.get(name, [category for category in CATEGORIES if category[0] == name]))
    add("bare-word", matching(r"\w"), "Word")

    whitespace, digits, punctuation = pre_tokenizers.Whitespace(), pre_tokenizers.Digits(), pre_tokenizers.Punctuation()
    add("stage-word", where(lambda char: len(whitespace.pre_tokenize_str(f"a{char}a")) == 1), "Word")
    add("stage-digit", where(lambda char: len(digits.pre_tokenize_str(f"a{char}")) == 2), "N")
    add("stage-punctuation", where(lambda char: len(punctuation.pre_tokenize_str(f"a{char}")) == 2))
    add("stage-mark", removed_by(normalizers.StripAccents()))
    add("bert-control", removed_by(normalizers.BertNormalizer(True, False, False, False)))
    add("bert-accent", removed_by(normalizers.BertNormalizer(False, False, True, False)))
    # A mark moves before U+0345, or after U+0334, which have the highest and lowest combining classes.
    nfkd = normalizers.NFKD()
    add("normalizable", where(lambda char: any(nfkd.normalize_str(text) != text for text in ("\u0345" + char, char + "\u0334"))))

    lowercase, old = normalizers.Lowercase(), unicodedata.ucd_3_2_0
    pairs = [(char, lowercase.normalize_str(char)) for char in CHARS]
    newer = [(upper, lower) for upper, lower in pairs if upper != lower and "Cn" in (old.category(upper), old.category(lower[0]))]
    lines += ["# Pairs of upper and lower case that came after Unicode 3.2.", " ".join(["cases", *(f"{ord(a):x}-{ord(b):x}" for a, b in newer)])]
    Path(__file__).with_name("table.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
