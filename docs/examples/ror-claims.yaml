# Three rules of the `ror` suite on its claims MLP.
seeds: [1, 2, 3, 4, 5, 6, 7, 42, 123, 2026]
tuning: false
baseline: ror-adam
tasks:
  - use: claims-mlp
    reshuffle: false
    early_stopping: {patience: 5, min_delta: 2e-5}
modes: [ror-adam, ror-lion, ror-sp]
