# One seed of the OptiRoulette paper's CIFAR-100 task, with its baseline. It needs a GPU.
seeds: 1
tuning: false
tasks: [{use: cifar100, compile: true}]
modes: [roulette, adamw]
