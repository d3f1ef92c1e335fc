# Needs no download: the handwritten digits that ship with scikit-learn.
# It states no learning rate, so each mode's is searched first.
name: quickstart
seeds: 10
baseline: adamw
tasks: [digits]
modes: [roulette, adamw, sgd-cosine]
