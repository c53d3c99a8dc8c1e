# Where one picture stops being enough.
views: 2
attacks:
  - screenshot
  - screenshot: {jpeg: 20}
  - screenshot: {resize: 0.25, jpeg: 75}
  - images: {views: 12, jpeg: 20}
