# Leaked pictures: one view as it is reposted, and four that a thief has tried to clean.
views: 2
attacks:
  - screenshot
  - screenshot: {jpeg: 20}
  - screenshot: {resize: 0.25}
  - screenshot: {bend: 2}
  - screenshot: {repost: [page, collage, mirror, turn, stretch, corner, caption, grey, filter, bars, screen], jpeg: 90}
  - screenshot: {lens: [fisheye, panorama]}
  - images: {views: 4, smooth-chroma: 8, smooth-luma: [0.2, 0.4], jpeg: [60, 20]}
  - images: {views: 4, resize: 0.25, jpeg: 75}
  - video: {fps: 6, seconds: 2}
