# Does drawing among optimizers help, once every mode is tuned?
# The budgets are short so that two cores can finish it. The roulette keeps the paper's proportions:
# 17% of the steps for its warm-up, and 1% for each turn.
seeds: {max: 5}
baseline: roulette
tasks:
  - {use: cifar100-mini, epochs: 6, targets: [0.3]}
  - {use: shakespeare, dataset: {eval_tokens: 16384}, steps: 180, eval_every: 30, targets: [2.55]}
  - {use: claims-mlp, epochs: 6}  # No preset was developed on a table.
modes:
  - roulette
  - roulette-fast
  - ror-sp
  - {use: adamw, schedule: &decay {name: linear, warmup_steps: 30}}
  - {use: sgd, schedule: *decay}
  - {use: muon, schedule: *decay}
  - {use: soap, schedule: *decay}
  # With the same schedule as the single optimizers, so that only the draws differ.
  - {name: roulette-decay, use: roulette, schedule: *decay}
  # No search, so each costs one run.
  - {name: roulette-untuned, use: roulette, search: {}}
  - {name: roulette-fast-untuned, use: roulette-fast, search: {}}
  - {name: adamw-untuned, use: adamw, schedule: *decay, search: {}}
