# GPT-2 small on your own token files, for a GPU: 2.6 billion tokens in each trial.
# Put nanoGPT's train.bin and val.bin, or llm.c's shards, in tokens/ beside this file.
tasks:
  - name: gpt-124m
    # 50,304 is GPT-2's vocabulary rounded up to a multiple of 64, which GPUs multiply faster.
    dataset: {text: tokens, vocabulary: 50304, eval_tokens: 4194304}
    model: {name: gpt, layers: 12, heads: 12, width: 768, context: 1024}
    steps: 5000
    eval_every: 250
    batch_size: 16
    accumulate: 32
    clip_norm: 1.0
    margin: 0.005
seeds: 3
modes:
  - use: adamw
    args: {betas: [0.9, 0.95], weight_decay: 0.1}
    decay_biases_and_norms: false
    schedule: &schedule {name: wsd, warmup_steps: 250}
  - {use: muon, args: {weight_decay: 0.1}, decay_biases_and_norms: false, schedule: *schedule}
  - {use: soap, args: {weight_decay: 0.1}, decay_biases_and_norms: false, schedule: *schedule}
  - {use: roulette, decay_biases_and_norms: false, schedule: *schedule}
