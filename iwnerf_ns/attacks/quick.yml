# The built-in suite: one of each kind, sized for a laptop. configs/suite-full.yml has the whole range.
views: 2
attacks:
  - prune: {method: l1-unstructured, rate: [0.3, 0.6, 0.9]}
  - prune: {method: [ln-structured, random-unstructured, random-structured], rate: 0.1}
  - refill: {rate: 0.5}
  - quantize: {to: [int8, int4]}
  - noise: {level: 0.1}
  - permute
  - [rescale, mix, {pad: {kind: split}}, permute, rename]
  - [permute, {prune: {rate: 0.5}}, {finetune: {steps: 200, rate: 0.3}}]
  - [{refit-mlp: {steps: 400, views: 24}}, edit-cameras]
  - screenshot
  - screenshot: {repost: page, jpeg: 90}
  - download: {pictures: 20}
  - images: {views: 6, jpeg: 85}
