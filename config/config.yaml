# docs/configuration.md lists every setting. A misspelt key or a bad value stops the run and names itself.

preset: full # the papers' sizes and schedules; `--configfile config/cpu.yaml` selects `cpu`
cache: cache # prepared scenes and trained models; it can be moved

datasets: # they may be read-only
  scannet: {format: scannet, root: data/scannet}
  scannetpp: {format: scannetpp, root: data/scannetpp}
  s3dis: {format: s3dis, root: data/s3dis}
  synthetic: {format: synthetic}
  hard_rooms: {format: synthetic, hard: true, train_rooms: 32, val_rooms: 24}

experiments: # each becomes results/<name>/
  demo: {extends: generated_rooms}
  generated_rooms:
    dataset: synthetic
    preset: cpu
    views: {count: 16}
    model: {voxel_size: 0.06}
    training: {steps: 240, validations: 2}
  hard_rooms: {extends: generated_rooms, dataset: hard_rooms, training: {steps: 600, validations: 0}}

  # CLIP-cRSE's protocol
  scannet: {dataset: scannet, labels: scannet}
  scannet200: {dataset: scannet, labels: scannet200}
  s3dis: {dataset: s3dis}

  # LT-CM-GACNet++'s protocol. It reports the test split where that has labels, as with its 35/5/10 lists.
  scannetpp: {dataset: scannetpp, split: held_out, model: {name: gacnet}}
  scannet200_gacnet: {extends: scannet200, model: {name: gacnet}}

studies: # results/<experiment>/studies/<study>.html runs each variant of any experiment under seeds 41, 42 and 43
  gacnet_ladder:
    common: {model: {name: gacnet}}
    variants:
      geometry only: {model: {rgb: none}, losses: {frequency_weights: false, prototype: 0}}
      + RGB branch: {model: {fusion: concat}, losses: {frequency_weights: false, prototype: 0}}
      + cross-modal attention: {losses: {frequency_weights: false, prototype: 0}}
      + frequency weights: {losses: {prototype: 0}}
      + prototypes: {}
  crse_ladder:
    common: {model: {name: crse}}
    variants:
      3D only: {model: {image_input: false, geometry_bias: false, color_bias: false, residual: none}}
      + CLIP input: {model: {geometry_bias: false, color_bias: false, residual: none}}
      + geometry and colour cRSE: {model: {residual: none}}
      + CLIP residual: {}
  crse_signals:
    common: {model: {name: crse, residual: none}}
    variants:
      geometry: {model: {color_bias: false}}
      colour: {model: {geometry_bias: false}}
      both: {}
  crse_residuals:
    common: {model: {name: crse}}
    variants:
      no residual: {model: {residual: none}}
      coupled cosine: {model: {residual: coupled}}
      l2: {model: {residual: l2}}
      two-layer MLP: {model: {residual: mlp}}
      decoupled cosine: {}
  crse_coefficients:
    common: {model: {name: crse}}
    variants:
      fixed 0.25: {model: {coefficient: 0.25}}
      fixed 0.5: {model: {coefficient: 0.5}}
      free: {model: {coefficient: free}}
      softplus: {model: {coefficient: softplus}}
      softplus per head: {}
  depth_tolerance:
    variants:
      2 cm: {projection: {depth_tolerance: 0.02}}
      5 cm: {projection: {depth_tolerance: 0.05}}
      10 cm: {projection: {depth_tolerance: 0.1}}
  crse_windows:
    common: {model: {name: crse}}
    variants:
      capacity 32: {}
      capacity 48: {model: {window_capacity: 48, window_edges: [6, 7, 7, 7]}}
      capacity 64: {model: {window_capacity: 64, window_edges: [7, 7, 7, 7]}}
