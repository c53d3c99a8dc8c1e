"""Point clouds, meshes and splats as coloured points: their files, and their pictures. It knows no key."""
