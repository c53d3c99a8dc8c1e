title: "Tables 1 and 2: quality and extraction"
plot: PSNR
note: StegaNeRF, CopyRNeRF, DeepStega and HiDDeN are quoted from the paper, not run.
runs:
  - {name: chair unmarked, scene: chair, flags: {unmarked: true}, published: {PSNR: 33.23, SSIM: 0.9143}}
  - {name: chair LSB, scene: chair, measure: lsb, flags: {unmarked: true}, published: {PSNR: 27.45, SSIM: 0.8446}}
  - {name: chair IW-NeRF, scene: chair, published: {PSNR: 21.32, SSIM: 0.6364}}
  - {name: chair DeepStega, published: {PSNR: 26.41, SSIM: 0.8457}}
  - {name: chair HiDDeN, published: {PSNR: 27.88, SSIM: 0.8964}}
  - {name: chair StegaNeRF, published: {PSNR: 30.31, SSIM: 0.9847}}
  - {name: chair CopyRNeRF, published: {PSNR: 30.54, SSIM: 0.9689}}
  - {name: trex unmarked, scene: trex, flags: {unmarked: true}, published: {PSNR: 27.76, SSIM: 0.8546}}
  - {name: trex LSB, scene: trex, measure: lsb, flags: {unmarked: true}, published: {PSNR: 27.59, SSIM: 0.8435}}
  - {name: trex IW-NeRF, scene: trex, published: {PSNR: 22.54, SSIM: 0.6539}}
  - {name: trex DeepStega, published: {PSNR: 26.98, SSIM: 0.8356}}
  - {name: trex HiDDeN, published: {PSNR: 27.64, SSIM: 0.8865}}
  - {name: trex StegaNeRF, published: {PSNR: 28.21, SSIM: 0.8453}}
  - {name: trex CopyRNeRF, published: {PSNR: 30.67, SSIM: 0.9683}}
