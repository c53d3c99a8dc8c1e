# The built-in suite for a splat, a point cloud or a mesh.
views: 2
attacks:
  - convert: {to: [ply, compressed-ply, splat, spz, sog]}
  - crop: {keep: 0.1}
  - thin: {keep: 0.1}
  - move
  - [{move: {mirror: true}}, {thin: {keep: 0.5}}, {convert: {to: spz}}]
  - quantize: {to: int4}
  - noise: {level: 0.25}
  - recolor
  - drop-harmonics
  - screenshot: {jpeg: 60}
