# AdamW's learning rate is a hundred times too small. With `tuning: false`, it loses clearly.
seeds: 6
baseline: sgd-cosine
tuning: {trials: 8}
tasks: [{use: fashion-mnist, epochs: 5}]
modes:
  - sgd-cosine
  - {use: adamw-cosine, args: {lr: 1e-5}}
