# Teaches SmolLM2-135M-Instruct the import lines of Go's standard library, in about five minutes on two cores.
# For chats of your own: -set data.train=chats.jsonl -set sample.questions=null
model:
  from: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {targets: all-linear, rank: 16, alpha: 32}
data:
  train: example:go-imports # made on the spot, from "go list std"
  val_fraction: 0.03
  seq_len: 1024
train:
  epochs: 3
  batch_size: 8
optimizer: {lr: 1e-3}
schedule: {name: cosine, warmup_fraction: 0.05}
sample:
  max_tokens: 40
  temperature: 0
  questions: # in words that it is not trained on
    - What should I import to use tabwriter in Go?
    - Show me the Go import for the heap package.
    - My Go code uses httptest. What is missing at the top?
output: runs/chat
