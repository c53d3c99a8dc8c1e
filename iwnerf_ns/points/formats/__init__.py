"""3D files. Each splat format is one module with `decode`, `encode` and `recolor`.

The libraries for these formats quantise and order everything again as they write. A copy may differ from its master in
base colours alone, so `recolor` changes those bytes and no others.
"""
