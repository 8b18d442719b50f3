# What each preset changes from the defaults in this folder's modules, for each model. `cpu` starts from `full`.
# A model needs no entry.
crse:
  full: {}
  cpu:
    encoder: {name: clip-b16}
    blocks: {max_points: 150000}
    model:
      depths: [2, 2, 2, 2]
      channels: [32, 64, 96, 128]
      heads: [4, 8, 6, 8]
      drop_path: 0.1
    training: {steps: 1600, batch_size: 2, crop_points: 30000, learning_rate: 0.004, warmup_steps: 60, validations: 4}

gacnet:
  full:
    sampling: {method: surface, spacing: 0.02, keep: 0.8}
    encoder: {name: mobilenetv3}
    projection: {pooling: central}
    blocks: {shape: cubes}
    grouping: {method: components, radius: 6}
    losses: {lovasz: 0, prototype: 0.5, frequency_weights: true}
    training: {epochs: 200, batch_size: 16, weight_decay: 0.01, warmup_steps: 0, validations: 100, patience: 10}
  cpu:
    sampling: {spacing: 0.03}
    model: {rgb: maps, channels: [32, 32, 64, 128], width: 128}
    training: {steps: 1200, batch_size: 8, learning_rate: 0.003, warmup_steps: 30, validations: 4, patience: 2}

words:
  full:
    encoder: {name: clip-b16}
    sampling: {method: even}
    views: {select: coverage, area_per_view: 3.0}
