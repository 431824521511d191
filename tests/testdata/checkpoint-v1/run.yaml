# stopped/ is this run after 2 steps, in checkpoint format 1, and unbroken/ has the
# metrics of all 6. Neither may ever be made again.
model: {type: gpt2, config: {n_layer: 1, n_embd: 8, n_head: 2, n_positions: 16}}
tokenizer: chars
data: {train: testdata/parity/text.txt, seq_len: 16}
train: {steps: 6, batch_size: 2, grad_accum: 2, seed: 3}
optimizer: {lr: 0.02}
output: runs/fixture
