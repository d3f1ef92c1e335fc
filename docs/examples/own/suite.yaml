name: sign-momentum
seeds: 5
baseline: adamw
tasks:
  - name: my-digits
    dataset: digits
    model: {name: "network.py:build", width: 96}
    epochs: 30
    targets: [0.95]
modes:
  - adamw
  - roulette
  - name: sign-momentum
    optimizer: sign_momentum.py:SignMomentum
    schedule: cosine
