"""Finding a scene in a picture: features, then a camera, then every pixel.

Nothing here sees a key or a pattern, or more than one scene, so nothing here can be tuned to a pattern.
"""
