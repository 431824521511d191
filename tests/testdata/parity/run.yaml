model: {from: testdata/parity/model}
tokenizer: bytes
data: {train: testdata/parity/text.txt, seq_len: 37, shuffle: false}
train: {steps: 20, batch_size: 3}
optimizer: {lr: 1.0e-3, weight_decay: 0.1}
schedule: {name: cosine, warmup_steps: 3, min_lr: 1.0e-4}
output: runs/parity
