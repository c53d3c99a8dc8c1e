# Stolen models: the part of configs/suite-full.yml that is run on every scene.
views: 2
attacks:
  - prune: {rate: 0.9}
  - quantize: {to: int4}
  - [rescale, mix, {pad: {kind: split}}, permute, rename]
  - restamp
  - [{refit-mlp: {steps: 300, views: 12}}, edit-cameras]
  - [{transform: {steps: 600, views: 20, jpeg: 85}}, edit-cameras]
