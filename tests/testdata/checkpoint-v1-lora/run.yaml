# stopped/ is this run after 2 steps, in checkpoint format 1, and unbroken/ has the
# metrics of all 6. Neither may ever be made again.
model: {from: ../models/llama/testdata/model, lora: {targets: [q_proj, down_proj], rank: 2}}
tokenizer: bytes
data: {train: testdata/parity/text.txt, seq_len: 16}
train: {steps: 6, batch_size: 2, seed: 3}
optimizer: {lr: 0.02}
output: runs/fixture
