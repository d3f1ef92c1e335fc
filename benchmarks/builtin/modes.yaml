# Each member of roulette_core.MEMBERS is a mode too.

roulette:
  optimizer: roulette
  search: &scale {lr: {loguniform: [1e-4, 1e-2]}}

roulette-fast: {use: roulette, args: {preset: fast}, schedule: linear, average: 0.1}

sgd-cosine: {use: sgd, schedule: cosine}
adamw-cosine: {use: adamw, schedule: cosine}
sgd-drop: {use: sgd, schedule: {name: step, at: [17], factor: 0.1}}

ror-sp:
  optimizer: resampling
  args: {keep_state: true, scout_epochs: 1, round_epochs: 3}
  search: *scale

ror-cs: {use: ror-sp, args: {keep_state: false}}

one-shot:
  optimizer: one-shot
  search: *scale
