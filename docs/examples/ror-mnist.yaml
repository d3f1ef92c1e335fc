# The MNIST column of the `ror` suite, without its scouts of two and three epochs.
seeds: [1, 2, 3, 4, 5, 6, 7, 42, 123, 2026]
tuning: false
baseline: ror-adam
tasks:
  - use: mnist
    precision: fp32
    clip_norm: null
    reshuffle: false
    validation: {seed: trial}
    early_stopping: {patience: 5, min_delta: 0.0002}
modes:
  [ror-adam, ror-adamw, ror-lion, ror-muon, ror-sgd, ror-nadam, ror-rmsprop, ror-lamb,
   ror-schedule-free, one-shot, ror-cs, ror-sp]
