# Teaches GPT-2 (124M parameters) to write Go, in about five minutes on two cores.
# For text of your own: -set data.train=my.txt
model:
  from: openai-community/gpt2
  # A run this short cannot overfit, so dropout would only slow it.
  config: {embd_pdrop: 0, attn_pdrop: 0, resid_pdrop: 0}
data:
  train: # [^t] leaves out the tests
    - $GOROOT/src/bufio/*[^t].go
    - $GOROOT/src/bytes/*[^t].go
    - $GOROOT/src/strings/*[^t].go
  val_fraction: 0.05
  seq_len: 128
train:
  steps: 80
  batch_size: 4
  eval_batches: 4
optimizer: {lr: 2e-4}
schedule: {name: cosine, warmup_steps: 8, min_lr: 2e-5}
sample: {max_tokens: 160}
output: runs/gpt2
