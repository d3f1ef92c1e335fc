# One seed of the paper's CIFAR-100 task, for long enough to pass its 0.75 at about epoch 30.
seeds: 1
tuning: false
tasks: [{use: cifar100, epochs: 40}]
modes: [roulette]
