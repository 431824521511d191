# stopped/ is this run after 2 steps, in checkpoint format 2, and unbroken/ has the
# metrics of all 6. Neither they nor base/ may ever be made again.
model: {from: testdata/checkpoint-v2/base, frozen: q4, lora: {targets: [q_proj, down_proj], rank: 2}}
tokenizer: bytes
data: {train: testdata/parity/text.txt, seq_len: 16}
train: {steps: 6, batch_size: 2, grad_accum: 2, seed: 3}
optimizer: {lr: 0.02}
output: runs/fixture
