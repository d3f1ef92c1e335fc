# For scheduled regression runs. Between them, the modes step every member of the roulette.
name: nightly
seeds: 10
tuning: false
baseline: adamw
tasks:
  - {use: digits, gate_target: 0.95}
  - {use: fashion-mnist, gate_target: 0.88}
modes: [roulette, adamw, sgd-cosine]
