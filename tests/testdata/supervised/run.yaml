data: {shuffle: false}
train: {steps: 20, batch_size: 4}
optimizer: {lr: 2.0e-3, weight_decay: 0.1}
schedule: {name: linear, warmup_steps: 2}
output: runs/supervised
