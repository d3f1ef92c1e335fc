# docs/built-ins.md gives the source of each setting.

digits:
  dataset: {name: digits}
  model: {name: mlp, widths: [64]}
  epochs: 50
  validation: {size: 0.2}
  targets: [0.95, 0.97]

mnist:
  dataset: {name: mnist, normalize: false}
  model: {name: mlp}
  epochs: 30
  batch_size: 256
  validation: {size: 5000}
  targets: [0.97, 0.98]

fashion-mnist:
  use: mnist
  dataset: {name: fashion-mnist, normalize: false}
  targets: [0.88, 0.89]

cifar100:
  dataset: {name: cifar100}
  model: {name: resnet, depth: 110, width: 64}
  epochs: 100
  augment: {crop: {padding: 4, mode: reflect}, flip: true, jitter: 0.1, cutout: 8}
  targets: [0.65, 0.70, 0.72, 0.73, 0.74, 0.75]

cifar100-c:
  use: cifar100
  dataset: {name: cifar100-c}

cifar100-mini:
  dataset: {name: cifar100, size: 16, classes: 50}
  model: {name: convnet, widths: [32, 64, 64, 128]}
  epochs: 40
  augment: {crop: {padding: 2, mode: reflect}, flip: true, jitter: 0.1, cutout: 4}
  targets: [0.45, 0.50, 0.55]

svhn:
  dataset: {name: svhn}
  model: {name: resnet, depth: 110, width: 16}
  epochs: 110
  augment: {crop: 4, auto_augment: svhn, cutout: 16}
  targets: [0.93, 0.94, 0.95, 0.96]

tiny-imagenet:
  dataset: {name: tiny-imagenet}
  model: {name: resnext50_32x4d, small_stem: true}
  epochs: 110
  augment:
    resized_crop: &crop {size: 64, scale: [0.6, 1], interpolation: bicubic}
    rand_augment: {operations: 2, magnitude: 9}
    flip: true
    erase: {probability: 0.25, scale: [0.02, 0.1]}
    evaluation: {resize: 72, interpolation: bicubic}
  targets: [0.60, 0.62, 0.63, 0.64, 0.65]

caltech256:
  dataset: {name: caltech256, size: 64}
  model: {name: resnet50, small_stem: true}
  epochs: 100
  augment: {resized_crop: *crop, flip: true, jitter: 0.1, cutout: 16}
  targets: [0.59, 0.60, 0.62, 0.64, 0.66, 0.68]

claims-mlp:
  dataset: {name: fremtpl2}
  model: {name: claims-mlp}
  epochs: 300
  batch_size: 4096
  clip_norm: null
  validation: {size: 0.1, seed: trial}

claims-transformer:
  use: claims-mlp
  model: {name: claims-transformer}

shakespeare:
  dataset: {name: shakespeare}
  model: {name: gpt, layers: 4, heads: 4, width: 128, context: 64}
  steps: 2000
  batch_size: 12
  clip_norm: 1.0
  targets: [2.2, 2.0, 1.9]
