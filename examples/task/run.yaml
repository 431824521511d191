# Learns to count the vowels of a word.
task: regress
regress: {width: 8}
data: {train: vowels.csv, val_fraction: 0.1}
train: {steps: 300, batch_size: 16}
optimizer: {lr: 0.01}
schedule: {name: cosine}
output: runs/vowels
