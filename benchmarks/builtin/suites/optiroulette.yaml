# The study of Mastromichalakis (2026), with three controls that decay their rate.
name: optiroulette
seeds: 10
tuning: false
baseline: adamw
# cifar100-c gives the clean and the corrupted scores from one training run.
tasks: [cifar100-c, svhn, tiny-imagenet, caltech256]
modes: [roulette, adamw, sgd-cosine, adamw-cosine, sgd-drop]
