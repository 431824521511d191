# Trains a small GPT from scratch on bytes of Go source, with no network, in under a minute.
model:
  type: gpt2
  config: {n_layer: 4, n_head: 4, n_embd: 128, n_positions: 64, embd_pdrop: 0, attn_pdrop: 0, resid_pdrop: 0}
tokenizer: bytes
data:
  train: $GOROOT/src/text/template/*.go
  val_fraction: 0.05
  seq_len: 64
train:
  steps: 500
  batch_size: 12
  eval_every: 100
  eval_batches: 16
optimizer: {lr: 3e-3, betas: [0.9, 0.99]}
schedule: {name: cosine, warmup_steps: 30, min_lr: 2e-4}
sample: {max_tokens: 300}
output: runs/tiny
