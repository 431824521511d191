model: {from: testdata/families/qwen3, lora: {targets: q_proj, rank: 2}}
tokenizer: testdata/chat/tokenizer
data: {train: testdata/chat/alpaca.json, seq_len: 60, val_fraction: 0.2}
train: {steps: 6, batch_size: 2, eval_every: 2}
