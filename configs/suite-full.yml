# ns-iw-attack suite MODEL --config configs/suite-full.yml --output-dir OUT
# A list of values is a sweep; a list of attacks is a chain.
# `average`, `collude-grids`, `collude-renders` and `frame` need other copies, so add those yourself.
views: 3
attacks:
  # The paper's
  - prune:
      method: [l1-unstructured, ln-structured, random-unstructured, random-structured]
      rate: [0.1, 0.3, 0.5, 0.7, 0.9]
  - prune: {target: grid, method: [l1-unstructured, ln-structured, random-unstructured], rate: [0.1, 0.5, 0.9]}
  - finetune: {steps: 200, rate: [0.1, 1.0, 3.0]}
  - finetune: {steps: 2000, rate: 1.0}
  # Compression and noise
  - quantize: {to: [fp16, int8, int4]}
  - quantize: {to: int8, target: all}
  - noise: {level: [0.05, 0.2, 0.5]}
  - refill: {rate: [0.3, 0.6]}
  # Edits that leave the renders unchanged
  - permute
  - rescale
  - mix
  - pad: {kind: [dead, duplicate, split]}
  - rename
  - [rescale, mix, {pad: {kind: split}}, permute, rename]
  - [permute, {prune: {rate: 0.9}}]
  - [mix, permute, {prune: {rate: 0.5}}, {finetune: {steps: 300, rate: 0.3}}]
  # Pictures and video
  - screenshot: {view: [0, 3]}
  - screenshot: {jpeg: 20}
  - screenshot: {resize: 0.25}
  - screenshot: {bend: 2}
  - screenshot: {repost: [page, collage, mirror, turn, stretch, corner, caption, grey, filter, bars, screen], jpeg: 90}
  - screenshot: {lens: [fisheye, panorama]}
  - download
  - long-video
  - images: {jpeg: [85, 60]}
  - images: {resize: 0.6}
  - images: {crop: 0.6}
  - images: {grade: 0.5}
  - images: {noise: 0.02}
  - images: {blur: 0.8}
  - images: {smooth-chroma: 3}
  - images: {smooth-chroma: 3, smooth-luma: [0.02, 0.05, 0.1, 0.2, 0.4]}
  - images: {smooth-chroma: 8, smooth-luma: [0.02, 0.1, 0.4]}
  - images: {smooth-chroma: 3, smooth-luma: 0.1, jpeg: 85}
  - images: {smooth-chroma: 8, smooth-luma: [0.2, 0.4], jpeg: [60, 20]}
  - video
  - video: {fps: 6, qp: 28}
  # New weights
  - overwrite: {steps: 600}
  - refit-mlp: {steps: 600}
  - [{refit-mlp: {steps: 600}}, edit-cameras]
  - restamp
  - distill
  - distill: {jpeg: 85}
  - distill: {smooth-chroma: 3}
  - distill: {smooth-chroma: 3, smooth-luma: 0.05}
  - transform
  - [transform, edit-cameras]
  - distill: {into: nerfacto, steps: 3000}
