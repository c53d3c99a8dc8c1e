"""Pictures, videos and posed captures as people really save them."""
