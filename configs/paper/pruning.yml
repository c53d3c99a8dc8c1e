title: Pruning
plot: watermark SSIM
against: share pruned
attacks:
  - prune:
      method: [l1-unstructured, ln-structured, random-unstructured, random-structured]
      rate: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
runs:
  - name: chair
    scene: chair
    measure: attacks
    published: {prune method=l1-unstructured rate=0.9: {watermark SSIM: 0.8829}}
