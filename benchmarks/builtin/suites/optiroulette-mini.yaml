# The optiroulette suite's modes on a task that two CPU cores can train.
name: optiroulette-mini
seeds: 6
tuning: false
baseline: adamw
tasks: [cifar100-mini]
modes: [roulette, adamw, sgd-cosine, adamw-cosine, sgd-drop]
