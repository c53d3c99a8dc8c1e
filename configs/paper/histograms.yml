title: Weight histograms of watermark and carrier
plot: keyless AUC
note: In the paper the two differ visibly. An AUC of 0.5 means that they cannot be told apart.
runs:
  - {name: chair, scene: chair, measure: histograms}
