# Teaches MiniLM which of Go's packages a sentence of documentation is from, in about two minutes on two cores.
# For a table of your own, with the columns text and label: -set data.train=rows.csv
task: classify
model:
  from: sentence-transformers/all-MiniLM-L6-v2
data:
  train: example:go-comments # made on the spot, from your Go installation
  val_fraction: 0.15
  overlong: truncate
train:
  epochs: 6
  batch_size: 16
optimizer: {lr: 2e-3, body_lr: 1e-4}
schedule: {name: linear, warmup_fraction: 0.1}
output: runs/classify
