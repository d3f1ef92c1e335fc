# The study of Richman and Wüthrich (2026): 16 rules x 4 tasks x 10 seeds.
name: ror
seeds: [1, 2, 3, 4, 5, 6, 7, 42, 123, 2026]
tuning: false
baseline: ror-adam
tasks:
  - &images
    use: mnist
    precision: fp32
    clip_norm: null
    reshuffle: false
    validation: {seed: trial}
    early_stopping: {patience: 5, min_delta: 0.0002}
  - {<<: *images, use: fashion-mnist}
  - &claims
    use: claims-mlp
    reshuffle: false
    # The paper's 1e-5 on the loss. Deviance is twice the loss, plus a constant.
    early_stopping: {patience: 5, min_delta: 2e-5}
  - {<<: *claims, use: claims-transformer}
modes:
  - ror-adam
  - ror-adamw
  - ror-lion
  - ror-muon
  - ror-sgd
  - ror-nadam
  - ror-rmsprop
  - ror-lamb
  - ror-schedule-free
  - one-shot
  - ror-cs
  - ror-sp
  - {name: ror-cs-2, use: ror-cs, args: {scout_epochs: 2}}
  - {name: ror-sp-2, use: ror-sp, args: {scout_epochs: 2}}
  - {name: ror-cs-3, use: ror-cs, args: {scout_epochs: 3}}
  - {name: ror-sp-3, use: ror-sp, args: {scout_epochs: 3}}
