title: "Table 3: the watermark's depth in a 22-layer carrier"
plot: PSNR
against: the watermark's layers
runs:
  - {name: unmarked, scene: trex, flags: {unmarked: true}}
  - {name: 16 layers, scene: trex, flags: {watermark-depth: 16}, published: {PSNR: 19.88, e: 1.75}}
  - {name: 14 layers, scene: trex, flags: {watermark-depth: 14}, published: {PSNR: 21.67, e: 2.14}}
  - {name: 12 layers, scene: trex, published: {PSNR: 22.99, e: 2.66}}
  - {name: 10 layers, scene: trex, flags: {watermark-depth: 10}, published: {PSNR: 23.41, e: 3.4}}
  - {name: 8 layers, scene: trex, flags: {watermark-depth: 8}, published: {PSNR: 25.86, e: 4.5}}
