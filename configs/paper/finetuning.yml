title: "Table 5: fine-tuning on half of the test views"
plot: watermark SSIM
note: >-
  The paper gives neither its rate nor its steps, and uses hotdog, lego, fern and flower, for which it reports a
  watermark SSIM of 0.9843, 0.9789, 0.9648 and 0.9881. Add a run for any of those that you have.
attacks:
  - finetune: {steps: 2000, rate: [0.1, 1.0]}
reduced_attacks:
  - finetune: {steps: 100, rate: [0.1, 1.0]}
runs:
  - {name: chair, scene: chair, measure: attacks}
  - name: fern
    scene: fern
    measure: attacks
    published: {finetune steps=2000 rate=0.1: {watermark PSNR: 44.57, watermark SSIM: 0.9648}}
