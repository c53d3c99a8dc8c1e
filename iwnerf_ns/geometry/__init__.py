"""Cameras, and pictures with depth. It knows no kind of scene."""
