# nanoGPT's recipe for a CPU. It holds out the last tenth of the text, which is val and test here.
tasks: [shakespeare]
seeds: [0]
tuning: false
modes:
  - use: adamw
    args: {lr: 1e-3, betas: [0.9, 0.99], weight_decay: 0.1}
    decay_biases_and_norms: false
    schedule: {name: cosine, warmup_steps: 100, final: 0.1}
