# roulette-fast with one part changed at a time, on the tasks and seeds that it was developed on.
seeds: [1, 2, 3]
tuning: false
baseline: roulette-fast
tasks:
  - {use: cifar100-mini, targets: [0.541]}
  - {use: mnist, epochs: 10, targets: [0.9753]}
modes:
  - roulette-fast
  - {name: no-average, use: roulette-fast, average: null}
  - {name: no-decay, use: roulette-fast, schedule: null}
  - {name: no-warm-up, use: roulette-fast, args: {warmup_epochs: 0}}
  - name: with-draws
    use: roulette-fast
    args:
      pool:
        - muon
        - {name: adamw, args: {lr: 1e-2, weight_decay: 0.1}}
        - {name: sgd-0.3, optimizer: sgd, args: {lr: 0.3, weight_decay: 1e-4, momentum: 0.9, nesterov: true}}
