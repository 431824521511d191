# Teaches SmolLM2 (135M parameters, a Llama) the style of Go's own source.
# For adapters in place of all the weights: -set 'model.lora={rank: 8, alpha: 16, targets: [q_proj, v_proj]}'
model:
  from: HuggingFaceTB/SmolLM2-135M-Instruct
data:
  train: # [^t] leaves out the tests
    - $GOROOT/src/bufio/*[^t].go
    - $GOROOT/src/bytes/*[^t].go
    - $GOROOT/src/strings/*[^t].go
  val_fraction: 0.05
  seq_len: 128
train:
  steps: 60
  batch_size: 4
  eval_batches: 4
optimizer: {lr: 2e-4}
schedule: {name: cosine, warmup_steps: 6, min_lr: 2e-5}
sample: {max_tokens: 160}
output: runs/smollm2
