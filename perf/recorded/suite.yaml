# Every kind of mode, on images and on tables. perf/same_numbers.py trains it under two commits.
name: recorded
seeds: 2
tuning: null
tasks:
  - {use: digits, name: mlp, epochs: 19, batch_size: 383}
  - name: convnet
    dataset: {path: colours.npz}
    model: {name: convnet, widths: [8, 16]}
    augment: {crop: 1, flip: true, jitter: 0.1, cutout: 2}
    epochs: 4
  - {use: digits, name: dropout, epochs: 4, model: "own.py:network", early_stopping: {patience: 2}}
  - {name: counts, dataset: {path: table.csv, target: y, kind: counts}, model: claims-mlp, epochs: 4}
  - {name: regression, dataset: {path: table.csv, target: y, kind: regression}, model: mlp, epochs: 4}
modes:
  - adamw
  - {use: sgd, schedule: {name: cosine, warmup_epochs: 1}, average: 0.2, decay_biases_and_norms: false}
  - use: roulette
    per_task: {convnet: &short {warmup_epochs: 1}, dropout: *short, counts: *short, regression: *short}
  - roulette-fast
  - {use: ror-sp, args: {candidates: &few [ror-adam, ror-lion, ror-sgd]}}
  - {use: one-shot, args: {candidates: *few}}
  - {name: own, optimizer: "own.py:Noisy", args: {lr: 0.05}, closure: true}
