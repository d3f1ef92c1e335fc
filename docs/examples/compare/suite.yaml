name: compare
seeds: {max: 10}
baseline: mine
tasks:
  - {use: digits, model: {widths: [64, 64]}, epochs: 10}
modes:
  - {name: mine, optimizer: "my_optimizer.py:MyOptimizer", schedule: cosine}
  - {use: adamw, schedule: cosine}
  - {use: muon, schedule: cosine}
  - {use: soap, schedule: cosine}
  - schedule-free
