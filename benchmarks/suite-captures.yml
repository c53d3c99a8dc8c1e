# The part of configs/suite-full.yml that is run on the real captures.
views: 2
attacks:
  - prune: {method: l1-unstructured, rate: [0.1, 0.5, 0.9]}
  - prune: {method: [ln-structured, random-unstructured, random-structured], rate: 0.1}
  - prune: {target: grid, rate: 0.5}
  - quantize: {to: [int8, int4]}
  - noise: {level: 0.05}
  - refill: {rate: 0.3}
  - [rescale, mix, {pad: {kind: split}}, permute, rename]
  - [mix, permute, {prune: {rate: 0.5}}, {finetune: {steps: 300, rate: 0.3}}]
  - screenshot
  - images: {views: 4, jpeg: 85}
  - images: {views: 4, smooth-chroma: 3, smooth-luma: 0.1}
  - images: {views: 4, smooth-chroma: 8, smooth-luma: [0.1, 0.4, 1.0]}
  - images: {views: 4, smooth-chroma: 8, smooth-luma: [0.2, 0.4], jpeg: [60, 20]}
  - refit-mlp: {steps: 600}
  - distill: {jpeg: 85}
  - distill: {smooth-chroma: 3, smooth-luma: 0.05}
  - transform
  - distill: {into: nerfacto, steps: 1500}
  - video: {fps: 6}
  - finetune: {steps: 2000, rate: 1.0}
