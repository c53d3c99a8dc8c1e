title: Sensitivity to flipped mask bits
plot: watermark PSNR
against: flipped bits
note: The paper finds that the watermark's PSNR falls fast as bits of the mask are flipped.
runs:
  - {name: chair, scene: chair, measure: mask-bits}
