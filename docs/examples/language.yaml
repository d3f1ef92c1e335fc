# AdamW, Muon, SOAP and the roulette on a small GPT. Each learning rate is searched.
tasks: [{use: shakespeare, steps: 500}]  # A quarter of its budget, to suit a CPU.
seeds: 5
baseline: adamw
modes:
  - use: adamw
    args: {betas: [0.9, 0.99], weight_decay: 0.1}
    decay_biases_and_norms: false
    schedule: &schedule {name: cosine, warmup_steps: 100, final: 0.1}
  - {use: muon, args: {weight_decay: 0.1}, decay_biases_and_norms: false, schedule: *schedule}
  - {use: soap, args: {weight_decay: 0.1}, decay_biases_and_norms: false, schedule: *schedule}
  - {use: roulette, decay_biases_and_norms: false, schedule: *schedule}
