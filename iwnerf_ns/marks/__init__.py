"""The key, the layout, the watermark network and its media, and the radiance pattern."""
