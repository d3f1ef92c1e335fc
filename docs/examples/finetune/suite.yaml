# Put Banking77's train.csv and test.csv beside this file, or name your own.
name: finetune
seeds: 5
tuning: false
tasks:
  - name: banking77
    workload: finetune.py:build
    args: {train: train.csv, test: test.csv, text: text, label: category}
    epochs: 2
    batch_size: 32
    mixed_precision: true
    metric: accuracy
    direction: max
    margin: 0.005
modes:
  - {use: adamw, args: {lr: 3e-4, weight_decay: 0.01}, schedule: linear}
  - {use: lion, args: {lr: 5e-5}, schedule: linear}
