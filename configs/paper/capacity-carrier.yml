title: "Table 4: the carrier's depth around a 10-layer watermark"
plot: PSNR
against: the carrier's layers
runs:
  - name: 18 layers
    scene: trex
    flags: {watermark-depth: 10, pipeline.model.architecture.depth: 18}
    published: {PSNR: 20.94, e: 2.6}
  - name: 20 layers
    scene: trex
    flags: {watermark-depth: 10, pipeline.model.architecture.depth: 20}
    published: {PSNR: 21.58, e: 3.0}
  - name: 22 layers
    scene: trex
    flags: {watermark-depth: 10}
    published: {PSNR: 23.21, e: 3.4}
  - name: 24 layers
    scene: trex
    flags: {watermark-depth: 10, pipeline.model.architecture.depth: 24}
    published: {PSNR: 24.34, e: 3.8}
  - name: 26 layers
    scene: trex
    flags: {watermark-depth: 10, pipeline.model.architecture.depth: 26}
    published: {PSNR: 25.66, e: 4.2}
