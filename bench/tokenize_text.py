"""Prints the milliseconds that the tokenizers library takes for a file, in batches of documents of about 16 kB."""

import sys
import time

from tokenizers import Tokenizer

tokenizer, seconds = Tokenizer.from_pretrained(sys.argv[1]), 0.0
with open(sys.argv[2]) as file:
    while batch := [document for _ in range(256) if (document := "".join(file.readlines(16_000)))]:
        started = time.perf_counter()
        tokenizer.encode_batch_fast(batch)  # encode_batch without the offsets, which we do not print either
        seconds += time.perf_counter() - started
print(seconds * 1e3)
