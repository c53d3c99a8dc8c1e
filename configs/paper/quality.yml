title: "Tables 1 and 2: quality and extraction"
plot: PSNR
note: StegaNeRF, CopyRNeRF, DeepStega and HiDDeN are quoted from the paper, not run.
runs:
  - name: chair unmarked
    scene: chair
    flags: {unmarked: true}
    published: {PSNR: 33.23, SSIM: 0.9143, LPIPS: 0.1113}
  - name: chair LSB
    scene: chair
    measure: lsb
    flags: {unmarked: true}
    published: {PSNR: 27.45, SSIM: 0.8446, LPIPS: 0.1410}
  - {name: chair IW-NeRF, scene: chair, published: {PSNR: 21.32, SSIM: 0.6364, LPIPS: 0.2852}}
  - {name: chair DeepStega, published: {PSNR: 26.41, SSIM: 0.8457, LPIPS: 0.1429}}
  - {name: chair HiDDeN, published: {PSNR: 27.88, SSIM: 0.8964, LPIPS: 0.1418}}
  - {name: chair StegaNeRF, published: {PSNR: 30.31, SSIM: 0.9847, LPIPS: 0.0276}}
  - {name: chair CopyRNeRF, published: {PSNR: 30.54, SSIM: 0.9689, LPIPS: 0.0327}}
  - name: trex unmarked
    scene: trex
    flags: {unmarked: true}
    published: {PSNR: 27.76, SSIM: 0.8546, LPIPS: 0.1453}
  - name: trex LSB
    scene: trex
    measure: lsb
    flags: {unmarked: true}
    published: {PSNR: 27.59, SSIM: 0.8435, LPIPS: 0.1399}
  - {name: trex IW-NeRF, scene: trex, published: {PSNR: 22.54, SSIM: 0.6539, LPIPS: 0.2798}}
  - {name: trex DeepStega, published: {PSNR: 26.98, SSIM: 0.8356, LPIPS: 0.1269}}
  - {name: trex HiDDeN, published: {PSNR: 27.64, SSIM: 0.8865, LPIPS: 0.1512}}
  - {name: trex StegaNeRF, published: {PSNR: 28.21, SSIM: 0.8453, LPIPS: 0.1423}}
  - {name: trex CopyRNeRF, published: {PSNR: 30.67, SSIM: 0.9683, LPIPS: 0.0457}}
