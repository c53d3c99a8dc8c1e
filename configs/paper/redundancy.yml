title: Redundancy of an 8 x 128 NeRF
plot: PSNR
against: share pruned
note: The paper finds that quality holds with half of the weights pruned by magnitude.
attacks:
  - prune: {rate: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]}
runs:
  - name: chair
    scene: chair
    measure: attacks
    flags:
      unmarked: true
      pipeline.model.architecture.depth: 8
      pipeline.model.architecture.ray-depth: 1
      pipeline.model.architecture.width: 128
