# Needs no download: the handwritten digits that ship with scikit-learn.
name: quickstart
seeds: 10
baseline: adamw
tasks: [digits]
modes: [roulette, adamw, sgd-cosine]
