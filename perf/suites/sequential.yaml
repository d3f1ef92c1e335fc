# Modes whose distance from the baseline is clear, close or nil, for perf/sequential_study.py.
name: sequential
seeds: {max: 20}
tuning: false
baseline: adamw
tasks: [{use: digits, epochs: 10}]
modes:
  - {use: adamw, args: {lr: 0.02}}
  # Clear: the built-in learning rates, which are far too small for ten epochs.
  - lion
  - adan
  - ranger
  - {name: adamw-1e-3, use: adamw}
  # Close: a learning rate that is a few times too small.
  - {name: adamw-3e-3, use: adamw, args: {lr: 0.003}}
  # Equal: nearly the baseline's update rule, at its learning rate.
  - {use: adam, args: {lr: 0.02}}
  - {name: adamw-no-decay, use: adamw, args: {lr: 0.02, weight_decay: 0}}
