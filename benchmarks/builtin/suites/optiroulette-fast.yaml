# roulette-fast against the paper's preset, on seeds and two tasks that it was not developed on.
name: optiroulette-fast
seeds: 6
tuning: false
baseline: roulette
# Each target is one point under the paper's preset's mean best validation score.
tasks:
  - {use: cifar100-mini, targets: [0.5436]}
  - {use: fashion-mnist, targets: [0.893]}
  - name: resnet-8
    use: cifar100-mini
    dataset: {classes: 20}
    model: {name: resnet, depth: 8, width: 16}
    epochs: 30
    targets: [0.6092]
modes:
  - roulette
  - roulette-fast
  - sgd-cosine
  - adamw-cosine
  # Single optimizers with roulette-fast's options, each at the best settings of its own screening.
  - {name: muon-averaged, use: muon, schedule: linear, average: 0.1}
  - {name: sgd-averaged, use: sgd, args: {lr: 0.2, weight_decay: 2e-4}, schedule: linear, average: 0.1}
  - {name: adamw-averaged, use: adamw, args: {lr: 1e-2, weight_decay: 0.1}, schedule: linear, average: 0.1}
